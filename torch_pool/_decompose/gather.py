"""Joins all of a window's taps at once: to select, or under a footprint.

It gathers the taps of only some windows at a time, so that memory does not grow with the window.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from torch_pool._base.symbolic import ceil_div, is_constant, sym_max
from torch_pool._base.torch_private import assert_in_graph
from torch_pool._decompose import indexing
from torch_pool._decompose.taps import Taps, inputs_of_windows, windows_of_inputs
from torch_pool._geometry.windows import Windows

Fields: TypeAlias = Sequence[Tensor]
Join: TypeAlias = Callable[..., Fields]

_MAX_GATHERED = 2**24  # taps at a time
_MAX_COPIES = 64  # of the input at a time, where its size is symbolic


def taken(fields: Fields, empty: Sequence[float], positions: Tensor, exist: Tensor) -> Fields:
    """The fields at these places of their last dimension, and empty ones where none exists."""
    positions = torch.where(exist, positions, 0)
    return [
        torch.where(exist, field[..., positions], field.new_full((), empty[i]))
        for i, field in enumerate(fields)
    ]


def _piece_count(lines: int, results: int, windows: Windows, axes: list[Taps]) -> int:
    gathered = lines * results * math.prod([taps.longest for taps in axes])
    if is_constant(gathered):
        return max(min(ceil_div(int(gathered), _MAX_GATHERED), int(results)), 1)
    overlaps = [ceil_div(axis.kernel, axis.stride) for axis in windows.axes]
    return ceil_div(math.prod([int(n) for n in overlaps if is_constant(n)]), _MAX_COPIES)


def _outer(earlier: Tensor, later: Tensor) -> Tensor:
    """For each result, the sums of all pairs of taps, in row-major order."""
    return (earlier[:, :, None] + later[:, None]).flatten(1)


def _flags(footprint: Tensor) -> Tensor:
    if footprint.dtype != torch.bool:
        is_flag = (footprint == 0) | (footprint == 1)
        assert_in_graph(is_flag.all(), "footprint must hold bools, or 0 and 1")
    return footprint.bool().flatten()


def _taps_of(numbers: Tensor, axes: list[Taps], sizes: list[int], windows: Windows) -> Fields:
    """The sources of the results with these row-major numbers, and which of them exist."""
    positions = offsets = lacking = torch.zeros_like(numbers)[:, None]
    inner_sources, inner_taps = 1, 1
    for d in reversed(range(len(axes))):
        taps, results = axes[d], axes[d].first.shape[0]
        outer = numbers // sym_max(results, 1)
        own, numbers = numbers - outer * results, outer
        tap = torch.arange(taps.longest, device=numbers.device)
        positions = _outer((taps.first[own, None] + tap * taps.step) * inner_sources, positions)
        lacking = _outer((tap >= taps.counts[own, None]).long(), lacking)
        if windows.footprint is not None:
            offsets = _outer(
                (taps.offsets[own, None] + tap * taps.offset_step) * inner_taps, offsets
            )
        inner_sources, inner_taps = inner_sources * sizes[d], inner_taps * windows.axes[d].kernel
    exist = lacking == 0
    if windows.footprint is not None:
        exist = exist & _flags(windows.footprint).to(exist.device)[torch.where(exist, offsets, 0)]
    return positions, exist


def join_at_once(
    join: Join,
    empty: Sequence[float],
    fields: Fields,
    windows: Windows,
    backward: bool = False,
    own: Fields = (),
) -> Fields:
    """Each window's elements; or if `backward`, for each input the windows that hold it.

    `join` gets the `own` fields last, which have one entry for each result.
    """
    device = fields[0].device
    axes = [(windows_of_inputs if backward else inputs_of_windows)(a, device) for a in windows.axes]
    sources, results = [fields[0].shape[t.dim] for t in axes], [t.first.shape[0] for t in axes]
    fields, count = [indexing.flattened(field, windows) for field in fields], math.prod(results)
    pieces = _piece_count(math.prod(fields[0].shape[:-1]), count, windows, axes)
    length = ceil_div(count, pieces)
    parts, own = [], [indexing.flattened(field, windows) for field in own]
    for piece in range(pieces):
        numbers = (torch.arange(length, device=device) + piece * length).clamp(max=count - 1)
        taps = taken(fields, empty, *_taps_of(numbers, axes, sources, windows))
        parts.append(join(*taps, *[field[..., numbers, None] for field in own]))
    joined = parts[0]
    if pieces > 1:  # the last may have repeated a result
        wanted = torch.arange(count, device=device)
        joined = [torch.cat([p[i] for p in parts], -1)[..., wanted] for i in range(len(joined))]
    return [indexing.unflattened(field, results, windows) for field in joined]

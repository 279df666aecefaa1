"""Picks one element of each window, by a rule that needs to see all of them."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from torch_pool._base.symbolic import ceil_div, is_constant, sym_max
from torch_pool._decompose import indexing
from torch_pool._decompose.taps import Taps, inputs_of_windows
from torch_pool._geometry.windows import Windows, output_shape_of

_MAX_GATHERED = 2**24  # taps at a time
_MAX_COPIES = 64  # of the input at a time, where its size is symbolic


def _piece_count(input: Tensor, windows: Windows, axes: list[Taps]) -> int:
    """Into how many pieces to cut the windows, so that the taps of one fit in memory."""
    shape = output_shape_of(input.shape, windows)
    gathered = math.prod(shape) * math.prod([taps.longest for taps in axes])
    if is_constant(gathered):
        count = math.prod([axis.output_size for axis in windows.axes])
        return max(min(ceil_div(int(gathered), _MAX_GATHERED), int(count)), 1)
    overlaps = [ceil_div(axis.kernel, axis.stride) for axis in windows.axes]
    return ceil_div(math.prod([int(n) for n in overlaps if is_constant(n)]), _MAX_COPIES)


def select(
    pick: Callable[[Tensor, Tensor], Tensor], keys: Tensor, mask: Tensor | None, windows: Windows
) -> Tensor:
    """The picks' indices, and -1 for a window with no element.

    `pick` takes the keys as [..., window, tap] and which of them are elements, and gives each
    window's tap as [..., window, 1].
    """
    axes = [inputs_of_windows(axis, keys.device) for axis in windows.axes]
    count = math.prod([axis.output_size for axis in windows.axes])
    pieces = _piece_count(keys, windows, axes)
    length = ceil_div(count, pieces)
    flat_keys = indexing.flattened(keys, windows)
    flat_mask = None if mask is None else indexing.flattened(mask, windows)

    def indices_of(numbers: Tensor) -> Tensor:
        """For the windows with these row-major numbers."""
        positions = torch.zeros_like(numbers)[:, None]
        exist, inner_inputs = positions == 0, 1
        for axis, taps in zip(reversed(windows.axes), reversed(axes), strict=True):
            outer = numbers // sym_max(axis.output_size, 1)
            window, numbers = numbers - outer * axis.output_size, outer
            tap = torch.arange(taps.longest, device=keys.device)
            own = (taps.first[window, None] + tap * taps.step) * inner_inputs
            positions = (own[:, :, None] + positions[:, None]).flatten(1)
            exist = ((tap < taps.counts[window, None])[:, :, None] & exist[:, None]).flatten(1)
            inner_inputs *= axis.input_size
        positions = torch.where(exist, positions, 0)
        values = flat_keys[..., positions]
        present = exist if flat_mask is None else exist & flat_mask[..., positions]
        indices = torch.where(present, positions, -1).expand_as(values)
        return indices.gather(-1, pick(values, present.expand_as(values))).squeeze(-1)

    numbers = torch.arange(length, device=keys.device)
    parts = [indices_of((numbers + i * length).clamp(max=count - 1)) for i in range(pieces)]
    if pieces > 1:  # the last may have repeated a window
        parts = [torch.cat(parts, -1)[..., torch.arange(count, device=keys.device)]]
    return indexing.unflattened(parts[0], [axis.output_size for axis in windows.axes], windows)

"""Variance and median from stock operators, which gather each window's taps."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from torch_pool._backends.portable import indexing
from torch_pool._backends.portable.precision import in_doubles
from torch_pool._base.dtypes import identity, widened
from torch_pool._geometry.options import Elements, Freedom
from torch_pool._geometry.taps import along, by_tap, taps_of
from torch_pool._geometry.windows import Axis, Windows, output_shape_of
from torch_pool._pooling.composed.padded_input import PaddedInput, padded_input

_MAX_GATHERED = 2**25  # taps at a time, if the first pooled dimension can be cut that fine


def _presence(source: Tensor, padded: PaddedInput) -> Tensor:
    everywhere = torch.ones_like(source, dtype=torch.bool)
    return everywhere if padded.mask is None else everywhere & padded.mask


def _merged(parts: list[Tensor], axis: Axis) -> list[Tensor]:
    """Along one axis. See Note [Variance] in csrc/cpu/statistics/variance.h for the four fields."""
    positions, exists = taps_of(axis, parts[0].device)
    counts, anchors, rests, squares = (
        torch.where(exists, by_tap(part, axis, positions), 0) for part in parts
    )
    count = counts.sum(-1, keepdim=True)
    anchor = anchors.gather(-1, counts.argmax(-1, keepdim=True))
    means = torch.where(counts > 0, (anchors - anchor) + rests, 0)
    rest = (counts * means).sum(-1, keepdim=True) / count.clamp(min=1)
    deviations = torch.where(counts > 0, means - rest, 0)
    square = (squares + counts * deviations * deviations).sum(-1, keepdim=True)
    return [field.squeeze(-1).movedim(-1, axis.dim) for field in (count, anchor, rest, square)]


def variance(input: Tensor, windows: Windows, elements: Elements, freedom: Freedom) -> Tensor:
    padded = padded_input(input.shape, windows, elements)
    source = padded.of(in_doubles(input), 0)  # which hold the square of every float32
    # What is not finite is set aside, lest it spoil the gradient of a window that gives none.
    flaws = (source - source).detach()
    source = source.nan_to_num(0, 0, 0)
    anchors = source.detach()
    parts = [_presence(source, padded).to(source.dtype), anchors, source - anchors, flaws]
    for axis in padded.windows.axes:
        parts = _merged(parts, axis)
    count, squares = parts[0], parts[3]
    exists = (count > freedom.correction) & (count >= freedom.min_count) & (count > 0)
    result = torch.where(exists, squares, 0) / torch.where(exists, count - freedom.correction, 1)
    result = result * (1 + 0 * torch.where(result.isnan(), result, 0).detach())  # and its gradient
    if freedom.takes_root:
        result = torch.where(result == 0, 0, torch.where(result == 0, 1, result).sqrt())
    return padded.result(torch.where(exists, result, math.nan), input.dtype)


def _winners(source: Tensor, present: Tensor, axes: tuple[Axis, ...], rows: slice) -> Tensor:
    """The indices of the medians, for these windows of the first axis."""
    index, rank = torch.zeros((), dtype=torch.int64, device=source.device), len(axes)
    for axis in axes:
        index = index * axis.input_size + along(
            torch.arange(axis.input_size, device=source.device), axis
        )
    # The taps go to the front, the last axis first, which leaves them in row-major order.
    gathered = [source, present, index.expand_as(source)]
    for axis in reversed(axes):
        positions, exists = (
            t[rows] if axis is axes[0] else t for t in taps_of(axis, source.device)
        )
        gathered = [by_tap(tensor, axis, positions) for tensor in gathered]
        gathered[1] = gathered[1] & exists
        gathered = [tensor.movedim(-1, 0).movedim(-1, axis.dim) for tensor in gathered]
    values, present, index = (tensor.flatten(0, rank - 1).movedim(0, -1) for tensor in gathered)
    is_nan = present & (values != values)
    ordered = torch.where(present & ~is_nan, values, identity(values.dtype, minimum=True)).sort()[0]
    count = present.sum(-1, keepdim=True)
    is_median = present & (values == ordered.gather(-1, (count - 1).clamp(min=0) // 2))
    tap = torch.arange(values.shape[-1], device=source.device)
    # The last NaN, or else the first that equals the median.
    rating = torch.where(is_nan, tap, torch.where(is_median, -1 - tap, -1 - values.shape[-1]))
    return torch.where(count > 0, index.gather(-1, rating.argmax(-1, keepdim=True)), -1).squeeze(-1)


def median(input: Tensor, windows: Windows, elements: Elements, return_indices: bool) -> Any:
    padded = padded_input(input.shape, windows, elements)
    source, axes = padded.of(widened(input), 0), padded.windows.axes
    keys = source.detach() if source.is_floating_point() else source.long()
    pieces = [slice(None)]
    if not is_compiling():
        taps = math.prod(min(axis.kernel, axis.input_size) for axis in axes)
        gathered = taps * math.prod(output_shape_of(input.shape, windows))
        step = max(axes[0].output_size * _MAX_GATHERED // max(gathered, 1), 1)
        pieces = [slice(i, i + step) for i in range(0, max(axes[0].output_size, 1), step)]
    present = _presence(keys, padded)
    indices = torch.cat([_winners(keys, present, axes, rows) for rows in pieces], axes[0].dim)
    missing = math.nan if input.is_floating_point() else 0
    values = padded.result(indexing.take(source, indices, padded.windows, missing), input.dtype)
    return (values, padded.input_indices(indices)) if return_indices else values

"""Erosion and dilation by a structure that gives each tap a height.

The sums of elements and heights are made a band at a time, and autograd does not see them. It sees
only each window's winner being picked, so what it keeps does not grow with the structure.
"""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from torch_pool import functional
from torch_pool._base.dtypes import identity
from torch_pool._base.torch_private import is_plain, may_be_differentiated
from torch_pool._filters.window import Window, is_known, pool

_BAND_BYTES, _GPU_BAND_BYTES = 2**21, 2**27
# torch cannot add these. With the top bit flipped, the signed type has the same order and sums.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
_WIDEST = (torch.int32, torch.int64, torch.uint64)  # whose overflow is undefined in SciPy


def _padded(input: Tensor, window: Window) -> Tensor:
    """As a pooling of one tap, which has every mode and its gradient."""

    def one_tap(tensor: Tensor, sizes: list[int], *rest: Any, **options: Any) -> Any:
        return functional.max_pool(tensor, [1] * len(sizes), *rest, **options)

    return pool(one_tap, input, Window(window.axes, window.cval)).to(input.dtype)


def _taps_first(padded: Tensor, window: Window) -> Tensor:
    """A view with the window's dimensions, and then the result's."""
    for axis in window.axes:
        padded = padded.unfold(axis.dim, axis.size, 1)
    rank = len(window.axes)
    return padded.movedim(list(range(-rank, 0)), list(range(rank)))


def _best(taps: Tensor, heights: Tensor, flags: Tensor, is_minimum: bool, finds: bool) -> Tensor:
    """The extreme of each window's sums, or its tap's row-major number if `finds`."""
    rank = flags.dim()
    shape = (*flags.shape, *[1] * (taps.dim() - rank))
    if is_compiling():  # the compiler fuses these, so it needs no bands
        present = flags.to(taps.device).view(shape)
        sums = (taps + heights.view(shape)).where(present, identity(taps.dtype, is_minimum))
        sums = sums.flatten(0, rank - 1)
        if not finds:
            return sums.amin(0) if is_minimum else sums.amax(0)
        winners = sums.argmin(0) if is_minimum else sums.argmax(0)
        return winners.where(present.flatten()[winners], present.byte().argmax())
    is_running = is_plain(taps) and not finds  # it then holds only the best sum and the next
    size = taps.numel() * taps.element_size() / (flags.numel() / 2 if is_running else 1)
    excess = size / (_BAND_BYTES if taps.is_cpu else _GPU_BAND_BYTES)
    for dim in range(rank, taps.dim()):
        if excess > 1 and taps.shape[dim] > 1:
            bands = taps.split(max(int(taps.shape[dim] / excess), 1), dim)
            parts = [_best(band, heights, flags, is_minimum, finds) for band in bands]
            return torch.cat(parts, dim - rank)
    if is_running:
        first, *others = map(tuple, flags.nonzero().tolist())
        best, join = taps[first] + heights[first], torch.minimum if is_minimum else torch.maximum
        sums = torch.empty_like(best)
        for place in others:
            join(best, torch.add(taps[place], heights[place], out=sums), out=best)
        return best
    sums = taps.clone(memory_format=torch.contiguous_format) + heights.view(shape)
    function = functional.min_pool if is_minimum else functional.max_pool
    footprint = None if is_known(flags, True) else flags.flatten()
    found = function(sums.flatten(0, rank - 1), dims=0, footprint=footprint, return_indices=finds)
    return found[1][0] if finds else found[0]


def _picked(padded: Tensor, window: Window, heights: Tensor, winners: Tensor) -> Tensor:
    """Each window's sum at one tap, in float64 so that a height's gradient adds up well."""
    kind = torch.int32 if padded.numel() < 2**31 else torch.int64
    places = torch.arange(padded.numel(), dtype=kind, device=padded.device).view(padded.shape)
    taps, rank = _taps_first(places, window), len(window.axes)
    corner: Any = (..., *[0] * padded.dim())
    starts, offsets = taps[(0,) * rank], taps[corner].flatten()
    winners = winners.to(kind).expand(starts.shape).flatten()
    sources = starts.flatten() + offsets.index_select(0, winners)
    sums = padded.flatten().index_select(0, sources) + heights.flatten().index_select(0, winners)
    return sums.view(starts.shape)


def _of_integers(
    padded: Tensor, window: Window, heights: Tensor, flags: Tensor, is_minimum: bool
) -> Tensor:
    """As in SciPy, heights round toward zero and sums wrap. Only the first tap's sum is exact."""
    dtype, signed = padded.dtype, _SIGNED.get(padded.dtype, padded.dtype)
    zero = torch.iinfo(signed).min if dtype in _SIGNED else 0
    taps = _taps_first(padded.to(signed) + zero if zero else padded, window)
    is_whole = is_known(has_fraction := heights != heights.floor(), False)
    if is_whole and dtype in _WIDEST:
        best = _best(taps, heights.long().to(signed), flags, is_minimum, False)
        return (best - zero if zero else best).to(dtype)
    numbers = flags.flatten().cumsum(0).view(flags.shape)
    place: Any = torch.unravel_index((numbers == 0).sum()[None], flags.shape)
    if is_plain(flags):
        place = tuple(slice(int(index), int(index) + 1) for index in place)
    wide = {1: torch.int16, 2: torch.int32}.get(dtype.itemsize, torch.int64)
    first = taps[place].flatten(0, -padded.dim() - 1)[0]
    result = first.to(wide, copy=True).add_(heights[place].flatten().floor().long().to(wide))
    if not is_whole and not (is_plain(result) and result.min() >= zero):
        result += (result < zero) & has_fraction[place].flatten()
    others = flags & (numbers > 1)
    if not is_known(others, False):
        best = _best(taps, heights.long().to(signed), others, is_minimum, False)
        best = torch.minimum(result, best) if is_minimum else torch.maximum(result, best)
        result = best.where(others.any().to(best.device), result) if is_compiling() else best
    return (result - zero if zero else result).to(dtype)


def extreme(input: Tensor, window: Window, structure: Tensor, is_minimum: bool) -> Tensor:
    heights = (-structure if is_minimum else structure).contiguous()
    if not window.axes or input.numel() == 0:
        return input if window.axes else input + heights
    flags = window.footprint
    if flags is None:
        flags = torch.ones(structure.shape, dtype=torch.bool, device="cpu")
    padded = _padded(input, window)
    if not input.is_floating_point():
        return _of_integers(padded, window, heights.detach(), flags, is_minimum)
    finds = may_be_differentiated(input) or may_be_differentiated(structure)
    taps = _taps_first(padded.detach(), window)
    best = _best(taps, heights.detach().to(input.dtype), flags, is_minimum, finds)
    return _picked(padded, window, heights, best).to(input.dtype) if finds else best

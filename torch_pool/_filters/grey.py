"""Extremes, ranks and means under SciPy's rules."""

import math
from typing import Any

import torch
from torch import Tensor

from torch_pool import functional
from torch_pool._base import check
from torch_pool._base.check import PoolError
from torch_pool._base.dtypes import UNSIGNED, as_signed, identity
from torch_pool._base.torch_private import is_plain
from torch_pool._decompose.precision import as_doubles
from torch_pool._filters import non_flat
from torch_pool._filters.arrays import Ends
from torch_pool._filters.window import Window, for_extreme, pool


def extreme(input: Tensor, window: Window, is_minimum: bool) -> Tensor:
    if window.structure is not None:
        return non_flat.extreme(input, window, window.structure, is_minimum)
    function = functional.min_pool if is_minimum else functional.max_pool
    if input.dtype not in UNSIGNED and window.cval == identity(input.dtype, is_minimum):
        window = window.without_cval()  # which would never win
    for part in window.passes():
        input = pool(function, input, part)
    return input


def morphology(input: Tensor, arguments: tuple[Any, ...], *steps: str) -> Tensor:
    """Each step is "erode" or "dilate"."""
    if input.dtype == torch.bool and arguments[2] is not None:
        # SciPy adds heights to the bytes, and keeps them between steps.
        return morphology(input.byte(), arguments, *steps)
    result = input
    for step in steps:
        window = for_extreme(input, arguments, flips=step == "dilate")
        result = extreme(result.to(input.dtype), window, step == "erode")
    return result


def difference(ends: Ends, first: Tensor, second: Tensor) -> Any:
    first, second = first.to(ends.dtype), second.to(ends.dtype)
    if ends.dtype == torch.bool:
        return ends.finish(first ^ second)
    return ends.finish(as_signed(first) - as_signed(second))


def count_of(window: Window) -> Any:
    """The number of taps. In a graph, that of a footprint is a tensor."""
    if window.footprint is None:
        return math.prod([axis.size for axis in window.axes])
    count = window.footprint.sum(dtype=torch.float64)
    return int(count) if is_plain(count) else count


def rank_of_percentile(percentile: Any, count: Any) -> Any:
    if not -100 <= check.number("percentile", percentile) <= 100:
        raise PoolError(f"percentile must be from -100 to 100, got {percentile}")
    share = percentile + 100 if percentile < 0 else percentile
    if share == 100:
        return count - 1
    place = count * float(share) / 100
    return place.floor() if isinstance(place, Tensor) else int(place)


def at_rank(input: Tensor, window: Window, rank: Any, count: Any) -> Tensor:
    """A negative rank counts from the greatest."""
    if isinstance(count, Tensor):
        place = torch.where(count * 0 + rank < 0, count + rank, rank)
        q = torch.where(place < count, place / (count - 1).clamp(min=1), -1)  # -1 is refused
    else:
        place = check.bounded("rank", rank, -count, count - 1) % count
        if place == 0 or place == count - 1:
            return extreme(input, window, place == 0)
        q = place / (count - 1)
    return pool(functional.quantile_pool, input, window, q, interpolation="nearest")


def mean(input: Tensor, window: Window, dtype: torch.dtype) -> Tensor:
    if dtype.is_complex or input.is_complex():
        if not dtype.is_complex:
            raise PoolError(f"output must be complex, as the input is, got dtype {dtype}")
        real, imag = torch.view_as_real(input.to(dtype).resolve_conj()).unbind(-1)
        cval = complex(window.cval)
        real = mean(real, Window(window.axes, cval.real), real.dtype)
        return torch.complex(real, mean(imag, Window(window.axes, cval.imag), imag.dtype))
    if dtype.is_floating_point:
        input = input.to(_wide_enough(input.dtype, dtype))
        for part in window.passes():
            input = pool(functional.avg_pool, input, part)
        return input
    for axis in window.axes:  # SciPy rounds toward zero after each axis
        largest = max(256 ** input.element_size(), abs(window.cval))
        if input.is_floating_point() or largest * axis.size >= 2**23:
            input = as_doubles(input)  # float32 could round a mean up to the next integer
        means = pool(functional.avg_pool, input, Window([axis], window.cval))
        input = (means.trunc() if dtype == torch.bool else means).to(dtype)
    return input


def _wide_enough(given: torch.dtype, wanted: torch.dtype) -> torch.dtype:
    """A float type that holds both."""
    if not given.is_floating_point:
        given = torch.float32 if given.itemsize <= 2 else torch.float64
    return torch.promote_types(given, wanted)

"""The windows' taps and divisors as tensors, for code that is made of stock operators."""

import math

import torch
from torch import Tensor

from torch_pool._base.symbolic import ceil_div, is_constant, statically_known, sym_max
from torch_pool._geometry.windows import CONSTANT, ELEMENTS, PADDED, Axis, Windows


def _bounds(axis: Axis, device: torch.device) -> tuple[Tensor, Tensor]:
    """Where each window starts and stops, padding included."""
    window = torch.arange(axis.output_size, device=device)
    if axis.adaptive():
        inputs, outputs = axis.input_size, sym_max(axis.output_size, 1)
        return window * inputs // outputs, ((window + 1) * inputs + outputs - 1) // outputs
    start = window * axis.stride - axis.before
    return start, start + axis.span()


def _taps_within(lengths: Tensor, axis: Axis) -> Tensor:
    return (lengths.clamp(min=0) + axis.dilation - 1) // axis.dilation


def taps_of(axis: Axis, device: torch.device) -> tuple[Tensor, Tensor]:
    """The inputs of each window as [window, tap], and which of those exist."""
    start, stop = _bounds(axis, device)
    fitting = sym_max(ceil_div(axis.input_size, axis.dilation), 1)
    count = fitting if statically_known(fitting < axis.kernel) else axis.kernel
    tap = _taps_within(-start, axis)[:, None] + torch.arange(count, device=device)
    positions = start[:, None] + tap * axis.dilation
    exists = (positions < stop[:, None]) & (positions < axis.input_size)
    return torch.where(exists, positions, 0), exists


def along(vector: Tensor, axis: Axis) -> Tensor:
    """A vector that broadcasts along the axis's dimension."""
    return vector[(..., *[None] * (-1 - axis.dim))]


def by_tap(tensor: Tensor, axis: Axis, positions: Tensor) -> Tensor:
    """[..., window, tap], with the pooled dimension taken from its place."""
    return tensor.movedim(axis.dim, -1)[..., positions]


def tap_counts(windows: Windows, counting: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """How many taps each window has inside the input, or the padded input; ready to broadcast."""
    product = torch.ones((), dtype=dtype, device=device)
    for axis in windows.axes:
        start, stop = _bounds(axis, device)
        end = axis.input_size + (axis.after if counting == PADDED else 0)
        taps = _taps_within(stop.clamp(max=end) - start, axis)
        if counting == ELEMENTS:
            taps = taps - _taps_within(-start, axis)
        product = product * along(taps.clamp(min=0), axis).to(dtype)
    return product


def divisors(windows: Windows, counting: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    return tap_counts(windows, counting, device, dtype).clamp(min=1)


def _is_whole(axis: Axis, windows: Windows, counting: int) -> bool:
    """Whether every tap of every window counts, and their number is a constant."""
    if axis.adaptive() or windows.ceil_mode or not is_constant(axis.kernel):
        return False
    return counting == PADDED or statically_known(axis.before + axis.after == 0)


def divided(sums: Tensor, windows: Windows, counting: int, divisor: int) -> Tensor:
    """Over what `counting` counts or, if that is CONSTANT, over `divisor`."""
    if counting != CONSTANT:
        if not all(_is_whole(axis, windows, counting) for axis in windows.axes):
            return sums / divisors(windows, counting, sums.device, sums.dtype)
        return sums / math.prod([float(axis.kernel) for axis in windows.axes])
    return sums if statically_known(divisor == 1) else sums / divisor

"""Where taps lie, as tensors: the inputs of each window, and the windows over each input."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from torch_pool._base.symbolic import ceil_div, statically_known, sym_max
from torch_pool._base.torch_private import constant_under_dynamo
from torch_pool._geometry.windows import Axis, Windows

_MAX_GATHERED = 4  # copies of a tensor


class Taps(NamedTuple):
    """Along one dimension, each result has `counts` sources from `first` on, `step` apart."""

    dim: int
    first: Tensor
    counts: Tensor
    step: int
    longest: int  # no count is greater
    overlap_little: bool  # gathering them all makes only a few copies of a source
    offsets: Tensor  # the first source's tap in the window, for fixed windows
    offset_step: int


def _bounds(axis: Axis, device: torch.device) -> tuple[Tensor, Tensor]:
    """Where each window starts and stops, padding included."""
    window = torch.arange(axis.output_size, device=device)
    if axis.adaptive():
        inputs, outputs = axis.input_size, sym_max(axis.output_size, 1)
        return window * inputs // outputs, ((window + 1) * inputs + outputs - 1) // outputs
    start = window * axis.stride - axis.before
    return start, start + axis.span()


def _steps_within(lengths: Tensor, step: int) -> Tensor:
    return (lengths.clamp(min=0) + step - 1) // step


def _at_most(count: int, limit: int) -> int:
    return limit if statically_known(limit < count) else count


def _overlap_little(axis: Axis) -> bool:
    return (
        axis.adaptive()
        or statically_known(axis.kernel <= _MAX_GATHERED * axis.stride)
        or statically_known(axis.output_size <= _MAX_GATHERED)
    )


def inputs_of_windows(axis: Axis, device: torch.device) -> Taps:
    start, stop = _bounds(axis, device)
    skipped = _steps_within(-start, axis.dilation)
    first = start + skipped * axis.dilation
    count = _steps_within(stop.clamp(max=axis.input_size) - first, axis.dilation)
    longest = _at_most(axis.kernel, sym_max(ceil_div(axis.input_size, axis.dilation), 1))
    return Taps(axis.dim, first, count, axis.dilation, longest, _overlap_little(axis), skipped, 1)


def windows_of_inputs(axis: Axis, device: torch.device) -> Taps:
    """The transpose of `inputs_of_windows`."""
    at, step = torch.arange(axis.input_size, device=device) + axis.before, 1
    if axis.adaptive():
        inputs = sym_max(axis.input_size, 1)
        first, stop = (
            at * axis.output_size // inputs,
            _steps_within((at + 1) * axis.output_size, inputs),
        )
        return Taps(
            axis.dim, first, stop - first, 1, ceil_div(axis.output_size, inputs) + 1, True, first, 0
        )
    first = _steps_within(at - axis.span() + 1, axis.stride)
    stop = (at // axis.stride + 1).clamp(max=axis.output_size)
    if not statically_known(axis.dilation == 1):
        # Window i has a tap at `at` if i * stride = at, modulo the dilation. Solve that for i.
        stride, dilation = int(axis.stride), int(axis.dilation)
        gcd = math.gcd(stride, dilation)
        step = dilation // gcd
        first = first + (at // gcd % step * _inverse(stride // gcd, step) - first) % step
        stop = torch.where(at % gcd == 0, stop, 0)
    longest = _at_most(ceil_div(axis.span(), axis.stride * step), sym_max(axis.output_size, 1))
    count = _steps_within(stop - first, step)
    offsets = ((at - first * axis.stride) // axis.dilation, -(axis.stride * step // axis.dilation))
    return Taps(
        axis.dim, first, count, step, longest, statically_known(longest <= _MAX_GATHERED), *offsets
    )


@constant_under_dynamo
def _inverse(value: int, modulus: int) -> int:
    return pow(value, -1, modulus)


def along(vector: Tensor, axis: Axis) -> Tensor:
    """A vector that broadcasts along the axis's dimension."""
    return vector[(..., *[None] * (-1 - axis.dim))]


def kernel_tap_counts(
    windows: Windows, padded: bool, device: torch.device, dtype: torch.dtype
) -> Tensor:
    """Each window's taps inside the input, or the padded input, whatever the footprint."""
    product = torch.ones((), dtype=dtype, device=device)
    for axis in windows.axes:
        if padded:
            start, stop = _bounds(axis, device)
            end = axis.input_size + axis.after
            count = _steps_within(stop.clamp(max=end) - start, axis.dilation)
        else:
            count = inputs_of_windows(axis, device).counts
        product = product * along(count, axis).to(dtype)
    return product

"""Sums and averages of windows that ignore their padding, and their transpose."""

import math

import torch
from torch import Tensor

from torch_pool._base.arithmetic import sliding_sums
from torch_pool._base.symbolic import is_constant, statically_known
from torch_pool._decompose import stock
from torch_pool._decompose.elementwise import sum_along
from torch_pool._decompose.fold import fold, fold_along, fold_backward
from torch_pool._decompose.gather import Fields
from torch_pool._decompose.precision import MAX_SUMMED, exports_onnx, for_summing
from torch_pool._decompose.taps import inputs_of_windows, kernel_tap_counts
from torch_pool._geometry.windows import Axis, Windows, input_shape_of


def _join(terms: Tensor) -> Fields:
    return [sum_along(terms, -1).squeeze(-1)]


def _sums_along(values: Tensor, axis: Axis, windows: Windows) -> Tensor:
    """The common cases are slices, which runtimes handle far better than a gather."""
    is_whole = axis.adaptive() or statically_known(axis.input_size + axis.before <= axis.kernel)
    if is_whole and statically_known(axis.output_size == 1) and axis.dilation == 1:
        return sum_along(for_summing(values, windows), axis.dim)
    is_fixed = not axis.adaptive() and all(is_constant(n) for n in axis[3:6])
    if is_fixed and not statically_known(axis.before + axis.after > 4 * axis.input_size):
        reach = (axis.output_size - 1) * axis.stride + axis.span() - axis.before - axis.input_size
        if not windows.ceil_mode or statically_known(reach <= axis.after):
            reach = axis.after
        if not statically_known(axis.before + reach == 0):
            values = torch.constant_pad_nd(values, [0, 0] * (-1 - axis.dim) + [axis.before, reach])
        return sliding_sums(values, axis.dim, axis.kernel, axis.stride, axis.dilation)
    taps = inputs_of_windows(axis, values.device)
    return fold_along(_join, [0], [for_summing(values, windows)], taps)[0]


def tap_counts(windows: Windows, padded: bool, device: torch.device, dtype: torch.dtype) -> Tensor:
    """How many taps each window has inside the input, or the padded input; ready to broadcast."""
    if windows.footprint is None:
        return kernel_tap_counts(windows, padded, device, dtype)
    if padded:
        axes = [Axis(a.dim, a.before + a.input_size + a.after, *a[2:6]) for a in windows.axes]
        windows = windows.with_axes(axes)
    shape = input_shape_of([1] * -windows.axes[0].dim, windows)
    return sums(torch.ones((), dtype=torch.int64, device=device).expand(shape), windows).to(dtype)


def sums(values: Tensor, windows: Windows) -> Tensor:
    if windows.footprint is not None:
        return fold(_join, [0], [for_summing(values, windows)], windows)[0]
    if exports_onnx() and (average := stock.average(values, windows, True)) is not None:
        return average * tap_counts(windows, True, values.device, values.dtype).clamp(min=1)
    for axis in windows.axes:
        values = _sums_along(values, axis, windows)
    return values


def sums_backward(gradient: Tensor, windows: Windows) -> Tensor:
    return fold_backward(_join, [0], [for_summing(gradient, windows)], windows)[0]


def over_tap_counts(values: Tensor, windows: Windows, padded: bool) -> Tensor:
    """Each window's value, divided by its taps inside the input or the padded input."""
    for axis in windows.axes:
        is_cut = not padded and not statically_known(axis.before + axis.after == 0)
        is_cut = is_cut or windows.footprint is not None
        if is_cut or axis.adaptive() or windows.ceil_mode or not is_constant(axis.kernel):
            return values / tap_counts(windows, padded, values.device, values.dtype).clamp(min=1)
    return values / math.prod([float(axis.kernel) for axis in windows.axes])


def _averages_by_axis(values: Tensor, windows: Windows, padded: bool) -> Tensor | None:
    """A node for each axis of a large window keeps the sums short."""
    if not statically_known(sum([axis.kernel for axis in windows.axes]) <= MAX_SUMMED):
        return None
    shape, result = list(values.shape), values
    for own in windows.axes:
        axes = [
            a if a is own else Axis(a.dim, shape[a.dim], shape[a.dim], 1, 1) for a in windows.axes
        ]
        if (average := stock.average(result, windows.with_axes(axes), padded)) is None:
            return None
        shape[own.dim], result = own.output_size, average
    return result


def averages(values: Tensor, windows: Windows, padded: bool) -> Tensor:
    average = stock.average(values, windows, padded)
    if average is None and exports_onnx() and windows.footprint is None:
        average = _averages_by_axis(values, windows, padded)
    return over_tap_counts(sums(values, windows), windows, padded) if average is None else average

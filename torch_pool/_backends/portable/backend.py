"""A `Backend` of stock operators, which autograd differentiates as they stand.

It uses torch's own pooling where that is right, and otherwise gathers each dimension's taps. Its
offsets are the indices themselves.
"""

import torch
from torch import Tensor

from torch_pool._backends.portable import indexing, stock
from torch_pool._backends.portable.elementwise import sum_along
from torch_pool._backends.portable.precision import for_summing
from torch_pool._base.arithmetic import sliding_sums
from torch_pool._base.dtypes import average_dtype, identity, widened
from torch_pool._base.symbolic import is_constant, statically_known
from torch_pool._geometry.memory_order import in_order
from torch_pool._geometry.taps import along, by_tap, divided, divisors, taps_of
from torch_pool._geometry.windows import CONSTANT, ELEMENTS, PADDED, Axis, Windows


def _from_taps(taps: Tensor, axis: Axis, positions: Tensor) -> Tensor:
    """The transpose of `by_tap`."""
    zeros = taps.new_zeros([*taps.shape[:-2], axis.input_size])
    return zeros.index_add(-1, positions.flatten(), taps.flatten(-2)).movedim(-1, axis.dim)


def _winners(input: Tensor, windows: Windows, minimum: bool) -> Tensor:
    """Reduces the innermost dimension first, which keeps the row-major order of ties."""
    keys = widened(input.detach()) if input.is_floating_point() else input.long()
    if minimum:
        keys = -keys if input.is_floating_point() else -1 - keys
    index = torch.zeros_like(keys, dtype=torch.int64)
    found, weight = torch.ones((), dtype=torch.bool, device=input.device), 1
    for axis in reversed(windows.axes):
        positions, exists = taps_of(axis, input.device)
        taps = by_tap(keys, axis, positions)
        is_nan = exists & (taps != taps)
        numbers = torch.where(exists & ~is_nan, taps, identity(keys.dtype, minimum=False))
        is_best = exists & (taps == numbers.amax(-1, keepdim=True))
        tap = torch.arange(positions.shape[1], device=input.device)
        # The last NaN, or else the first of the best.
        rating = torch.where(is_nan, tap, torch.where(is_best, -1 - tap, -1 - positions.shape[1]))
        choice = rating.argmax(-1, keepdim=True)
        candidates = by_tap(index, axis, positions) + positions * weight
        keys = taps.gather(-1, choice).squeeze(-1).movedim(-1, axis.dim)
        index = candidates.gather(-1, choice).squeeze(-1).movedim(-1, axis.dim)
        found, weight = found & along(exists[:, 0], axis), weight * axis.input_size
    return in_order(torch.where(found, index, -1), windows.order)


def extreme(input: Tensor, windows: Windows, minimum: bool) -> Tensor:
    values = stock.extreme(input, windows, minimum)
    return extreme_offsets(input, windows, minimum)[0] if values is None else values


def extreme_offsets(input: Tensor, windows: Windows, minimum: bool) -> tuple[Tensor, Tensor]:
    both = stock.extreme_indices(input, windows, minimum)
    if both is not None:
        return both
    index = _winners(input, windows, minimum)
    return indexing.take(input, index, windows, identity(input.dtype, minimum)), index


def replace_offsets(offsets: Tensor, where: Tensor, by: Tensor | None) -> Tensor:
    return offsets.masked_fill(where, -1) if by is None else torch.where(where, by, offsets)


def indices(offsets: Tensor, windows: Windows) -> Tensor:
    return offsets


def gather(input: Tensor, offsets: Tensor, windows: Windows) -> Tensor:
    return indexing.take(input, offsets, windows, 0)


def max_backward(grad_output: Tensor, offsets: Tensor, windows: Windows) -> Tensor:
    return indexing.add_at(grad_output, offsets, windows)


def put(values: Tensor, indices: Tensor, windows: Windows) -> Tensor:
    return indexing.put(values, indices, windows)


def _sums_along(values: Tensor, axis: Axis, windows: Windows) -> Tensor:
    is_fixed = not axis.adaptive() and all(is_constant(n) for n in axis[3:6])
    is_whole = axis.adaptive() or statically_known(axis.input_size + axis.before <= axis.kernel)
    if is_whole and statically_known(axis.output_size == 1) and axis.dilation == 1:
        return sum_along(for_summing(values, windows), axis.dim)
    is_mostly_padding = statically_known(axis.before + axis.after > 4 * axis.input_size)
    if is_fixed and not is_mostly_padding:
        reach = (axis.output_size - 1) * axis.stride + axis.span() - axis.before - axis.input_size
        if not windows.ceil_mode or statically_known(reach <= axis.after):
            reach = axis.after
        if not statically_known(axis.before + reach == 0):
            values = torch.constant_pad_nd(values, [0, 0] * (-1 - axis.dim) + [axis.before, reach])
        return sliding_sums(values, axis.dim, axis.kernel, axis.stride, axis.dilation)
    positions, exists = taps_of(axis, values.device)
    taps = by_tap(for_summing(values, windows), axis, positions)
    return sum_along(torch.where(exists, taps, 0), -1).squeeze(-1).movedim(-1, axis.dim)


def sum(input: Tensor, windows: Windows, counting: int, divisor: int) -> Tensor:
    if input.dtype != average_dtype(input.dtype):
        input = input.float()
    values, average = widened(input), None
    if counting != CONSTANT or stock.exports_onnx():
        average = stock.average(values, windows, counting != ELEMENTS)
    if average is not None and counting != CONSTANT:
        return in_order(average.to(input.dtype), windows.order)
    if average is not None:  # ONNX pools no sums
        values = average * divisors(windows, PADDED, values.device, values.dtype)
    for axis in windows.axes if average is None else ():
        values = _sums_along(values, axis, windows)
    return in_order(divided(values, windows, counting, divisor).to(input.dtype), windows.order)


def integer_sum(input: Tensor, windows: Windows) -> Tensor:
    return sum(input.long(), windows, CONSTANT, 1)


def sum_backward(grad_output: Tensor, windows: Windows, counting: int, divisor: int) -> Tensor:
    gradient = divided(widened(grad_output), windows, counting, divisor)
    for axis in windows.axes:
        positions, exists = taps_of(axis, gradient.device)
        gradient = for_summing(gradient, windows)
        taps = torch.where(exists, gradient.movedim(axis.dim, -1)[..., None], 0)
        gradient = _from_taps(taps, axis, positions)
    return in_order(gradient.to(grad_output.dtype), windows.order)


def _ties(input_keys: Tensor, output_keys: Tensor, axis: Axis) -> tuple[Tensor, Tensor]:
    positions, exists = taps_of(axis, input_keys.device)
    a, b = by_tap(input_keys, axis, positions), output_keys.movedim(axis.dim, -1)[..., None]
    return positions, exists & ((a == b) | ((a != a) & (b != b)))


def tied_sum(input: Tensor, input_keys: Tensor, output_keys: Tensor, windows: Windows) -> Tensor:
    (axis,) = windows.axes
    positions, tied = _ties(input_keys, output_keys, axis)
    taps = torch.where(tied, by_tap(for_summing(input, windows), axis, positions), 0)
    return taps.sum(-1).movedim(-1, axis.dim).to(input.dtype)


def tied_sum_backward(
    grad_output: Tensor, input_keys: Tensor, output_keys: Tensor, windows: Windows
) -> Tensor:
    (axis,) = windows.axes
    positions, tied = _ties(input_keys, output_keys, axis)
    taps = torch.where(tied, for_summing(grad_output, windows).movedim(axis.dim, -1)[..., None], 0)
    return _from_taps(taps, axis, positions).to(grad_output.dtype)

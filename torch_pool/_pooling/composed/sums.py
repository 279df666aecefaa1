"""Sum and average with all their options, composed from a back end's operators."""

import torch
from torch import Tensor

from torch_pool._backends import Backend, backend_for
from torch_pool._base.dtypes import average_dtype, widened
from torch_pool._base.symbolic import statically_known
from torch_pool._geometry.options import ONE, Divisor, Elements
from torch_pool._geometry.taps import divisors
from torch_pool._geometry.windows import CONSTANT, Windows, input_shape_of
from torch_pool._pooling.composed.padded_input import PaddedInput, padded_input


def _count_elements(
    backend: Backend, mask: Tensor, padded: PaddedInput, dtype: torch.dtype
) -> Tensor:
    if dtype == torch.float32:
        return backend.sum(mask, padded.windows, *ONE).clamp(min=1)
    return backend.integer_sum(mask, padded.windows).clamp(min=1).to(dtype)


def _truncated_quotient(sums: Tensor, padded: PaddedInput, divisor: Divisor) -> Tensor:
    if divisor.counting == CONSTANT:
        if statically_known(abs(divisor.constant) == 1):  # dividing the least int64 by -1 traps
            return sums * divisor.constant
        return torch.div(sums, divisor.constant, rounding_mode="trunc")
    if padded.mask is not None:
        counts = _count_elements(backend_for(sums), padded.mask, padded, torch.int64)
        return torch.div(sums, counts, rounding_mode="trunc")
    for axis in padded.windows.axes:  # one at a time, since their product may overflow
        along = padded.windows.with_axes([axis])
        counts = divisors(along, divisor.counting, sums.device, torch.int64)
        sums = torch.div(sums, counts, rounding_mode="trunc")
    return sums


def sum(input: Tensor, windows: Windows, elements: Elements, divisor: Divisor | None) -> Tensor:
    backend = backend_for(input)
    is_integer = not input.is_floating_point() and (divisor is None or input.dtype == torch.int64)
    divisor = ONE if divisor is None else divisor
    if elements.are_inputs():
        if not is_integer:
            return backend.sum(input, windows, divisor.counting, divisor.constant)
        if divisor is ONE:
            return backend.integer_sum(input, windows)

    padded = padded_input(input.shape, windows, elements)
    source = padded.of(widened(input), 0)
    if is_integer:
        values = _truncated_quotient(backend.integer_sum(source, padded.windows), padded, divisor)
    elif padded.mask is not None and divisor.counting != CONSTANT:
        counts = _count_elements(backend, padded.mask, padded, average_dtype(source.dtype))
        values = backend.sum(source, padded.windows, *ONE) / counts
    else:
        values = backend.sum(source, padded.windows, *divisor)
    return padded.result(values, torch.int64 if is_integer else average_dtype(input.dtype))


def sum_backward(
    grad_output: Tensor, windows: Windows, elements: Elements, divisor: Divisor
) -> Tensor:
    backend = backend_for(grad_output)
    padded = padded_input(input_shape_of(grad_output.shape, windows), windows, elements)
    values = grad_output if elements.are_inputs() else widened(grad_output)
    if padded.mask is not None and divisor.counting != CONSTANT:
        values, divisor = values / _count_elements(backend, padded.mask, padded, values.dtype), ONE
    return padded.input_gradient(
        backend.sum_backward(values, padded.windows, *divisor), grad_output.dtype
    )

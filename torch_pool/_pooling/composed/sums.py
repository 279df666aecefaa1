"""Sum and average with all their options, composed from a back end's operators."""

import math

import torch
from torch import Tensor

from torch_pool._backends import Backend, backend_for
from torch_pool._base.arithmetic import halves_of, quotient_of_halves
from torch_pool._base.check import PoolError
from torch_pool._base.dtypes import average_dtype, widened
from torch_pool._base.symbolic import statically_known
from torch_pool._geometry.options import ONE, Divisor, Elements
from torch_pool._geometry.taps import divided, divisors
from torch_pool._geometry.windows import CONSTANT, Windows, input_shape_of
from torch_pool._pooling.composed.padded_input import PaddedInput, padded_input


def _count_elements(
    backend: Backend, mask: Tensor, padded: PaddedInput, dtype: torch.dtype
) -> Tensor:
    if dtype == torch.float32:
        return backend.sum(mask, padded.windows, *ONE).clamp(min=1)
    return backend.integer_sum(mask, padded.windows).clamp(min=1).to(dtype)


def _int64_average(source: Tensor, padded: PaddedInput, divisor: Divisor) -> Tensor:
    """Sums the elements' halves apart, since the whole sum may not fit."""
    backend, bits = backend_for(source), 31
    if divisor.counting == CONSTANT:
        size = abs(divisor.constant)
        if statically_known(size > 2**62):
            raise PoolError(
                f"divisor_override must be within 2**62 of 0 for int64 here, got {divisor.constant}"
            )
        counts, bits = [source.new_full((), size)], 31 if size <= 2**32 else 1
    elif padded.mask is not None:
        counts = [_count_elements(backend, padded.mask, padded, torch.int64)]
    else:  # one for each axis, since their product may overflow
        along = [padded.windows.with_axes([axis]) for axis in padded.windows.axes]
        counts = [divisors(each, divisor.counting, source.device, torch.int64) for each in along]
    upper, lower = (backend.integer_sum(half, padded.windows) for half in halves_of(source))
    quotients = quotient_of_halves(upper, lower, counts, bits)
    return -quotients if divisor.constant < 0 else quotients


def _sums_exactly_in_floats(input: Tensor, windows: Windows) -> bool:
    if input.dtype == torch.int64:
        return False
    largest = 1 if input.dtype == torch.bool else 256**input.dtype.itemsize
    return statically_known(largest * math.prod([axis.kernel for axis in windows.axes]) <= 2**24)


def sum(input: Tensor, windows: Windows, elements: Elements, divisor: Divisor | None) -> Tensor:
    backend = backend_for(input)
    in_floats = input.is_floating_point() or (
        divisor is not None and _sums_exactly_in_floats(input, windows)
    )
    if elements.are_inputs() and in_floats:
        return backend.sum(input, windows, *(ONE if divisor is None else divisor))

    padded = padded_input(input.shape, windows, elements)
    source = padded.of(widened(input), 0)
    if divisor is None and not in_floats:
        return padded.result(backend.integer_sum(source, padded.windows), torch.int64)
    divisor = ONE if divisor is None else divisor
    if input.dtype == torch.int64:
        return padded.result(_int64_average(source, padded, divisor), torch.int64)
    by_mask = padded.mask is not None and divisor.counting != CONSTANT
    if not in_floats:
        values = backend.integer_sum(source, padded.windows).float()
        values = values if by_mask else divided(values, padded.windows, *divisor)
    else:
        values = backend.sum(source, padded.windows, *(ONE if by_mask else divisor))
    if by_mask and padded.mask is not None:
        values = values / _count_elements(backend, padded.mask, padded, values.dtype)
    return padded.result(values, average_dtype(input.dtype))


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

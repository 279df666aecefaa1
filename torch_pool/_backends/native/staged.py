"""A `Pooler` whose options run inside the kernels. See Note [Staging] in csrc/cpu/staging."""

from typing import Any

import torch
from torch import Tensor

from torch_pool._backends.native.dispatch import call, call_and_record
from torch_pool._backends.native.variance import UNIT, with_derivatives
from torch_pool._base.check import PADDING_MODES, TIES
from torch_pool._base.torch_private import may_be_differentiated, may_be_transformed
from torch_pool._geometry.options import ONE, Divisor, Elements, Freedom
from torch_pool._geometry.windows import Windows


def _ints(windows: Windows, elements: Elements) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The operators' `windows` and `order`."""
    mode = PADDING_MODES.index(elements.padding_mode)
    return (*windows.flat, mode) if mode else windows.flat, windows.order


def _call(name: str, input: Tensor, windows: Windows, elements: Elements, *options: int) -> Any:
    """For an operator that has a masked form."""
    if elements.mask is None:
        only = call if name == "extreme_offsets" else call_and_record
        return only(name, input, *_ints(windows, elements), *options)
    return call(f"masked_{name}", input, elements.mask, *_ints(windows, elements), *options)


def extreme(
    input: Tensor,
    windows: Windows,
    elements: Elements,
    minimum: bool,
    ties: str,
    return_indices: bool,
) -> Any:
    differentiated = may_be_differentiated(input)
    if not return_indices and (ties == "first" or not differentiated):
        return _call("extreme", input, windows, elements, minimum)
    arguments = (elements.mask, *_ints(windows, elements), minimum)
    if not differentiated:
        return call("extreme_indices", input, *arguments)
    if ties == "first":
        values, offsets = _call("extreme_offsets", input, windows, elements, minimum)
        return values, call("indices", offsets, *_ints(windows, elements))
    values = call("tied_extreme", input, *arguments, TIES.index(ties))
    if return_indices:
        return values, call("extreme_indices", input.detach(), *arguments)[1]
    return values


def extreme_backward(
    grad_output: Tensor,
    input: Tensor,
    windows: Windows,
    elements: Elements,
    minimum: bool,
    ties: str,
) -> Tensor:
    tensors = (grad_output, input.detach(), elements.mask)
    return call("extreme_vjp", *tensors, *_ints(windows, elements), minimum, TIES.index(ties))


def switches(input: Tensor, windows: Windows, elements: Elements, ties: str) -> Tensor:
    ints = _ints(windows, elements)
    return call("switches", input.detach(), elements.mask, *ints, TIES.index(ties))


def sum(input: Tensor, windows: Windows, elements: Elements, divisor: Divisor | None) -> Tensor:
    if divisor is None and not input.is_floating_point() and input.dtype != torch.int64:
        return _call("integer_sum", input, windows, elements)
    return _call("sum", input, windows, elements, *(ONE if divisor is None else divisor))


def sum_backward(
    grad_output: Tensor, windows: Windows, elements: Elements, divisor: Divisor
) -> Tensor:
    return _call("sum_backward", grad_output, windows, elements, *divisor)


def variance(input: Tensor, windows: Windows, elements: Elements, freedom: Freedom) -> Tensor:
    options = (*_ints(windows, elements), torch.sym_int(freedom.correction * UNIT), *freedom[1:])
    if may_be_transformed():
        return with_derivatives(input, elements.mask, *options)
    return call("variance", input, elements.mask, *options)


def median(input: Tensor, windows: Windows, elements: Elements, return_indices: bool) -> Any:
    ints = _ints(windows, elements)
    if not return_indices:
        return call("median", input, elements.mask, *ints)
    values, offsets = call("median_offsets", input, elements.mask, *ints)
    return values, call("indices", offsets, *ints)

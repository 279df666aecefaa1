"""The gradients of the general poolings as functions of their own; no forward call is needed.

Each takes the options of its namesake in `torch_pool.functional`, and a `grad_output` of floats in
exactly the shape of that function's result.
"""

from __future__ import annotations as _annotations  # so that `help` shows the short names

from collections.abc import Sequence as _Sequence

from torch import Tensor as _Tensor

from torch_pool._base.check import Footprint as _Footprint
from torch_pool._base.check import Ints as _Ints
from torch_pool._base.check import Padding as _Padding
from torch_pool._base.check import PaddingMode as _PaddingMode
from torch_pool._base.check import Ties as _Ties
from torch_pool._frontend import general as _general
from torch_pool._frontend.entry import public as _public
from torch_pool._reductions import extreme as _extreme
from torch_pool._reductions import sum as _sum

__all__ = ["avg_pool", "max_pool", "min_pool", "sum_pool"]


@_public
def max_pool(
    grad_output: _Tensor,
    input: _Tensor,
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    ties: _Ties = "first",
    min_count: int | None = None,
) -> _Tensor:
    """The gradient of `functional.max_pool` at `input`.

    `grad_output` is a float tensor shaped like that pooling's result, and the other arguments are
    the pooling's own.

    >>> x = torch.tensor([3.0, 1.0, 4.0, 2.0])
    >>> grad.max_pool(torch.tensor([1.0, 10.0]), x, (2,))
    tensor([ 1.,  0., 10.,  0.])
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    call = (mask, window, padding_mode, min_count)
    return _general.gradient_at_input(_extreme.MAX, grad_output, input, *call, ties=ties)


@_public
def min_pool(
    grad_output: _Tensor,
    input: _Tensor,
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    ties: _Ties = "first",
    min_count: int | None = None,
) -> _Tensor:
    """The gradient of `functional.min_pool` at `input`.

    `grad_output` is a float tensor shaped like that pooling's result, and the other arguments are
    the pooling's own.

    >>> x = torch.tensor([3.0, 1.0, 4.0, 2.0])
    >>> grad.min_pool(torch.tensor([1.0, 10.0]), x, (2,))
    tensor([ 0.,  1.,  0., 10.])
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    call = (mask, window, padding_mode, min_count)
    return _general.gradient_at_input(_extreme.MIN, grad_output, input, *call, ties=ties)


@_public
def sum_pool(
    grad_output: _Tensor,
    input_size: _Sequence[int],
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    min_count: int | None = None,
) -> _Tensor:
    """The gradient of `functional.sum_pool` for an input of shape `input_size`.

    `grad_output` is a float tensor shaped like that pooling's result, and the other arguments are
    the pooling's own.

    >>> x = torch.tensor([3.0, 1.0, 4.0, 2.0])
    >>> grad.sum_pool(torch.tensor([1.0, 10.0]), x.shape, (2,))
    tensor([ 1.,  1., 10., 10.])
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    call = (mask, window, padding_mode, min_count)
    return _general.gradient_for_size(_sum.SUM, grad_output, input_size, *call)


@_public
def avg_pool(
    grad_output: _Tensor,
    input_size: _Sequence[int],
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    min_count: int | None = None,
) -> _Tensor:
    """The gradient of `functional.avg_pool` for an input of shape `input_size`.

    `grad_output` is a float tensor shaped like that pooling's result, and the other arguments are
    the pooling's own.

    >>> x = torch.tensor([3.0, 1.0, 4.0, 2.0])
    >>> grad.avg_pool(torch.tensor([1.0, 10.0]), x.shape, (2,))
    tensor([0.5000, 0.5000, 5.0000, 5.0000])
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    call = (mask, window, padding_mode, min_count)
    return _general.gradient_for_size(
        _sum.MEAN,
        grad_output,
        input_size,
        *call,
        count_include_pad=count_include_pad,
        divisor_override=divisor_override,
    )

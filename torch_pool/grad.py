"""The gradients of the general poolings as functions of their own; no forward call is needed.

Each takes the options of its namesake in `torch_pool.functional`, and a `grad_output` of floats in
exactly the shape of that function's result.
"""

from __future__ import annotations as _annotations  # so that `help` shows the short names

from collections.abc import Sequence as _Sequence

from torch import Tensor as _Tensor

from torch_pool._base.check import Ints as _Ints
from torch_pool._base.check import Padding as _Padding
from torch_pool._base.check import PaddingMode as _PaddingMode
from torch_pool._base.check import Ties as _Ties
from torch_pool._frontend import general as _general
from torch_pool._frontend.entry import public as _public
from torch_pool._geometry import options as _options
from torch_pool._pooling import extremes as _extremes
from torch_pool._pooling import sums as _sums

__all__ = ["avg_pool", "max_pool", "min_pool", "sum_pool"]


@_public
def max_pool(
    grad_output: _Tensor,
    input: _Tensor,
    kernel_size: _Ints | None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    ties: _Ties = "first",
    min_count: int | None = None,
) -> _Tensor:
    """The gradient of `functional.max_pool` at `input`."""
    window = (kernel_size, stride, padding, dilation, ceil_mode, dims)
    windows = _general.gradient_windows_over_input(grad_output, input, *window)
    return _extremes.gradient(
        input, grad_output, mask, windows, False, padding_mode, ties, min_count
    )


@_public
def min_pool(
    grad_output: _Tensor,
    input: _Tensor,
    kernel_size: _Ints | None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    ties: _Ties = "first",
    min_count: int | None = None,
) -> _Tensor:
    """The gradient of `functional.min_pool` at `input`."""
    window = (kernel_size, stride, padding, dilation, ceil_mode, dims)
    windows = _general.gradient_windows_over_input(grad_output, input, *window)
    return _extremes.gradient(
        input, grad_output, mask, windows, True, padding_mode, ties, min_count
    )


@_public
def sum_pool(
    grad_output: _Tensor,
    input_size: _Sequence[int],
    kernel_size: _Ints | None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    min_count: int | None = None,
) -> _Tensor:
    """The gradient of `functional.sum_pool` for an input of shape `input_size`."""
    window = (kernel_size, stride, padding, dilation, ceil_mode, dims)
    windows = _general.gradient_windows_over_size(grad_output, input_size, *window)
    return _sums.gradient(grad_output, mask, windows, _options.ONE, padding_mode, min_count)


@_public
def avg_pool(
    grad_output: _Tensor,
    input_size: _Sequence[int],
    kernel_size: _Ints | None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    min_count: int | None = None,
) -> _Tensor:
    """The gradient of `functional.avg_pool` for an input of shape `input_size`."""
    window = (kernel_size, stride, padding, dilation, ceil_mode, dims)
    windows = _general.gradient_windows_over_size(grad_output, input_size, *window)
    divisor = _options.divisor_of(count_include_pad, divisor_override, min_count)
    return _sums.gradient(grad_output, mask, windows, divisor, padding_mode, min_count)

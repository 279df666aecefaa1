"""The gradients of the general poolings as functions of their own; no forward call is needed.

Each takes the options of its namesake in `torch_pool.functional`, and a `grad_output` of floats in
exactly the shape of that function's result.
"""

from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from torch import Tensor as _Tensor

from torch_pool import _arguments, _extremes, _general, _layout, _sums, _windows
from torch_pool._arguments import Ints as _Ints
from torch_pool._arguments import Padding as _Padding
from torch_pool._arguments import PaddingMode as _PaddingMode
from torch_pool._arguments import Ties as _Ties
from torch_pool._errors import PoolError as _PoolError
from torch_pool._handoff import public as _public

__all__ = ["avg_pool", "max_pool", "min_pool", "sum_pool"]


def _check_shape(grad_output: _Tensor, shape: _Sequence[int], windows: _windows.Windows) -> None:
    expected = tuple(_windows.window_shape(shape, windows))
    if tuple(grad_output.shape) != expected:
        raise _PoolError(
            f"grad_output must have the result's shape, {expected}, got {tuple(grad_output.shape)}"
        )


def _over_input(grad_output: _Tensor, input: _Tensor, *arguments: _Any) -> _windows.Windows:
    _arguments.tensor("grad_output", grad_output, _arguments.FLOATS)
    _arguments.tensor("input", input, (grad_output.dtype,))
    _arguments.same_device("input", input, grad_output)
    windows = _general.windows_over(input, *arguments)
    _check_shape(grad_output, input.shape, windows)
    return windows


def _over_size(grad_output: _Tensor, input_size: _Any, *arguments: _Any) -> _windows.Windows:
    _arguments.tensor("grad_output", grad_output, _arguments.FLOATS)
    shape = _arguments.shape("input_size", input_size)
    _windows.check_size("input_size", input_size, shape)
    windows = _windows.sliding(shape, *arguments)
    _check_shape(grad_output, shape, windows)
    return windows.with_order(_layout.memory_order(grad_output.shape, grad_output.stride()))


@_public
def max_pool(
    grad_output: _Tensor,
    input: _Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    ties: _Ties = "first",
) -> _Tensor:
    """The gradient of `functional.max_pool` at `input`."""
    window = (kernel_size, stride, padding, dilation, ceil_mode, dims)
    windows = _over_input(grad_output, input, *window)
    return _extremes.gradient(input, grad_output, mask, windows, False, padding_mode, ties)


@_public
def min_pool(
    grad_output: _Tensor,
    input: _Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    ties: _Ties = "first",
) -> _Tensor:
    """The gradient of `functional.min_pool` at `input`."""
    window = (kernel_size, stride, padding, dilation, ceil_mode, dims)
    windows = _over_input(grad_output, input, *window)
    return _extremes.gradient(input, grad_output, mask, windows, True, padding_mode, ties)


@_public
def sum_pool(
    grad_output: _Tensor,
    input_size: _Sequence[int],
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
) -> _Tensor:
    """The gradient of `functional.sum_pool` for an input of shape `input_size`."""
    window = (kernel_size, stride, padding, dilation, ceil_mode, dims)
    windows = _over_size(grad_output, input_size, *window)
    return _sums.gradient(grad_output, mask, windows, _sums.ONE, padding_mode)


@_public
def avg_pool(
    grad_output: _Tensor,
    input_size: _Sequence[int],
    kernel_size: _Ints,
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
) -> _Tensor:
    """The gradient of `functional.avg_pool` for an input of shape `input_size`."""
    window = (kernel_size, stride, padding, dilation, ceil_mode, dims)
    windows = _over_size(grad_output, input_size, *window)
    divisor = _sums.divisor_of(count_include_pad, divisor_override)
    return _sums.gradient(grad_output, mask, windows, divisor, padding_mode)

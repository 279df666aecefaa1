"""The windows of the general names and their gradients, in the input's own memory order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_pool._base import check
from torch_pool._base.cache import cached
from torch_pool._base.check import Ints, Padding, PoolError
from torch_pool._base.dtypes import FLOATS
from torch_pool._geometry.memory_order import memory_order
from torch_pool._geometry.windows import Windows, check_size, output_shape_of, sliding_or_whole


def _parse(shape: Sequence[int], strides: Sequence[int], *arguments: Any) -> Windows:
    return sliding_or_whole(shape, *arguments).with_order(memory_order(shape, strides))


def windows_over(input: Tensor, *arguments: Any) -> Windows:
    """Takes kernel_size, stride, padding, dilation, ceil_mode and dims."""
    return cached(_parse, input, arguments)


def _check_shape(grad_output: Tensor, shape: Sequence[int], windows: Windows) -> None:
    expected = tuple(output_shape_of(shape, windows))
    if tuple(grad_output.shape) != expected:
        raise PoolError(
            f"grad_output must have the result's shape, {expected}, got {tuple(grad_output.shape)}"
        )


def gradient_windows_over_input(grad_output: Tensor, input: Tensor, *arguments: Any) -> Windows:
    check.tensor("grad_output", grad_output, FLOATS)
    check.tensor("input", input, (grad_output.dtype,))
    check.same_device("input", input, grad_output)
    windows = windows_over(input, *arguments)
    _check_shape(grad_output, input.shape, windows)
    return windows


def gradient_windows_over_size(grad_output: Tensor, input_size: Any, *arguments: Any) -> Windows:
    check.tensor("grad_output", grad_output, FLOATS)
    shape = check.shape("input_size", input_size)
    check_size("input_size", input_size, shape)
    windows = sliding_or_whole(shape, *arguments)
    _check_shape(grad_output, shape, windows)
    return windows.with_order(memory_order(grad_output.shape, grad_output.stride()))


def output_shape(
    input_size: Sequence[int],
    kernel_size: Ints | None,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    dims: Ints | None = None,
) -> torch.Size:
    """The shape that `max_pool` and its kin give for an input of shape `input_size`."""
    shape = check.shape("input_size", input_size)
    windows = sliding_or_whole(shape, kernel_size, stride, padding, dilation, ceil_mode, dims)
    return torch.Size(output_shape_of(shape, windows))

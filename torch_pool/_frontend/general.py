"""The general names and their gradients, whose results lie in the input's own memory order.

`window` is kernel_size, stride, padding, dilation, ceil_mode and dims. `common` is padding_mode and
min_count, and `own` holds the options that only some reductions have.
"""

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
from torch_pool._geometry.pooling import Pooling, pooling_of
from torch_pool._geometry.windows import check_size, output_shape_of, sliding_or_whole
from torch_pool._pooling.route import route
from torch_pool._reductions.extreme import MAX
from torch_pool._reductions.reduction import REDUCTIONS, Reduction

_Window = tuple[Any, ...]


def _resolve(
    like: Tensor, size: Any, reduction: str, window: _Window, common: Any, own: dict[str, Any]
) -> Pooling:
    """For an input of this size, if given, that has the dtype and the memory order of `like`."""
    check.tensor("input", like, REDUCTIONS[reduction].dtypes)
    shape = like.shape if size is None else size
    windows = sliding_or_whole(shape, *window).with_order(memory_order(like.shape, like.stride()))
    pooling = pooling_of(reduction, shape, windows, *common, **own)
    dtype = REDUCTIONS[reduction].result_dtype(like.dtype)
    if common[1] is not None and not dtype.is_floating_point:
        raise PoolError(f"min_count={common[1]} needs a result that can be NaN, got {dtype}")
    return pooling


def pool(
    reduction: Reduction,
    input: Tensor,
    mask: Tensor | None,
    window: _Window,
    *common: Any,
    return_indices: Any = False,
    **own: Any,
) -> Any:
    pooling = cached(_resolve, input, None, reduction.name, window, common, own)
    name = "pool_with_indices" if check.flag("return_indices", return_indices) else "pool"
    return route(name, pooling, input, check.mask(mask, input))


def switches(
    input: Tensor, mask: Tensor | None, window: _Window, *common: Any, **own: Any
) -> Tensor:
    pooling = cached(_resolve, input, None, MAX.name, window, common, own)
    return route("max_switches", pooling, input, check.mask(mask, input))


def _gradient(
    pooling: Pooling, grad_output: Tensor, input: Tensor | None, shape: Sequence[int], mask: Any
) -> Tensor:
    expected = tuple(output_shape_of(shape, pooling.windows))
    if tuple(grad_output.shape) != expected:
        raise PoolError(
            f"grad_output must have the result's shape, {expected}, got {tuple(grad_output.shape)}"
        )
    mask = check.mask(mask, grad_output, shape)
    return route("pool_backward", pooling, grad_output, input, mask, None)


def gradient_at_input(
    reduction: Reduction,
    grad_output: Tensor,
    input: Tensor,
    mask: Any,
    window: _Window,
    *common: Any,
    **own: Any,
) -> Tensor:
    check.tensor("grad_output", grad_output, FLOATS)
    check.tensor("input", input, (grad_output.dtype,))
    check.same_device("input", input, grad_output)
    pooling = cached(_resolve, input, None, reduction.name, window, common, own)
    return _gradient(pooling, grad_output, input.detach(), input.shape, mask)


def gradient_for_size(
    reduction: Reduction,
    grad_output: Tensor,
    input_size: Any,
    mask: Any,
    window: _Window,
    *common: Any,
    **own: Any,
) -> Tensor:
    check.tensor("grad_output", grad_output, FLOATS)
    shape = check.shape("input_size", input_size)
    check_size("input_size", input_size, shape)
    pooling = cached(_resolve, grad_output, shape, reduction.name, window, common, own)
    return _gradient(pooling, grad_output, None, shape, mask)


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

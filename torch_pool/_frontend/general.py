"""The general names and their gradients, whose results lie in the input's own memory order.

`window` is footprint, kernel_size, stride, padding, dilation, ceil_mode and dims. `own` holds the
options that only some reductions have.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from torch_pool._base import check
from torch_pool._base.check import Ints, Padding, PoolError
from torch_pool._base.dtypes import FLOATS
from torch_pool._base.symbolic import statically_known
from torch_pool._base.torch_private import is_exporting
from torch_pool._geometry.memory_order import memory_order
from torch_pool._geometry.pooling import Pooling, pooling_of
from torch_pool._geometry.windows import check_size, general, output_shape_of, sliding_or_whole
from torch_pool._pooling.route import Prepared
from torch_pool._reductions.reduction import Reduction


def with_full_mask(input: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """The operators take a mask of the input's rank."""
    if mask is None or mask.dim() == input.dim():
        return input, mask
    return input, mask.expand([*[1] * (input.dim() - mask.dim()), *mask.shape])


def _resolve(
    reduction: Reduction,
    like: Tensor,
    shape: Sequence[int],
    mask: Tensor | None,
    window: tuple[Any, ...],
    padding_mode: str,
    min_count: int | None,
    **own: Any,
) -> Pooling:
    """For an input of this shape, with the dtype, the device and the memory order of `like`."""
    check.tensor("input", like)
    if type(window[0]) is Tensor and type(like) is not Tensor and not is_compiling():
        window = (window[0].tolist(), *window[1:])  # a module's footprint stays real in fake mode
    windows = general(shape, *window).with_order(memory_order(like.shape, like.stride()))
    pooling = pooling_of(
        reduction.name, shape, windows, padding_mode, min_count, **reduction.options(**own)
    )
    if mask is not None:
        check.mask(mask, shape, like)
    dtype = reduction.result_dtype(pooling, like.dtype)
    if min_count is not None and not dtype.is_floating_point:
        raise PoolError(f"min_count={min_count} needs a result that can be NaN, got {dtype}")
    return pooling


def pool(
    reduction: Reduction,
    input: Tensor,
    mask: Tensor | None,
    *rest: Any,
    operator: str = "pool",
    return_indices: Any = False,
    **own: Any,
) -> Any:
    """`rest` is the window, padding_mode and min_count."""
    pooling = _resolve(reduction, input, input.shape, mask, *rest, **own)
    name = "pool_with_indices" if check.flag("return_indices", return_indices) else operator
    arrange = None if mask is None else with_full_mask
    if reduction.results > 1:
        return Prepared("pool_several", pooling, arrange, tuple)
    return Prepared(name, pooling, arrange)


def _paired(input: Tensor, other: Tensor, mask: Tensor | None) -> tuple[Any, ...]:
    """With one dtype and one shape, in the operators' order."""
    if input.dtype != other.dtype:
        if input.is_floating_point() or other.is_floating_point():
            dtype = torch.promote_types(input.dtype, other.dtype)
        else:  # torch does not promote the wider unsigned types
            dtype = torch.float64 if torch.uint64 in (input.dtype, other.dtype) else torch.int64
        input, other = input.to(dtype), other.to(dtype)
    if input.dim() != other.dim() or not all(
        statically_known(a == b) for a, b in zip(input.shape, other.shape, strict=True)
    ):
        if is_exporting() and input.dtype == torch.bfloat16:  # which ONNX Runtime cannot expand
            input, other = (
                t.bfloat16() for t in torch.broadcast_tensors(input.float(), other.float())
            )
        else:
            input, other = torch.broadcast_tensors(input, other)
    return *with_full_mask(input, mask), other


def pool_two(
    reduction: Reduction, input: Tensor, other: Tensor, mask: Tensor | None, *rest: Any, **own: Any
) -> Any:
    """The same for two inputs. The result lies like the first, unless the second is larger."""
    check.tensor("other", other)
    check.same_device("other", other, input)
    check.broadcasts("other", other, input)
    like = torch.broadcast_tensors(input, other)[
        int(statically_known(input.numel() < other.numel()))
    ]
    return Prepared("pool", _resolve(reduction, like, like.shape, mask, *rest, **own), _paired)


def _backward_tensors(grad_output: Tensor, *rest: Any) -> tuple[Tensor | None, ...]:
    input = rest[0].detach() if len(rest) == 2 else None
    return grad_output, input, with_full_mask(grad_output, rest[-1])[1], None


def _gradient(pooling: Pooling, grad_output: Tensor, shape: Sequence[int]) -> Prepared:
    expected = tuple(output_shape_of(shape, pooling.windows))
    if tuple(grad_output.shape) != expected:
        raise PoolError(
            f"grad_output must have the result's shape, {expected}, got {tuple(grad_output.shape)}"
        )
    return Prepared("pool_backward", pooling, _backward_tensors)


def gradient_at_input(
    reduction: Reduction, grad_output: Tensor, input: Tensor, *rest: Any, **own: Any
) -> Any:
    check.tensor("grad_output", grad_output, FLOATS)
    check.tensor("input", input, (grad_output.dtype,))
    check.same_device("input", input, grad_output)
    return _gradient(
        _resolve(reduction, input, input.shape, *rest, **own), grad_output, input.shape
    )


def gradient_for_size(
    reduction: Reduction, grad_output: Tensor, input_size: Any, *rest: Any, **own: Any
) -> Any:
    check.tensor("grad_output", grad_output, FLOATS)
    shape = check.shape("input_size", input_size)
    check_size("input_size", input_size, shape)
    return _gradient(_resolve(reduction, grad_output, shape, *rest, **own), grad_output, shape)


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
    """The shape that a pooling by these windows gives for an input of shape `input_size`.

    >>> torch_pool.output_shape((8, 3, 224, 224), (3, 3), 2, 1)
    torch.Size([8, 3, 112, 112])
    """
    shape = check.shape("input_size", input_size)
    windows = sliding_or_whole(shape, kernel_size, stride, padding, dilation, ceil_mode, dims)
    return torch.Size(output_shape_of(shape, windows))

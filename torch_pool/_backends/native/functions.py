"""An `autograd.Function` for each compiled operator: its derivatives, batching and shapes.

Only an operator's first tensor is differentiable.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.autograd import Function

from torch_pool._backends.native.dispatch import call
from torch_pool._backends.portable.indexing import add_at
from torch_pool._base.dtypes import average_dtype
from torch_pool._base.torch_private import below_autograd
from torch_pool._geometry.windows import Axis, Windows, input_shape_of, output_shape_of, windows_of

_PLAIN_OFFSET_RANGE = 16  # see Note [Offsets] in csrc/core/axis.h


def _parse(flat: Sequence[int], order: Sequence[int]) -> Windows:
    fields = len(Axis._fields)
    axes = [Axis(*flat[i : i + fields]) for i in range(0, len(flat), fields)]
    return windows_of(axes, tuple(order))


def _offset_dtype(windows: Windows) -> torch.dtype:
    taps = 1
    for axis in windows.axes:
        taps *= torch.sym_min(axis.kernel, torch.sym_max(axis.input_size, _PLAIN_OFFSET_RANGE))
    for dtype in (torch.uint8, torch.int16, torch.int32):
        if taps < 256**dtype.itemsize:
            return dtype
    return torch.int64


class PoolFunction(Function):
    """By default linear in its first tensor, so that its derivatives are itself and its transpose.

    Every direct subclass is registered with the operator that it names.
    """

    operator: ClassVar[str]
    transpose: ClassVar[str]
    tensors: ClassVar[int] = 1  # how many arguments come before `windows`
    is_backward: ClassVar[bool] = False  # whether its result is shaped like the pooling's input

    @classmethod
    def forward(cls, *arguments: Any) -> Any:
        with below_autograd():
            return getattr(torch.ops.torch_pool, cls.operator).default(*arguments)

    @classmethod
    def kept(cls, rest: tuple[Any, ...], output: Any) -> tuple[Sequence[Tensor], Sequence[Any]]:
        """The tensors and the options that derivatives need, from the arguments after the first."""
        return rest[: cls.tensors - 1], rest[cls.tensors - 1 :]

    @classmethod
    def setup_context(cls, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        tensors, options = cls.kept(inputs[1:], output)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.options = (tuple(options[0]), tuple(options[1]), *options[2:])  # may come as lists
        ctx.no_gradients = (None,) * (len(inputs) - 1)

    @classmethod
    def backward(cls, ctx: Any, gradient: Tensor | None, *_: Any) -> Any:
        if gradient is not None:
            gradient = cls.transposed(gradient, *ctx.saved_tensors, *ctx.options)
        return gradient, *ctx.no_gradients

    @classmethod
    def transposed(cls, *arguments: Any) -> Tensor:
        return call(cls.transpose, *arguments)

    @classmethod
    def jvp(cls, ctx: Any, tangent: Tensor, *_: Any) -> Any:
        return call(cls.operator, tangent, *ctx.saved_tensors, *ctx.options)

    @classmethod
    def vmap(cls, info: Any, in_dims: tuple[Any, ...], *arguments: Any) -> Any:
        size = info.batch_size
        tensors = [
            tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
            for tensor, dim in zip(arguments[: cls.tensors], in_dims, strict=False)
        ]
        windows, order, *options = arguments[cls.tensors :]
        order = (0, *[d + 1 for d in order]) if order else ()
        return call(cls.operator, *tensors, tuple(windows), order, *options), 0

    @classmethod
    def fake(cls, *arguments: Any) -> Any:
        first, windows = arguments[0], _parse(*arguments[cls.tensors : cls.tensors + 2])
        shape = (input_shape_of if cls.is_backward else output_shape_of)(first.shape, windows)
        order = windows.order or tuple(range(len(shape)))
        if any(tensor.device != first.device for tensor in arguments[1 : cls.tensors]):
            raise RuntimeError(
                f"all tensors must be on the same device as the input, {first.device}"
            )
        return torch.empty_permuted(shape, order, dtype=cls.dtype(first.dtype), device=first.device)

    @staticmethod
    def dtype(of_first: torch.dtype) -> torch.dtype:
        """Of the result."""
        return of_first


class PoolSum(PoolFunction):
    operator, transpose = "sum", "sum_backward"

    @staticmethod
    def dtype(of_first: torch.dtype) -> torch.dtype:
        return average_dtype(of_first)


class PoolIntegerSum(PoolFunction):
    """Integers to integers: only batching and shapes apply."""

    operator = "integer_sum"

    @staticmethod
    def dtype(of_first: torch.dtype) -> torch.dtype:
        return torch.int64


class PoolSumBackward(PoolFunction):
    operator, transpose, is_backward = "sum_backward", "sum", True


class PoolGather(PoolFunction):
    operator, transpose, tensors = "gather", "max_backward", 2


class PoolMaxBackward(PoolFunction):
    operator, transpose, tensors, is_backward = "max_backward", "gather", 2, True


class PoolTiedSum(PoolFunction):
    operator, transpose, tensors = "tied_sum", "tied_sum_backward", 3


class PoolTiedSumBackward(PoolFunction):
    operator, transpose, tensors, is_backward = "tied_sum_backward", "tied_sum", 3, True


class PoolPut(PoolFunction):
    """Unpooling. As in torch, a duplicate index that was overwritten still gets the gradient."""

    operator, transpose, tensors, is_backward = "put", "take", 2, True


class PoolTake(PoolFunction):
    operator, tensors = "take", 2

    @classmethod
    def transposed(cls, *arguments: Any) -> Tensor:  # adds duplicates up, which `put` does not
        gradient, indices, windows, order = arguments
        return add_at(gradient, indices, _parse(windows, order))


class PoolIndices(PoolFunction):
    """Integers to integers: only batching and shapes apply."""

    operator = "indices"

    @staticmethod
    def dtype(of_first: torch.dtype) -> torch.dtype:
        return torch.int64


class PoolExtreme(PoolFunction):
    """Once it has found the offsets, it is a gather by them."""

    operator, transpose = "extreme_offsets", "max_backward"

    @classmethod
    def kept(cls, rest: tuple[Any, ...], output: Any) -> tuple[Sequence[Tensor], Sequence[Any]]:
        return output[1:], rest[:2]

    @classmethod
    def setup_context(cls, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.mark_non_differentiable(output[1])
        super().setup_context(ctx, inputs, output)

    @classmethod
    def jvp(cls, ctx: Any, tangent: Tensor, *_: Any) -> Any:
        return call("gather", tangent, *ctx.saved_tensors, *ctx.options), None

    @classmethod
    def fake(cls, *arguments: Any) -> Any:
        values = super().fake(*arguments)
        return values, torch.empty_like(values, dtype=_offset_dtype(_parse(*arguments[1:3])))

"""An `autograd.Function` for each compiled operator: its derivatives, batching and shapes.

Only an operator's first tensor is differentiable.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.autograd import Function

from torch_pool._backends.native import variance
from torch_pool._backends.native.dispatch import call
from torch_pool._backends.portable.indexing import add_at
from torch_pool._base.check import PADDING_MODES, TIES
from torch_pool._base.dtypes import average_dtype
from torch_pool._base.torch_private import below_autograd
from torch_pool._geometry.windows import Axis, Windows, input_shape_of, output_shape_of, windows_of

_Kept = tuple[Sequence[Tensor], Sequence[Any]]
_PLAIN_OFFSET_RANGE = 16  # see Note [Offsets] in csrc/core/axis.h
_SPARSE = 16  # see Note [Unfolded] in csrc/core/padding.h


def _parse(flat: Sequence[int], order: Sequence[int]) -> Windows:
    fields = len(Axis._fields)
    axes = [Axis(*flat[i : i + fields]) for i in range(0, len(flat) - 1, fields)]
    return windows_of(axes, tuple(order))


def _offset_range(axis: Axis, padding_mode: str) -> int:
    size = axis.input_size + (0 if padding_mode == "ignore" else axis.before + axis.after)
    if padding_mode in ("zeros", "replicate"):
        shortened = axis.input_size + 2
        if shortened < axis.kernel and shortened * axis.output_size * _SPARSE <= size:
            return shortened
    return torch.sym_min(axis.kernel, torch.sym_max(size, _PLAIN_OFFSET_RANGE))


def _offset_dtype(flat: Sequence[int]) -> torch.dtype:
    padding_mode = PADDING_MODES[flat[-1] if len(flat) % len(Axis._fields) else 0]
    taps = 1
    for axis in _parse(flat, ()).axes:
        taps *= _offset_range(axis, padding_mode)
    for dtype in (torch.uint8, torch.int16, torch.int32):
        if taps < 256**dtype.itemsize:
            return dtype
    return torch.int64


def _batched(tensor: Tensor, dim: int | None, size: int) -> Tensor:
    return tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)


class PoolFunction(Function):
    """By default linear in its first tensor, so that its derivatives are itself and its transpose.

    Every subclass is registered with the operator that it names.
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
    def kept(cls, first: Tensor, rest: tuple[Any, ...], output: Any) -> _Kept:
        """The tensors and the options that derivatives need, from the arguments and the result."""
        return rest[: cls.tensors - 1], rest[cls.tensors - 1 :]

    @classmethod
    def setup_context(cls, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        tensors, options = cls.kept(inputs[0], inputs[1:], output)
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
        return cls.batched(cls.operator, info, in_dims, *arguments)

    @classmethod
    def batched(cls, operator: str, info: Any, in_dims: tuple[Any, ...], *arguments: Any) -> Any:
        """The rule for `vmap`, of its own operator or of the one that gives just its values."""
        tensors: list[Any] = [
            None if tensor is None else _batched(tensor, dim, info.batch_size)
            for tensor, dim in zip(arguments[: cls.tensors], in_dims, strict=False)
        ]
        windows, order, *options = arguments[cls.tensors :]
        order = (0, *[d + 1 for d in order]) if order else ()
        result = call(operator, *tensors, tuple(windows), order, *options)
        return result, (0, 0) if isinstance(result, tuple) else 0

    @classmethod
    def fake(cls, *arguments: Any) -> Any:
        return cls.fake_values(*arguments)

    @classmethod
    def fake_values(cls, *arguments: Any) -> Tensor:
        """The first result."""
        first, windows = arguments[0], _parse(*arguments[cls.tensors : cls.tensors + 2])
        shape = (input_shape_of if cls.is_backward else output_shape_of)(first.shape, windows)
        order = windows.order or tuple(range(len(shape)))
        if any(t is not None and t.device != first.device for t in arguments[1 : cls.tensors]):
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


class PoolAddAt(PoolFunction):
    """The gradient of a maximum from its indices, added up in the order that torch's is."""

    operator, transpose, tensors, is_backward = "add_at", "take", 2, True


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
    gather: ClassVar[str] = "gather"

    @classmethod
    def kept(cls, first: Tensor, rest: tuple[Any, ...], output: Any) -> _Kept:
        return output[1:], rest[cls.tensors - 1 : cls.tensors + 1]

    @classmethod
    def setup_context(cls, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.mark_non_differentiable(output[1])
        super().setup_context(ctx, inputs, output)

    @classmethod
    def jvp(cls, ctx: Any, tangent: Tensor, *_: Any) -> Any:
        return call(cls.gather, tangent, *ctx.saved_tensors, *ctx.options), None

    @classmethod
    def fake(cls, *arguments: Any) -> Any:
        values = cls.fake_values(*arguments)
        return values, torch.empty_like(values, dtype=_offset_dtype(arguments[cls.tensors]))


# Only the CPU has the rest. A mask is a tensor of the input's rank, or None.


class PoolMaskedSum(PoolSum):
    operator, transpose, tensors = "masked_sum", "masked_sum_backward", 2


class PoolMaskedSumBackward(PoolSumBackward):
    operator, transpose, tensors = "masked_sum_backward", "masked_sum", 2


class PoolMaskedIntegerSum(PoolIntegerSum):
    operator, tensors = "masked_integer_sum", 2


class PoolMaskedExtreme(PoolExtreme):
    operator, tensors = "masked_extreme_offsets", 2


class PoolExtremeIndices(PoolFunction):
    """For an input that needs no derivative."""

    operator, tensors = "extreme_indices", 2

    @classmethod
    def setup_context(cls, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.mark_non_differentiable(*output)

    @classmethod
    def fake(cls, *arguments: Any) -> Any:
        values = cls.fake_values(*arguments)
        return values, torch.empty_like(values, dtype=torch.int64)


class PoolTiedExtreme(PoolFunction):
    """It keeps the input, and finds the ties again, so that its result may be changed in place."""

    operator, tensors = "tied_extreme", 2

    @classmethod
    def kept(cls, first: Tensor, rest: tuple[Any, ...], output: Any) -> _Kept:
        return (first, rest[0]), rest[1:]

    @classmethod
    def transposed(cls, *arguments: Any) -> Tensor:
        return call("extreme_vjp", arguments[0], arguments[1].detach(), *arguments[2:])

    @classmethod
    def jvp(cls, ctx: Any, tangent: Tensor, *_: Any) -> Any:
        input, mask = ctx.saved_tensors
        return call("extreme_jvp", tangent, input.detach(), mask, *ctx.options)


class PoolExtremeJvp(PoolFunction):
    operator, transpose, tensors = "extreme_jvp", "extreme_vjp", 3


class PoolExtremeVjp(PoolFunction):
    operator, transpose, tensors, is_backward = "extreme_vjp", "extreme_jvp", 3, True

    @classmethod
    def transposed(cls, *arguments: Any) -> Tensor:
        tangent, input, mask, windows, order, minimum, ties = arguments
        if TIES[ties] != "first":
            return super().transposed(*arguments)
        offsets = call("masked_extreme_offsets", input, mask, windows, order, minimum)[1]
        return call("gather", tangent, offsets, windows, order)


class PoolSwitches(PoolFunction):
    """To bools: only batching and shapes apply."""

    operator, tensors, is_backward = "switches", 2, True

    @staticmethod
    def dtype(of_first: torch.dtype) -> torch.dtype:
        return torch.bool


class PoolMedian(PoolExtreme):
    """Its offsets need operators of their own: `max_backward` relies on how maxima overlap."""

    operator, transpose, gather, tensors = "median_offsets", "median_backward", "median_gather", 2


class PoolMedianGather(PoolGather):
    operator, transpose = "median_gather", "median_backward"


class PoolMedianBackward(PoolMaxBackward):
    operator, transpose = "median_backward", "median_gather"


class PoolVariance(PoolFunction):
    """Its second result is what backward needs of each window. variance.py has its derivatives."""

    operator, tensors = "variance_moments", 2

    @classmethod
    def kept(cls, first: Tensor, rest: tuple[Any, ...], output: Any) -> _Kept:
        return (first, rest[0], output[1]), rest[1:]

    @classmethod
    def setup_context(cls, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.mark_non_differentiable(output[1])
        super().setup_context(ctx, inputs, output)

    @classmethod
    def transposed(cls, *arguments: Any) -> Tensor:
        return variance.gradient(*arguments)

    @classmethod
    def jvp(cls, ctx: Any, tangent: Tensor, *_: Any) -> Any:
        raise NotImplementedError("this operator has no forward mode; functional.var_pool has")

    @classmethod
    def fake(cls, *arguments: Any) -> Any:
        values = cls.fake_values(*arguments)
        order = (values.dim(), *(arguments[3] or range(values.dim())))
        dtype = torch.promote_types(values.dtype, torch.float32)
        return values, torch.empty_permuted(
            (*values.shape, 3), order, dtype=dtype, device=values.device
        )


class PoolVarianceBackward(PoolFunction):
    operator, tensors, is_backward = "variance_backward", 6, True

    @classmethod
    def transposed(cls, *arguments: Any) -> Tensor:
        raise NotImplementedError("this operator has no gradient; that of functional.var_pool has")

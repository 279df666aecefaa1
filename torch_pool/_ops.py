"""The compiled operators as PyTorch citizens: derivatives, batching and shapes.

Each operator takes its tensors, then `windows` and `order` (see csrc/ops/layout.h), then options.
Only the first tensor is differentiable.

Note [Function behind the operator]
A Function in front of an operator is lost to torch.compile if it has a jvp, and `register_autograd`
has no forward mode. So each Function is its operator's kernel: as it stands for torch.func, and as
a cheaper twin for plain autograd. Eager calls skip the dispatcher and go straight to the twin, or,
with nothing to differentiate, to the packed overload.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad

from torch_pool import _portable
from torch_pool._internals import (
    AVAILABLE,
    TRANSFORMS_KEY,
    bare,
    bare_apply,
    below_autograd,
    is_plain,
)
from torch_pool._packed import pack, packed_operator, unpack
from torch_pool._windows import Axis, Windows, cell_shape, of_axes, window_shape

_PLAIN_RADIX = 16  # see Note [Offsets] in csrc/core/axis.h
_library = torch.library.Library("torch_pool", "FRAGMENT")


def _windows_of(flat: Sequence[int], order: Sequence[int]) -> Windows:
    fields = len(Axis._fields)
    return of_axes([Axis(*flat[i : i + fields]) for i in range(0, len(flat), fields)], tuple(order))


def _offset_dtype(windows: Windows) -> torch.dtype:
    taps = 1
    for axis in windows.axes:
        taps *= torch.sym_min(axis.kernel, torch.sym_max(axis.size, _PLAIN_RADIX))
    for dtype in (torch.uint8, torch.int16, torch.int32):
        if taps < 256**dtype.itemsize:
            return dtype
    return torch.int64


class _Linear(Function):
    """Linear in its first tensor, so its derivatives are itself and its transpose."""

    operator: ClassVar[str]
    transpose: ClassVar[str]
    tensors: ClassVar[int] = 1
    writes_cells: ClassVar[bool] = False

    @classmethod
    def forward(cls, *arguments: Any) -> Any:
        with below_autograd():
            return _OPERATORS[cls.operator](*arguments)

    @classmethod
    def setup_context(cls, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        cls.keep(ctx, inputs[1 : cls.tensors], inputs[cls.tensors :], len(inputs))

    @staticmethod
    def keep(ctx: Any, tensors: Sequence[Tensor], options: Sequence[Any], arity: int) -> None:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.options = (tuple(options[0]), tuple(options[1]), *options[2:])  # may come as lists
        ctx.no_gradients = (None,) * (arity - 1)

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
        windows = _windows_of(*arguments[cls.tensors : cls.tensors + 2])
        shape = (cell_shape if cls.writes_cells else window_shape)(arguments[0].shape, windows)
        order = windows.order or tuple(range(len(shape)))
        like = arguments[0]
        if any(tensor.device != like.device for tensor in arguments[1 : cls.tensors]):
            raise RuntimeError(
                f"all tensors must be on the same device as the input, {like.device}"
            )
        return torch.empty_permuted(shape, order, dtype=like.dtype, device=like.device)


class PoolSum(_Linear):
    operator, transpose = "sum", "spread"


class PoolSpread(_Linear):
    operator, transpose, writes_cells = "spread", "sum", True


class PoolGather(_Linear):
    operator, transpose, tensors = "gather", "scatter", 2


class PoolScatter(_Linear):
    operator, transpose, tensors, writes_cells = "scatter", "gather", 2, True


class PoolTiedSum(_Linear):
    operator, transpose, tensors = "tied_sum", "tied_spread", 3


class PoolTiedSpread(_Linear):
    operator, transpose, tensors, writes_cells = "tied_spread", "tied_sum", 3, True


class PoolPut(_Linear):
    """Unpooling. As in torch, a duplicate index that was overwritten still gets the gradient."""

    operator, transpose, tensors, writes_cells = "put", "take", 2, True


class PoolTake(_Linear):
    operator, tensors = "take", 2

    @classmethod
    def transposed(cls, *arguments: Any) -> Tensor:  # adds duplicates up, which `put` does not
        gradient, indices, windows, order = arguments
        return _portable.scatter(gradient, indices, _windows_of(windows, order))


class PoolIndices(_Linear):
    """Integers to integers: only batching and shapes apply."""

    operator = "indices"

    @classmethod
    def fake(cls, *arguments: Any) -> Any:
        return torch.empty_like(super().fake(*arguments), dtype=torch.int64)


class PoolExtreme(_Linear):
    """Once it has found the offsets, it is a gather by them."""

    operator, transpose = "extreme_offsets", "scatter"

    @classmethod
    def setup_context(cls, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.mark_non_differentiable(output[1])
        cls.keep(ctx, output[1:], inputs[1:3], len(inputs))

    @classmethod
    def jvp(cls, ctx: Any, tangent: Tensor, *_: Any) -> Any:
        return call("gather", tangent, *ctx.saved_tensors, *ctx.options), None

    @classmethod
    def fake(cls, *arguments: Any) -> Any:
        values = super().fake(*arguments)
        return values, torch.empty_like(values, dtype=_offset_dtype(_windows_of(*arguments[1:3])))


def _function_of(name: str, **methods: Callable[..., Any]) -> Any:
    return type(name, (Function,), {key: staticmethod(f) for key, f in methods.items()})


def _twin(function: type[_Linear]) -> Callable[..., Any]:
    """The same Function with `ctx` in `forward`: torch applies that kind 30 us faster."""

    def forward(ctx: Any, *arguments: Any) -> Any:
        output = function.forward(*arguments)
        function.setup_context(ctx, arguments, output)
        return output

    twin = _function_of(
        function.__name__, forward=forward, backward=function.backward, jvp=function.jvp
    )
    return twin.apply


def _packed_twin(
    function: type[_Linear], operator: Callable[..., Any], values_only: bool = False
) -> Callable[..., Any]:
    """The twin for plain tensors, which need no forward mode. Its arguments after the first come
    as one tuple, since torch inspects each. With `values_only`, offsets are kept but not returned.
    """
    further = function.tensors - 1
    finds_offsets = function is PoolExtreme

    def forward(ctx: Any, input: Tensor, rest: tuple[Any, ...]) -> Any:
        output = operator(input, *rest)
        ctx.set_materialize_grads(False)
        if not finds_offsets:
            ctx.save_for_backward(*rest[:further])
            ctx.options = rest[further:]
            return output
        ctx.save_for_backward(output[1])
        ctx.options = rest[:2]
        return output[0] if values_only else output

    def backward(ctx: Any, gradient: Tensor | None, *_: Any) -> Any:
        if gradient is None:
            return None, None
        return function.transposed(gradient, *ctx.saved_tensors, *ctx.options), None

    return bare_apply(_function_of(function.__name__, forward=forward, backward=backward))


def _values_of(apply: Callable[..., Any]) -> Callable[..., Tensor]:
    return lambda *arguments: apply(*arguments)[0]


class _Ways(NamedTuple):
    """Into one operator, from the most general to the quickest."""

    function: Callable[..., Any]
    twin: Callable[..., Any]
    packed_twin: Callable[..., Any]
    packed: Callable[..., Any]


_OPERATORS: dict[str, Any] = {}
_WAYS: dict[str, _Ways] = {}
_latest: list[tuple[Any, ...]] = [(None,) * 4]  # see `call_alone`


def _register(name: str, ways: _Ways, fake: Callable[..., Any]) -> None:
    overloads = getattr(torch.ops.torch_pool, name)
    operator = overloads.default
    _OPERATORS[name], _WAYS[name] = operator, ways
    torch.library.register_fake(operator, fake, lib=_library)
    torch.library.register_fake(
        overloads.packed, lambda *given: fake(*given[:-1], *unpack(given[-1])), lib=_library
    )
    if AVAILABLE:
        _library.impl(
            operator, functools.partial(_autograd_kernel, operator, ways.twin), "Autograd"
        )
        _library.impl(operator, ways.function, TRANSFORMS_KEY)


def _autograd_kernel(operator: Any, twin: Callable[..., Any], input: Tensor, *rest: Any) -> Any:
    if (input.requires_grad and torch.is_grad_enabled()) or _has_tangent(input):
        return twin(input, *rest)
    with below_autograd():
        return operator(input, *rest)


def _has_tangent(tensor: Tensor) -> bool:
    return not tensor.is_inference() and forward_ad.unpack_dual(tensor, level=0).tangent is not None


def register_all() -> None:
    for function in _Linear.__subclasses__():
        packed = packed_operator(function.operator, function.tensors)
        ways = _Ways(function.apply, _twin(function), _packed_twin(function, packed), packed)
        _register(function.operator, ways, function.fake)
    # `extreme` skips the offsets unless a derivative needs them.
    both = _WAYS["extreme_offsets"]
    ways = _Ways(
        _values_of(both.function),
        _values_of(both.twin),
        _packed_twin(PoolExtreme, both.packed, values_only=True),
        packed_operator("extreme", 1),
    )
    _register("extreme", ways, PoolSum.fake)


def call(name: str, input: Tensor, *rest: Any) -> Any:
    """Runs an operator by the shortest way that keeps every feature working."""
    if not is_plain(input):
        return (_OPERATORS[name] if AVAILABLE else _WAYS[name].function)(input, *rest)
    if input.requires_grad and torch.is_grad_enabled():
        return _WAYS[name].packed_twin(input, rest)
    return _WAYS[name].packed(input, *rest)


def call_alone(name: str, input: Tensor, *rest: Any) -> Tensor:
    """`call`, for an operator on one tensor that may be all there is to a public function."""
    result = call(name, input, *rest)
    if is_plain(input):
        _latest[0] = (weakref.ref(input), weakref.ref(result), name, rest)
    return result


def shortcut_between(input: Tensor, result: Any) -> Callable[[Tensor], Tensor] | None:
    """If `call_alone` has just made `result` of `input`, what does the same for a like tensor."""
    latest_input, latest_result, name, rest = _latest[0]
    if name is None or latest_input() is not input or latest_result() is not result:
        return None
    if result.requires_grad:
        twin = _WAYS[name].packed_twin
        return lambda input: twin(input, rest)
    operator, packed = bare(getattr(torch.ops.torch_pool, name).packed), pack(*rest)
    return lambda input: operator(input, packed)

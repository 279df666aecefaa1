"""Registers each operator's Function with the dispatcher, and makes its entry points.

Note [Function behind the operator]
A Function in front of an operator is lost to torch.compile if it has a jvp, and `register_autograd`
has no forward mode. So each Function is its operator's autograd kernel. torch.func then treats the
operator as one of torch's own: each transform calls that kernel for its own level, and the
Function's forward hands the call on to the next. Calls on plain tensors skip the dispatcher, and
use a cheaper form of the Function.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad

from torch_pool._backends.native.dispatch import ENTRY_POINTS, EntryPoints, packed_operator, unpack
from torch_pool._backends.native.functions import (
    PoolExtreme,
    PoolFunction,
    PoolMaskedExtreme,
    PoolMedian,
    PoolVariance,
)
from torch_pool._base.torch_private import (
    AVAILABLE,
    apply_at_one_level,
    bare_apply,
    below_autograd,
    forward_mode,
    is_forward_mode_on,
)

_library = torch.library.Library("torch_pool", "FRAGMENT")

# Graphs that `make_fx` recorded with release 0.1.0 have these names.
_FORMER_NAMES = {
    "sum_backward": "spread",
    "max_backward": "scatter",
    "tied_sum_backward": "tied_spread",
}


def _function_of(name: str, **methods: Callable[..., Any]) -> Any:
    return type(name, (Function,), {key: staticmethod(f) for key, f in methods.items()})


def _dispatcher_function(function: type[PoolFunction]) -> Callable[..., Any]:
    """The same Function for one level of differentiation.

    torch runs a Function's methods with differentiation off, which would hide them from the outer
    levels of a transform. So they switch it back to what the caller had.
    """

    def forward(ctx: Any, records: bool, pushes_tangents: bool, *arguments: Any) -> Any:
        with torch.set_grad_enabled(records), forward_mode(pushes_tangents):
            output = function.forward(*arguments)
        function.setup_context(ctx, arguments, output)
        return output

    def backward(ctx: Any, *gradients: Any) -> Any:
        return None, None, *function.backward(ctx, *gradients)

    def jvp(ctx: Any, *tangents: Any) -> Any:
        with forward_mode(True):
            return function.jvp(ctx, *tangents[2:])

    apply = apply_at_one_level(
        _function_of(function.__name__, forward=forward, backward=backward, jvp=jvp)
    )
    return lambda *arguments: apply(torch.is_grad_enabled(), is_forward_mode_on(), *arguments)


def _eager_function(function: type[PoolFunction], values_only: bool) -> Callable[..., Any]:
    """The same Function for plain tensors, which need no forward mode. Its arguments after the
    first come as one tuple, since torch inspects each.
    """
    operator, kept = packed_operator(function.operator, function.tensors), function.kept

    def forward(ctx: Any, input: Tensor, rest: tuple[Any, ...]) -> Any:
        output = operator(input, *rest)
        tensors, ctx.options = kept(input, rest, output)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        return output[0] if values_only else output

    def backward(ctx: Any, gradient: Tensor | None, *_: Any) -> Any:
        if gradient is None:
            return None, None
        return function.transposed(gradient, *ctx.saved_tensors, *ctx.options), None

    return bare_apply(_function_of(function.__name__, forward=forward, backward=backward))


def _has_tangent(tensor: Tensor) -> bool:
    return not tensor.is_inference() and forward_ad.unpack_dual(tensor, level=0).tangent is not None


def _autograd_kernel(operator: Any, apply: Callable[..., Any], input: Tensor, *rest: Any) -> Any:
    if (input.requires_grad and torch.is_grad_enabled()) or _has_tangent(input):
        return apply(input, *rest)
    with below_autograd():
        return operator(input, *rest)


def _register(name: str, function: type[PoolFunction], values_only: bool = False) -> None:
    """With `values_only`, the operator gives just the first of the Function's results. It then
    runs alone, without the others, unless a derivative needs them.
    """

    def adapted(apply: Callable[..., Any]) -> Callable[..., Any]:
        return (lambda *arguments: apply(*arguments)[0]) if values_only else apply

    overloads = getattr(torch.ops.torch_pool, name)
    operator, fake = overloads.default, function.fake_values if values_only else function.fake
    torch.library.register_fake(operator, fake, lib=_library)
    torch.library.register_fake(
        overloads.packed, lambda *given: fake(*given[:-1], *unpack(given[-1])), lib=_library
    )
    if AVAILABLE:
        apply = adapted(_dispatcher_function(function))
        _library.impl(operator, functools.partial(_autograd_kernel, operator, apply), "Autograd")
        batched = functools.partial(function.batched, name)
        torch.library.register_vmap(operator, batched, lib=_library)
    ENTRY_POINTS[name] = EntryPoints(
        operator if AVAILABLE else adapted(function.apply),
        _eager_function(function, values_only),
        packed_operator(name, function.tensors),
    )
    if former := _FORMER_NAMES.get(name):
        _library.define(former + str(operator._schema).removeprefix(f"torch_pool::{name}"))
        _library.impl(former, operator, "CompositeImplicitAutograd")


def register_all() -> None:
    functions = PoolFunction.__subclasses__()
    for function in functions:
        _register(function.operator, function)
        functions += function.__subclasses__()
    _register("masked_extreme", PoolMaskedExtreme, values_only=True)
    _register("median", PoolMedian, values_only=True)
    _register("variance", PoolVariance, values_only=True)
    _register("extreme", PoolExtreme, values_only=True)

"""Tells the dispatcher each operator's derivatives, shapes and rule for `vmap`.

Note [Function behind the operator]
A Function in front of an operator is lost to torch.compile if it has a jvp, and `register_autograd`
has no forward mode. So the Functions are the operators' autograd kernels. torch.func then treats
the operators as torch's own: each transform calls that kernel for its own level, and the Function's
forward hands the call on to the next. Calls on plain tensors apply the same Functions directly.
"""

import dataclasses
import functools
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from torch_pool._base.torch_private import (
    apply_at_one_level,
    below_autograd,
    first_run_checker,
    forward_mode,
    is_forward_mode_on,
    is_tracked,
)
from torch_pool._geometry.memory_order import empty_stack
from torch_pool._geometry.pooling import OPTION_COUNT, Pooling
from torch_pool._geometry.windows import input_shape_of, output_shape_of
from torch_pool._pooling.functions import LINEAR, POOLS, function_for
from torch_pool._reductions.reduction import REDUCTIONS
from torch_pool._runtime.operators import WITH_LISTS, dispatch, our_errors

_OPERATORS = (*POOLS, *LINEAR, "max_switches", "offsets_to_indices")
_SHAPED_LIKE_THE_INPUT = ("pool_backward", "max_switches", "unpool")
_RESULT_DTYPES = {"max_switches": torch.bool, "offsets_to_indices": torch.int64}
_library = torch.library.Library("torch_pool", "FRAGMENT")


def _needs_derivative(tensor: Tensor | None) -> bool:
    if tensor is None or tensor.is_inference():
        return False
    if type(tensor) is not Tensor and type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__:
        tensor = tensor.as_subclass(Tensor)  # `unpack_dual` would fail; see _pass_through
    return is_tracked(tensor) or (
        is_forward_mode_on() and forward_ad.unpack_dual(tensor, level=0).tangent is not None
    )


def _leading(arguments: tuple[Any, ...]) -> int:
    """How many tensors come before an operator's options."""
    return next(i for i, argument in enumerate(arguments) if isinstance(argument, str))


def _split(arguments: tuple[Any, ...]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """An operator's options, and the tensors on either side of them."""
    count = _leading(arguments)
    end = count + OPTION_COUNT
    return arguments[count:end], (*arguments[:count], *arguments[end:])


def _autograd(name: str, operator: Any, *arguments: Any) -> Any:
    options, tensors = _split(arguments)
    function, inputs, others = function_for(name, options[0], tensors)
    if not any(map(_needs_derivative, inputs)):
        with below_autograd(), our_errors():
            return operator(*arguments)
    records, pushes_tangents = torch.is_grad_enabled(), is_forward_mode_on()

    def run(*call: Any) -> Any:
        # torch runs a Function's forward with differentiation off, for the outer levels too.
        with (
            torch.set_grad_enabled(records),
            forward_mode(pushes_tangents),
            below_autograd(),
            our_errors(),
        ):
            return dispatch(*call)

    rest = (run, name, Pooling.from_arguments(*options), others)
    result = apply_at_one_level(function, *inputs, rest)
    return list(result) if name in WITH_LISTS else result


@functools.cache
def _pass_through(mode: Any) -> None:
    """At a compiled graph's first run, torch 2.11 to 2.15 check that the operators of extensions
    return no views. That check fails on a subclass with no `__torch_dispatch__`, such as MONAI's.
    """

    def run(mode: Any, operator: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return operator(*args, **kwargs)

    for name in _OPERATORS if mode else ():
        torch.library.register_torch_dispatch(f"torch_pool::{name}", mode, run, lib=_library)


def _fake(name: str, *arguments: Any) -> Any:
    _pass_through(first_run_checker())
    options, (first, *others) = _split(arguments)
    pooling, reduction = Pooling.from_arguments(*options), REDUCTIONS[options[0]]
    if any(other is not None and other.device != first.device for other in others):
        raise RuntimeError(f"all tensors must be on the same device as the input, {first.device}")
    windows, dtype = pooling.windows, _RESULT_DTYPES.get(name, first.dtype)
    if name in POOLS:
        dtype = reduction.result_dtype(pooling, dtype)
    shape_of = input_shape_of if name in _SHAPED_LIKE_THE_INPUT else output_shape_of
    shape, order = shape_of(first.shape, windows), windows.order or range(first.dim())
    result = torch.empty_permuted(shape, tuple(order), dtype=dtype, device=first.device)
    if name in POOLS and reduction.stacked(pooling) > 1:
        result = empty_stack(result, windows.order, reduction.stacked(pooling), dtype)
    kept = [reduction.empty_kept(pooling, result)] if name.endswith("_and_keep") else []
    if name in WITH_LISTS:
        return [result, *[torch.empty_like(result) for _ in range(1, reduction.results)], *kept]
    if kept:
        return result, *kept
    if name == "pool_with_indices":
        return result, torch.empty_like(result, dtype=torch.int64)
    return result


def _vmap(name: str, info: Any, in_dims: tuple[Any, ...], *arguments: Any) -> Any:
    """The pooled dimensions count from the end, so the batch can simply go in front."""

    def batched(tensor: Tensor | None, dim: int | None) -> Tensor | None:
        if tensor is None:
            return None
        return (
            tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
        )

    options, tensors = _split(arguments)
    pooling, count = Pooling.from_arguments(*options), _leading(arguments)
    in_dims = (*in_dims[:count], *in_dims[count + OPTION_COUNT :])
    if order := pooling.windows.order:
        windows = pooling.windows.with_order((0, *[d + 1 for d in order]))
        pooling = dataclasses.replace(pooling, windows=windows)
    result = dispatch(name, pooling, *map(batched, tensors, in_dims))
    return result, 0


def register() -> None:
    for name in _OPERATORS:
        operator = getattr(torch.ops.torch_pool, name).default
        _library.impl(operator, functools.partial(_autograd, name, operator), "Autograd")
        torch.library.register_fake(operator, functools.partial(_fake, name), lib=_library)
        torch.library.register_vmap(operator, functools.partial(_vmap, name), lib=_library)

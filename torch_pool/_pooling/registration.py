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
from torch_pool._geometry.pooling import Pooling
from torch_pool._geometry.windows import input_shape_of, output_shape_of
from torch_pool._pooling.functions import FUNCTIONS, CurvedBackward
from torch_pool._reductions.reduction import REDUCTIONS
from torch_pool._runtime.operators import WITH_TWO_RESULTS, dispatch, our_errors

_OPERATORS = (*FUNCTIONS, "max_switches", "offsets_to_indices")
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


def _split(arguments: tuple[Any, ...]) -> tuple[Pooling, tuple[Any, ...]]:
    """An operator's arguments as a Pooling and the tensors before it."""
    count = next(i for i, argument in enumerate(arguments) if isinstance(argument, str))
    return Pooling.from_arguments(*arguments[count:]), arguments[:count]


def _autograd(name: str, operator: Any, *arguments: Any) -> Any:
    # Of a gradient's operator, the second argument is the input and the fifth the reduction.
    is_curved = name == "pool_backward" and REDUCTIONS[arguments[4]].is_curved
    if name not in FUNCTIONS or not any(map(_needs_derivative, arguments[: 1 + is_curved])):
        with below_autograd(), our_errors():
            return operator(*arguments)
    pooling, (first, *others) = _split(arguments)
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

    if is_curved:
        rest = (run, name, pooling, tuple(others[1:]))
        return apply_at_one_level(CurvedBackward, first, others[0], rest)
    return apply_at_one_level(FUNCTIONS[name], first, (run, name, pooling, tuple(others)))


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
    pooling, (first, *others) = _split(arguments)
    if any(other is not None and other.device != first.device for other in others):
        raise RuntimeError(f"all tensors must be on the same device as the input, {first.device}")
    windows, dtype = pooling.windows, _RESULT_DTYPES.get(name, first.dtype)
    if name == "pool":
        dtype = REDUCTIONS[pooling.reduction].result_dtype(pooling, dtype)
    shape_of = input_shape_of if name in _SHAPED_LIKE_THE_INPUT else output_shape_of
    shape, order = shape_of(first.shape, windows), windows.order or range(first.dim())
    result = torch.empty_permuted(shape, tuple(order), dtype=dtype, device=first.device)
    if name == "pool_and_keep":
        return result, REDUCTIONS[pooling.reduction].empty_kept(pooling, result)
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

    pooling, tensors = _split(arguments)
    if order := pooling.windows.order:
        windows = pooling.windows.with_order((0, *[d + 1 for d in order]))
        pooling = dataclasses.replace(pooling, windows=windows)
    result = dispatch(name, pooling, *map(batched, tensors, in_dims))
    return result, (0, 0) if name in WITH_TWO_RESULTS else 0


def register() -> None:
    for name in _OPERATORS:
        operator = getattr(torch.ops.torch_pool, name).default
        _library.impl(operator, functools.partial(_autograd, name, operator), "Autograd")
        torch.library.register_fake(operator, functools.partial(_fake, name), lib=_library)
        torch.library.register_vmap(operator, functools.partial(_vmap, name), lib=_library)

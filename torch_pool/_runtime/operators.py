"""Calls an operator of csrc/ops/operators.h by its name, with a Pooling and its tensors."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from torch_pool._base.check import PoolError
from torch_pool._base.torch_private import is_unwatched
from torch_pool._geometry.pooling import Pooling
from torch_pool._runtime import loader

WITH_TWO_RESULTS = ("pool_and_keep", "pool_with_indices")
WITH_LISTS = ("pool_several", "pool_several_and_keep")
# How the errors start that only a kernel can find, since they are about a tensor's values.
_ABOUT_VALUES = ("indices must be", "footprint must h", "q must be")

if loader.DEVICES:
    _overloads = torch.ops.torch_pool._run_prepared
    _alone, _with_others = _overloads.default, _overloads.more
    _for_several = {
        **dict.fromkeys(WITH_TWO_RESULTS, _overloads.pair),
        **dict.fromkeys(WITH_LISTS, _overloads.list),
    }


def _translated(error: RuntimeError) -> RuntimeError:
    """Through the stable ABI, C++ can raise no other class."""
    if str(error).startswith("CUDA out of memory"):
        return torch.OutOfMemoryError(str(error))
    return PoolError(str(error)) if str(error).startswith(_ABOUT_VALUES) else error


@contextlib.contextmanager
def our_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if (ours := _translated(error)) is error:
            raise
        raise ours from None


def run(name: str, pooling: Pooling, first: Tensor, *others: Tensor | None) -> Any:
    """The quick way, for plain tensors. It has no derivatives."""
    operator = _for_several.get(name, _with_others)
    try:
        return operator(first, f"{name} {pooling.text}", *others)
    except RuntimeError as error:
        raise _translated(error) from None


def runner(name: str, pooling: Pooling, with_grad: Callable[[Tensor], Any]) -> Callable[..., Any]:
    """`run` at its quickest, for an input without a mask, unless that needs a gradient."""
    operator, text = _for_several.get(name, _alone), f"{name} {pooling.text}"

    def run_on(input: Tensor, mask: None = None) -> Any:
        if input.requires_grad and torch.is_grad_enabled():
            return with_grad(input)
        try:
            return operator(input, text)
        except RuntimeError as error:
            raise _translated(error) from None

    return run_on


def dispatch(name: str, pooling: Pooling, *tensors: Tensor | None) -> Any:
    """The way that autograd, tracers, transforms and subclasses see.

    A statistic's second input is the last of the tensors, and goes after the options.
    """
    count = 4 if name in ("pool_backward", "pool_jvp") else 2
    operator = getattr(torch.ops.torch_pool, name).default
    return operator(*tensors[:count], *pooling.arguments(), *tensors[count:])


def call(name: str, pooling: Pooling, first: Tensor, *others: Tensor | None) -> Any:
    """Whichever of the two fits."""
    is_quick = (
        type(first) is Tensor and not (first.requires_grad or first.is_meta) and is_unwatched()
    )
    return (run if is_quick else dispatch)(name, pooling, first, *others)

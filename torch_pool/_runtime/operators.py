"""Calls an operator of csrc/ops/operators.h by its name, with a Pooling and its tensors."""

from typing import Any

import torch
from torch import Tensor

from torch_pool._base.check import PoolError
from torch_pool._base.torch_private import bare, is_plain, is_tracked
from torch_pool._geometry.pooling import Pooling
from torch_pool._runtime import loader

WITH_TWO_RESULTS = ("pool_and_keep", "pool_with_indices")

if loader.DEVICES:
    _for_one = bare(torch.ops.torch_pool._run_prepared.default)
    _for_two = bare(torch.ops.torch_pool._run_prepared.pair)


def run(name: str, pooling: Pooling, first: Tensor, *others: Tensor | None) -> Any:
    """The quick way, for plain tensors. It has no derivatives."""
    try:
        return (_for_two if name in WITH_TWO_RESULTS else _for_one)(
            first, name, pooling.text, *others
        )
    except RuntimeError as error:  # through the stable ABI, C++ can raise no other class
        if str(error).startswith("CUDA out of memory"):
            raise torch.OutOfMemoryError(str(error)) from None
        if str(error).startswith("indices must be"):  # only the kernel looks at them
            raise PoolError(str(error)) from None
        raise


def dispatch(name: str, pooling: Pooling, *tensors: Tensor | None) -> Any:
    """The way that autograd, tracers, transforms and subclasses see."""
    return getattr(torch.ops.torch_pool, name).default(*tensors, *pooling.arguments())


def call(name: str, pooling: Pooling, first: Tensor, *others: Tensor | None) -> Any:
    """Whichever of the two fits."""
    is_quick = is_plain(first) and not is_tracked(first)
    return (run if is_quick else dispatch)(name, pooling, first, *others)

"""Sends an operator's call to the kernels, to the decomposition, or to each shard of a DTensor."""

import functools
from typing import Any

from torch import Tensor

from torch_pool._base.torch_private import apply_to_plain, is_plain, is_tracked
from torch_pool._geometry.pooling import Pooling
from torch_pool._pooling import decomposed, legacy, registration
from torch_pool._pooling.distributed import is_distributed, on_shards
from torch_pool._pooling.functions import FUNCTIONS
from torch_pool._reductions.reduction import REDUCTIONS
from torch_pool._runtime import loader
from torch_pool._runtime.devices import has_kernels
from torch_pool._runtime.operators import dispatch, run

if loader.DEVICES:
    registration.register()
    legacy.register()


def route(name: str, pooling: Pooling, first: Tensor, *others: Tensor | None) -> Any:
    """The arguments have been checked."""
    is_quick = is_plain(first)
    if not is_quick and is_distributed(first):
        # Partial sums stay partial, but for int64, whose means are rounded.
        is_linear = pooling.reduction in ("sum", "mean") and first.is_floating_point()
        on_one = functools.partial(route, name, pooling)
        return on_shards(on_one, [first, *others], pooling.windows, is_linear)
    if not has_kernels(first, REDUCTIONS[pooling.reduction].has_cuda_kernels):
        return decomposed.OPERATORS[name](pooling, first, *others)
    if not is_quick or first.is_meta:
        return dispatch(name, pooling, first, *others)
    if is_tracked(first) and name in FUNCTIONS:
        return apply_to_plain(FUNCTIONS[name], first, run, name, pooling, others)
    return run(name, pooling, first, *others)

"""Sends an operator's call to the kernels, to the decomposition, or to each shard of a DTensor."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from torch_pool._base.torch_private import is_plain, is_tracked, let_stored_graphs_open
from torch_pool._geometry.pooling import Pooling
from torch_pool._pooling import decomposed, legacy, registration
from torch_pool._pooling.distributed import is_distributed, on_shards
from torch_pool._pooling.functions import FUNCTIONS, Pool
from torch_pool._reductions.reduction import REDUCTIONS
from torch_pool._runtime import loader
from torch_pool._runtime.devices import has_kernels
from torch_pool._runtime.operators import dispatch, run, runner

if loader.DEVICES:
    registration.register()
    legacy.register()
    let_stored_graphs_open()


def route(name: str, pooling: Pooling, first: Tensor, *others: Tensor | None) -> Any:
    """The arguments have been checked."""
    if is_distributed(first):
        # Partial sums stay partial, but for int64, whose means are rounded.
        is_linear = REDUCTIONS[pooling.reduction].is_linear and first.is_floating_point()
        on_one = functools.partial(route, name, pooling)
        return on_shards(on_one, [first, *others], pooling.windows, is_linear)
    if not has_kernels(first):
        return decomposed.OPERATORS[name](pooling, first, *others)
    if not is_plain(first) or first.is_meta:
        return dispatch(name, pooling, first, *others)
    if is_tracked(first) and name in FUNCTIONS:
        return FUNCTIONS[name].apply(first, (run, name, pooling, others))
    return run(name, pooling, first, *others)


class Prepared(NamedTuple):
    """An operator's call that lacks only its tensors."""

    name: str
    pooling: Pooling
    # From a public function's leading tensors and mask to the operator's, if those differ.
    arrange: Callable[..., tuple[Tensor | None, ...]] | None = None

    def run(self, *tensors: Any) -> Any:
        return route(
            self.name, self.pooling, *(self.arrange(*tensors) if self.arrange else tensors)
        )

    def for_plain_tensors_like(self, first: Tensor) -> Callable[..., Any]:
        """`run`, without the questions whose answers are known for those."""
        is_simple = FUNCTIONS.get(self.name) is Pool and self.arrange is None
        if not is_simple or first.is_meta or not has_kernels(first):
            return self.run
        rest = (run, self.name, self.pooling, (None,))
        return runner(self.name, self.pooling, lambda input: Pool.apply(input, rest))


class Together(NamedTuple):
    """Calls on the same tensors, whose results make a tuple."""

    calls: tuple[Any, ...]

    def run(self, *tensors: Any) -> Any:
        return tuple([call.run(*tensors) for call in self.calls])

    def for_plain_tensors_like(self, first: Tensor) -> Callable[..., Any]:
        runs = [call.for_plain_tensors_like(first) for call in self.calls]
        return lambda *tensors: tuple([run(*tensors) for run in runs])

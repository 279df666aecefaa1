"""Sends an operator's call to the kernels, to the decomposition, or to each shard of a DTensor."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from torch_pool._base.torch_private import is_plain, is_tracked, let_stored_graphs_open
from torch_pool._geometry.pooling import Pooling
from torch_pool._pooling import decomposed, legacy, registration
from torch_pool._pooling.distributed import is_distributed, on_shards
from torch_pool._pooling.functions import POOLS, function_for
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
    second = others[1] if name in POOLS and len(others) > 1 else None
    if not is_plain(first) or first.is_meta or not (second is None or is_plain(second)):
        return dispatch(name, pooling, first, *others)
    function, inputs, rest = function_for(name, pooling.reduction, (first, *others))
    if function and any(input is not None and is_tracked(input) for input in inputs):
        return function.apply(*inputs, (run, name, pooling, rest))
    return run(name, pooling, first if function else first.detach(), *others)


class Prepared(NamedTuple):
    """An operator's call that lacks only its tensors."""

    name: str
    pooling: Pooling
    # From a public function's leading tensors and mask to the operator's, and from its result to
    # the function's, if those differ.
    arrange: Callable[..., tuple[Tensor | None, ...]] | None = None
    finish: Callable[[Any], Any] | None = None

    def run(self, *tensors: Any) -> Any:
        tensors = self.arrange(*tensors) if self.arrange else tensors
        result = route(self.name, self.pooling, *tensors)
        return self.finish(result) if self.finish else result

    def for_plain_tensors_like(self, first: Tensor) -> Callable[..., Any]:
        """`run`, without the questions whose answers are known for those."""
        name, pooling, finish = self.name, self.pooling, self.finish
        if name not in POOLS or self.arrange or first.is_meta or not has_kernels(first):
            return self.run
        function, inputs, others = function_for(name, pooling.reduction, (None, None))
        if function is None:
            return self.run
        rest = (*inputs[1:], (run, name, pooling, others))
        quick = runner(name, pooling, lambda input: function.apply(input, *rest))
        return (lambda *tensors: finish(quick(*tensors))) if finish else quick

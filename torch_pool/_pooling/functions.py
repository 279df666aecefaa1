"""The two autograd Functions, which serve every reduction.

Each takes the one tensor that it is differentiable in, a way to run operators, an operator's name,
the Pooling, and a tuple of that operator's other tensors.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.autograd import Function

from torch_pool._base.torch_private import forward_mode
from torch_pool._decompose.indexing import add_at
from torch_pool._geometry.pooling import Pooling
from torch_pool._reductions.reduction import REDUCTIONS
from torch_pool._runtime.operators import call

_Run = Callable[..., Any]
_Others = tuple[Tensor | None, ...]
_NO_GRADIENTS = (None,) * 4


def _save(ctx: Any, pooling: Pooling, *tensors: Tensor | None) -> None:
    ctx.pooling = pooling
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


class Pool(Function):
    """The operators that pool. The reduction says what to save, and has the derivatives."""

    @staticmethod
    def forward(
        ctx: Any, input: Tensor, run: _Run, name: str, pooling: Pooling, others: _Others
    ) -> Any:
        (mask,), needs = others, REDUCTIONS[pooling.reduction].needs(pooling)
        if needs.kept:
            values, kept = result = run("pool_and_keep", pooling, input, mask)
            if name == "pool":
                result = values
            elif name == "pool_with_indices":
                result = values, run("offsets_to_indices", pooling, kept)
        else:
            result, kept = run(name, pooling, input, mask), None
        ctx.has_two_results = name != "pool"
        if ctx.has_two_results:
            ctx.mark_non_differentiable(result[1])
        _save(ctx, pooling, input if needs.input else None, mask if needs.mask else None, kept)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None, *_: Any) -> Any:
        if gradient is not None:
            reduction = REDUCTIONS[ctx.pooling.reduction]
            gradient = reduction.backward(ctx.pooling, gradient, *ctx.saved_tensors)
        return gradient, *_NO_GRADIENTS

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: Any) -> Any:
        with forward_mode(True):  # for the outer levels of a transform
            reduction = REDUCTIONS[ctx.pooling.reduction]
            tangent = reduction.jvp(ctx.pooling, tangent, *ctx.saved_tensors)
        return (tangent, None) if ctx.has_two_results else tangent


TRANSPOSES = {
    "pool_backward": "pool_jvp",
    "pool_jvp": "pool_backward",
    # As in torch, a duplicate index that was overwritten still gets the gradient.
    "unpool": "unpool_backward",
}


class Linear(Function):
    """The operators that are linear, so that their derivatives are themselves and TRANSPOSES."""

    @staticmethod
    def forward(
        ctx: Any, first: Tensor, run: _Run, name: str, pooling: Pooling, others: _Others
    ) -> Any:
        ctx.operator = name
        _save(ctx, pooling, *others)
        return run(name, pooling, first, *others)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> Any:
        pooling, others = ctx.pooling, ctx.saved_tensors
        if gradient is not None and ctx.operator == "unpool_backward":
            gradient = add_at(gradient, others[0], pooling.windows)  # duplicates add up
        elif gradient is not None:
            gradient = call(TRANSPOSES[ctx.operator], pooling, gradient, *others)
        return gradient, *_NO_GRADIENTS

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: Any) -> Any:
        with forward_mode(True):
            return call(ctx.operator, ctx.pooling, tangent, *ctx.saved_tensors)


FUNCTIONS: dict[str, type[Function]] = {
    **dict.fromkeys(("pool", "pool_and_keep", "pool_with_indices"), Pool),
    **dict.fromkeys((*TRANSPOSES, "unpool_backward"), Linear),
}

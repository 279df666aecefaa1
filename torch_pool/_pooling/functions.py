"""The autograd Functions, and the choice among them.

Each takes the tensors that it is differentiable in, and the rest of the call as one tuple, since
torch inspects every argument.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

from torch import Tensor
from torch.autograd import Function, forward_ad

from torch_pool._base.torch_private import forward_mode
from torch_pool._decompose.indexing import add_at
from torch_pool._geometry.pooling import Pooling
from torch_pool._reductions.reduction import REDUCTIONS
from torch_pool._reductions.statistic import Statistic
from torch_pool._runtime import operators
from torch_pool._runtime.operators import call

# A way to run operators, an operator's name, its options, and its other tensors.
_Rest: TypeAlias = tuple[Callable[..., Any], str, Pooling, tuple[Tensor | None, ...]]


def _primals(ctx: Any) -> list[Any]:
    """The saved tensors without the tangents that a jvp is being asked about."""
    return [
        each
        if each is None or each.is_inference()
        else forward_ad.unpack_dual(each, level=0).primal
        for each in ctx.saved_tensors
    ]


class Pool(Function):
    """The operators that pool. The reduction says what to save, and has the derivatives."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, rest: _Rest) -> Any:
        run, name, pooling, others = rest
        (mask,), reduction = others, REDUCTIONS[pooling.reduction]
        needs = reduction.needs(pooling)
        if needs.kept:
            values, kept = result = run("pool_and_keep", pooling, input, mask)
            if name == "pool":
                result = values
            elif name == "pool_with_indices":
                result = values, run("offsets_to_indices", pooling, kept)
        else:
            result, kept = run(name, pooling, input, mask), None
        if name != "pool":
            ctx.mark_non_differentiable(result[1])
        saved = (input if needs.input else None, mask if needs.mask else None, kept)
        ctx.call = name, pooling
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*saved)
        if run is not operators.run:  # which serves only plain tensors
            ctx.save_for_forward(*saved)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None, *_: Any) -> Any:
        if gradient is None:
            return None, None
        pooling = ctx.call[1]
        return REDUCTIONS[pooling.reduction].backward(pooling, gradient, *ctx.saved_tensors), None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: Any) -> Any:
        name, pooling = ctx.call
        with forward_mode(True):  # for the outer levels of a transform
            tangent = REDUCTIONS[pooling.reduction].jvp(pooling, tangent, *_primals(ctx))
        return tangent if name == "pool" else (tangent, None)


TRANSPOSES = {
    "pool_backward": "pool_jvp",
    "pool_jvp": "pool_backward",
    # As in torch, a duplicate index that was overwritten still gets the gradient.
    "unpool": "unpool_backward",
}


class Linear(Function):
    """The operators that are linear, so that their derivatives are themselves and TRANSPOSES."""

    @staticmethod
    def forward(ctx: Any, first: Tensor, rest: _Rest) -> Any:
        run, name, pooling, others = rest
        ctx.call = name, pooling
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*others)
        ctx.save_for_forward(*others)
        return run(name, pooling, first, *others)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> Any:
        (name, pooling), others = ctx.call, ctx.saved_tensors
        if gradient is not None and name == "unpool_backward":
            gradient = add_at(gradient, others[0], pooling.windows)  # duplicates add up
        elif gradient is not None:
            gradient = call(TRANSPOSES[name], pooling, gradient, *others)
        return gradient, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: Any) -> Any:
        name, pooling = ctx.call
        with forward_mode(True):
            return call(name, pooling, tangent, *ctx.saved_tensors)


def _statistic_of(pooling: Pooling) -> Statistic:
    return cast(Statistic, REDUCTIONS[pooling.reduction])


class PoolStatistic(Function):
    """The operators that pool, for a statistic, which may have two inputs or several results."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, other: Tensor | None, rest: _Rest) -> Any:
        run, name, ctx.pooling, (mask,) = rest
        ctx.keeps = name.endswith("_and_keep")
        keeper = name if ctx.keeps else f"{name}_and_keep"
        *results, kept = run(keeper, ctx.pooling, input, mask, other)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(input, mask, kept, other)
        if run is not operators.run:  # which serves only plain tensors
            ctx.save_for_forward(input, mask, kept, other)
        if ctx.keeps:
            ctx.mark_non_differentiable(kept)
            return *results, kept
        return results[0] if name == "pool" else tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        pooling, saved = ctx.pooling, ctx.saved_tensors
        statistic, of_input, of_other = _statistic_of(pooling), None, None
        if ctx.needs_input_grad[0]:
            of_input = statistic.gradient(pooling, gradients, *saved)
        if ctx.needs_input_grad[1]:
            of_other = statistic.gradient(pooling.for_other, gradients, *saved)
        return of_input, of_other, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        with forward_mode(True):
            results = _statistic_of(ctx.pooling).jvps(ctx.pooling, tangents, *_primals(ctx))
        if ctx.keeps:
            return *results, None
        return results[0] if len(results) == 1 else tuple(results)


class CurvedBackward(Function):
    """`pool_backward` of a statistic, whose slopes change with its inputs."""

    @staticmethod
    def forward(
        ctx: Any, grad_output: Tensor, input: Tensor, other: Tensor | None, rest: _Rest
    ) -> Any:
        run, name, ctx.pooling, others = rest
        saved = (grad_output, input, *others, other)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)
        return run(name, ctx.pooling, *saved)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> Any:
        pooling, (grad_output, *saved) = ctx.pooling, ctx.saved_tensors
        if gradient is None:
            return None, None, None, None
        statistic = _statistic_of(pooling)
        tangents = (None, gradient) if pooling.which else (gradient, None)
        wanted = ctx.needs_input_grad
        of_output = statistic.jvps(pooling, tangents, *saved)[0] if wanted[0] else None
        of_inputs = [  # second derivatives are symmetric
            statistic.curvature(pooling, i, grad_output, tangents, *saved)
            if wanted[1 + i]
            else None
            for i in (0, 1)
        ]
        return of_output, *of_inputs, None

    @staticmethod
    def jvp(ctx: Any, of_output: Tensor | None, *tangents: Any) -> Any:
        pooling, terms = ctx.pooling, []
        statistic = _statistic_of(pooling)
        with forward_mode(True):
            grad_output, *saved = _primals(ctx)
            if of_output is not None:
                terms.append(statistic.backward(pooling, of_output, *saved))
            if any(tangent is not None for tangent in tangents):
                own = statistic.curvature(pooling, pooling.which, grad_output, tangents, *saved)
                terms.append(own)
            return sum(terms[1:], terms[0])


POOLS = ("pool", "pool_and_keep", "pool_with_indices", *operators.WITH_LISTS)
LINEAR = (*TRANSPOSES, "unpool_backward")


def function_for(
    name: str, reduction: str, tensors: Sequence[Any]
) -> tuple[type[Function] | None, tuple[Any, ...], tuple[Any, ...]]:
    """An operator's Function if it has one, the tensors that it differentiates, and the others."""
    own = REDUCTIONS.get(reduction)  # the kernel says if there is none
    if isinstance(own, Statistic) and name in POOLS:
        input, mask, other = (*tensors, None)[:3]
        return PoolStatistic, (input, other), (mask,)
    if isinstance(own, Statistic) and name == "pool_backward":
        grad_output, input, mask, kept, other = (*tensors, None)[:5]
        return CurvedBackward, (grad_output, input, other), (mask, kept)
    if own and own.has_gradient and (name in POOLS or name in LINEAR):
        return Pool if name in POOLS else Linear, (tensors[0],), tuple(tensors[1:])
    return None, (), tuple(tensors)

"""The autograd Functions, which serve every reduction.

Each takes the tensors that it is differentiable in, and the rest of the call as one tuple, since
torch inspects every argument.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from torch import Tensor
from torch.autograd import Function, forward_ad

from torch_pool._base.torch_private import forward_mode
from torch_pool._decompose.indexing import add_at
from torch_pool._geometry.pooling import Pooling
from torch_pool._reductions.reduction import REDUCTIONS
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
            values, kept = result = reduction.pool_and_keep(run, pooling, input, mask)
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


class CurvedBackward(Function):
    """`pool_backward` of a reduction whose slopes change with its input."""

    @staticmethod
    def forward(ctx: Any, grad_output: Tensor, input: Tensor, rest: _Rest) -> Any:
        run, name, ctx.pooling, others = rest
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(grad_output, input, *others)
        ctx.save_for_forward(grad_output, input, *others)
        return run(name, ctx.pooling, grad_output, input, *others)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> Any:
        reduction, (grad_output, *saved) = REDUCTIONS[ctx.pooling.reduction], ctx.saved_tensors
        of_output = of_input = None
        if gradient is not None and ctx.needs_input_grad[0]:
            of_output = reduction.jvp(ctx.pooling, gradient, *saved)
        if gradient is not None and ctx.needs_input_grad[1]:  # second derivatives are symmetric
            of_input = reduction.curvature(ctx.pooling, grad_output, gradient, *saved)
        return of_output, of_input, None

    @staticmethod
    def jvp(ctx: Any, of_output: Tensor | None, of_input: Tensor | None, _: None) -> Any:
        reduction, terms = REDUCTIONS[ctx.pooling.reduction], []
        with forward_mode(True):
            grad_output, *saved = _primals(ctx)
            if of_output is not None:
                terms.append(reduction.backward(ctx.pooling, of_output, *saved))
            if of_input is not None:
                terms.append(reduction.curvature(ctx.pooling, grad_output, of_input, *saved))
            return sum(terms[1:], terms[0])


FUNCTIONS: dict[str, type[Function]] = {
    **dict.fromkeys(("pool", "pool_and_keep", "pool_with_indices"), Pool),
    **dict.fromkeys((*TRANSPOSES, "unpool_backward"), Linear),
}

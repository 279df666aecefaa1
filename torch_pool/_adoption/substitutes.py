"""Which of our operators answers a call of one of torch's, and when none should."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_pool._adoption.losses import is_lost
from torch_pool._base.dtypes import HALVES
from torch_pool._frontend import accepted, drop_in
from torch_pool._geometry.pooling import Pooling
from torch_pool._geometry.windows import output_shape_of
from torch_pool._runtime.operators import run


class Operator(NamedTuple):
    """One of torch's. A backward one takes the gradient, the input, the options and any indices."""

    name: str
    rank: int
    averages: bool
    is_adaptive: bool
    has_indices: bool
    is_backward: bool


def _operator(name: str, rank: int) -> Operator:
    averages, is_adaptive = "avg" in name, "adaptive" in name
    has_indices = "indices" in name or (is_adaptive and not averages)
    return Operator(name, rank, averages, is_adaptive, has_indices, name.endswith("backward"))


# All of torch's pooling comes down to these, but for a global average, which is a `mean`.
KERNELS = [
    _operator(family.format(rank) + direction, rank)
    for family in (
        *("max_pool{}d_with_indices", "adaptive_max_pool{}d"),
        *("avg_pool{}d", "_adaptive_avg_pool{}d"),
    )
    for rank in (2, 3)
    for direction in ("", "_backward")
]
# These would go on to compute indices that nobody needs.
COMPOSITES = [_operator(f"max_pool{rank}d", rank) for rank in (1, 2, 3)]

# It takes the call's tensors, but for a backward one's input.
Substitute = Callable[..., Any]
REFUSED = "torch_pool has no kernel that answers it as torch does"
SLOWER = "its kernel is as fast for this input"
UNPROVEN = "on a GPU, ours is not known to be faster for this input"


def _with_defaults(options: tuple[Any, ...], *defaults: Any) -> tuple[Any, ...]:
    """The dispatcher drops those at the end."""
    return (*options, *defaults[len(options) :])


def _resolve(operator: Operator, input: Tensor, options: tuple[Any, ...]) -> Pooling | None:
    """None unless torch accepts the call."""
    rank, averages = operator.rank, operator.averages
    if operator.is_adaptive:
        sizes = accepted.adaptive_sizes(input, rank, options[0], averages)
        if not sizes or input.dim() - rank not in (1, 2):
            return None
        # These operators never take a global average for a mean, so all lay out as a maximum does.
        windows = drop_in.resolve_adaptive(input, rank, sizes, "max").windows
        return Pooling("mean" if averages else "max", windows, count_include_pad=False)
    if not averages:
        window = _with_defaults(options, None, None, 0, 1, False)
        if not accepted.sliding_axes(input, rank, window, False):
            return None
        return drop_in.resolve_max(input, rank, window, rank == 1 and input.is_cpu)
    *sizes, ceil_mode, counts_padding, divisor = _with_defaults(
        options, None, None, 0, False, True, None
    )
    window = (*sizes, 1, ceil_mode)
    if divisor == 0 or not accepted.sliding_axes(input, rank, window, True):
        return None
    return drop_in.resolve_average(input, rank, window, counts_padding, divisor)


def _backward(pooling: Pooling, input: Tensor) -> Substitute:
    form = (torch.Size(output_shape_of(input.shape, pooling.windows)), input.dtype, input.device)
    name = "pool_backward"
    if pooling.reduction == "max":  # torch has kept the indices
        name, pooling = "unpool", Pooling("sum", pooling.windows)

    def backward(gradient: Tensor, *indices: Tensor) -> Tensor:
        if (gradient.shape, gradient.dtype, gradient.device) != form:
            raise RuntimeError("the gradient does not fit the input")
        return run(name, pooling, gradient, *indices)

    return backward


def substitute_for(operator: Operator, input: Tensor, options: tuple[Any, ...]) -> Substitute | str:
    """Or why the call stays with torch. An adaptive backward's option is the output size."""
    pooling = _resolve(operator, input, options) if input.numel() > 0 else None
    if pooling is None:
        return REFUSED
    adds_as_torch_does = input.is_cpu and input.dtype not in HALVES
    if operator.is_backward and not (
        input.is_floating_point() and (operator.averages or adds_as_torch_does)
    ):
        return REFUSED
    kind = (operator.averages, operator.has_indices, operator.is_backward)
    if is_lost(input, pooling.windows, *kind):
        return SLOWER if input.is_cpu else UNPROVEN
    if operator.is_backward:
        return _backward(pooling, input)
    return functools.partial(run, "pool_with_indices" if operator.has_indices else "pool", pooling)

"""Which of our operators answers a call of one of torch's, and when none should."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_pool._adoption.losses import is_lost
from torch_pool._backends import stages
from torch_pool._backends.native.dispatch import pack, packed_overload
from torch_pool._base.dtypes import HALVES
from torch_pool._frontend import accepted, drop_in
from torch_pool._geometry.options import BY_ELEMENTS, divisor_of
from torch_pool._geometry.windows import Windows, output_shape_of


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


def _with_defaults(options: tuple[Any, ...], *defaults: Any) -> tuple[Any, ...]:
    """The dispatcher drops those at the end."""
    return (*options, *defaults[len(options) :])


def _parse(
    operator: Operator, input: Tensor, options: tuple[Any, ...]
) -> tuple[Windows, tuple[int, ...]] | None:
    """The windows and our operator's further arguments, if torch accepts the call."""
    rank, averages, form = operator.rank, operator.averages, (input.shape, input.stride())
    if operator.is_adaptive:
        sizes = accepted.adaptive_sizes(input, rank, options[0], averages)
        if not sizes or input.dim() - rank not in (1, 2):
            return None
        windows = drop_in.adaptive_windows(*form, rank, sizes, False)
        return windows, BY_ELEMENTS if averages else (False,)
    if not averages:
        window = _with_defaults(options, None, None, 0, 1, False)
        if not accepted.sliding_axes(input, rank, window, False):
            return None
        windows = drop_in.max_windows(*form, rank, *window)
        return windows.with_order(()) if rank == 1 and input.is_cpu else windows, (False,)
    *sizes, ceil_mode, counts_padding, divisor = _with_defaults(
        options, None, None, 0, False, True, None
    )
    window = (*sizes, 1, ceil_mode)
    if divisor == 0 or not accepted.sliding_axes(input, rank, window, True):
        return None
    return drop_in.avg_windows(*form, rank, *window), divisor_of(counts_padding, divisor)


def _forward(operator: Operator, input: Tensor, windows: Windows, packed: str) -> Substitute:
    if not operator.has_indices:
        pool = packed_overload("sum" if operator.averages else "extreme")
        return lambda input: pool(input, packed)
    if stages(input):
        with_indices = packed_overload("extreme_indices")
        return lambda input: with_indices(input, None, packed)
    with_offsets, to_indices = packed_overload("extreme_offsets"), packed_overload("indices")

    def in_two_steps(input: Tensor) -> tuple[Tensor, Tensor]:
        values, offsets = with_offsets(input, packed)
        return values, to_indices(offsets, pack(windows.flat, windows.order))

    return in_two_steps


def _backward(operator: Operator, input: Tensor, windows: Windows, packed: str) -> Substitute:
    transposed = packed_overload("sum_backward" if operator.averages else "add_at")
    packed = packed if operator.averages else pack(windows.flat, windows.order)
    form = (torch.Size(output_shape_of(input.shape, windows)), input.dtype, input.device)

    def run(gradient: Tensor, *indices: Tensor) -> Tensor:
        if (gradient.shape, gradient.dtype, gradient.device) != form:
            raise RuntimeError("the gradient does not fit the input")
        return transposed(gradient, *indices, packed)

    return run


def substitute_for(operator: Operator, input: Tensor, options: tuple[Any, ...]) -> Substitute | str:
    """Or why the call stays with torch. An adaptive backward's option is the output size."""
    parsed = _parse(operator, input, options) if input.numel() > 0 else None
    if parsed is None:
        return REFUSED
    can_scatter = stages(input) and input.dtype not in HALVES
    if operator.is_backward and not (
        input.is_floating_point() and (operator.averages or can_scatter)
    ):
        return REFUSED
    windows, further = parsed
    kind = (operator.averages, operator.has_indices, operator.is_backward)
    if input.is_cpu and is_lost(input, windows, *kind):
        return SLOWER
    packed = pack(windows.flat, windows.order, *further)
    return (_backward if operator.is_backward else _forward)(operator, input, windows, packed)

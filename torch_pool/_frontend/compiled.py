"""Which drop-in calls torch.compile leaves to Inductor: those where it is right, and the faster.

Its lowerings of these are not right, and are never reached (numbers are pytorch/pytorch issues):

- Winners. It mixes up the dimensions of a permuted input (197434), takes the first NaN for the
  last, and lets padding beat -inf, which sends the gradient out of bounds. `unrolled` stands in.
- The gradient of an average whose last window overhangs the padding (198119).
- Uneven adaptive windows (179931), and fractional ones (172071, 197434).
- Long sums, which it adds term by term, and sums of int64, which wrap.
"""

import math
from typing import Any

from torch import Tensor

from torch_pool._base.symbolic import is_constant, statically_known
from torch_pool._base.torch_private import is_tracked, may_be_differentiated, may_be_transformed
from torch_pool._decompose.precision import MAX_SUMMED
from torch_pool._decompose.stock import is_misread_on_cuda
from torch_pool._frontend import accepted
from torch_pool._geometry.pooling import Pooling
from torch_pool._geometry.windows import Axis, taps_in

_MAX_UNROLLED = 25  # taps


def inductor_wins(input: Tensor, axes: list[Axis]) -> bool:
    """Inductor fuses pooling with its neighbours, but reads an input once for each window over it.

    The crossovers were measured on Zen 3, with the pooling between two convolutions.
    """
    overlap = taps_in(axes) / math.prod([axis.stride for axis in axes])
    if is_tracked(input):
        return overlap < 5
    # Around 2-D convolutions it works in channels-last, and would transpose for our operator.
    if len(axes) == 2 and input.dim() == 4 and not statically_known(input.shape[1] == 1):
        return overlap < 100
    return taps_in(axes) <= _MAX_UNROLLED or overlap <= 1


def _leaves_values(input: Tensor, axes: list[Axis], return_indices: bool) -> bool:
    needs_winners = return_indices or may_be_differentiated(input)
    return len(axes) > 0 and not needs_winners and inductor_wins(input, axes)


def leaves_max(input: Tensor, rank: int, window: tuple[Any, ...], return_indices: bool) -> bool:
    """`window` is kernel_size, stride, padding, dilation and ceil_mode."""
    axes = accepted.sliding_axes(input, rank, window, False)
    if accepted.may_hold_no_element(axes, window[-1]):
        return False
    if rank == 1 and not all(is_constant(size) for size in input.shape):
        return False  # torch's function would fix them
    return _leaves_values(input, axes, return_indices)


def unrolls(input: Tensor, pooling: Pooling) -> bool:
    """Whether a maximum with its winners should be written out for Inductor, tap by tap."""
    axes = list(pooling.windows.axes)
    if pooling.padding_mode != "ignore" or pooling.ties != "first":
        return False
    if len(axes) > 2 or not input.is_floating_point() or may_be_transformed():
        return False  # in 3-D, Inductor has no backward of its own
    for axis in axes:
        if not all(is_constant(n) for n in axis[3:]) or axis.adaptive() or axis.dilation > 1:
            return False
        if axis.before != axis.after or axis.before > axis.kernel // 2:
            return False
        if statically_known(axis.input_size + 2 * axis.before < axis.kernel):
            return False
    if statically_known(input.numel() == 0) or taps_in(axes) > _MAX_UNROLLED:
        return False
    return inductor_wins(input, axes)


def _leaves_sums(input: Tensor, axes: list[Axis]) -> bool:
    is_short = len(axes) > 0 and taps_in(axes) <= MAX_SUMMED
    return is_short and input.is_floating_point() and inductor_wins(input, axes)


def leaves_average(
    input: Tensor, rank: int, window: tuple[Any, ...], counts_padding: bool, divisor: Any
) -> bool:
    """`divisor` is `divisor_override`."""
    axes = accepted.sliding_axes(input, rank, window, True)
    if not _leaves_sums(input, axes):
        return False
    if divisor is not None and (rank == 1 or accepted.constants([divisor], 1, 1) is None):
        return False
    if not may_be_differentiated(input):
        return True
    if window[-1] and counts_padding and divisor is None:
        return False
    return not (any(axis.before for axis in axes) and is_misread_on_cuda(input))


def leaves_adaptive(
    input: Tensor, rank: int, output_size: Any, averages: bool, return_indices: bool
) -> bool:
    sizes = accepted.adaptive_sizes(input, rank, output_size, averages)
    if not sizes or input.dim() == rank:  # torch.nn.functional wants a further dimension
        return False
    axes = accepted.even_axes(input, sizes)
    if not averages:
        return _leaves_values(input, axes, return_indices)
    # A GPU sums a mean as a tree.
    is_mean = all(statically_known(size == 1) for size in sizes)
    return (is_mean and not input.is_cpu) or _leaves_sums(input, axes)

"""Which calls torch's own functions accept and can answer.

A refusal here is always safe, since our operators then take the call. Symbolic sizes count as
fitting, as they do when torch traces its own functions.
"""

from typing import Any

import torch
from torch import Tensor

from torch_pool._base.dtypes import DTYPES, FLOATS, HALVES, UNSIGNED
from torch_pool._base.symbolic import is_constant, statically_known
from torch_pool._decompose.stock import LONGEST
from torch_pool._geometry.memory_order import looks_channels_last
from torch_pool._geometry.windows import Axis


def constants(value: Any, rank: int, least: int) -> list[int] | None:
    """One constant for each dimension, if torch's parser reads `value` so."""
    entries = list(value) if isinstance(value, (tuple, list)) else [value]
    for entry in entries:
        if isinstance(entry, bool) or not isinstance(entry, int) or not is_constant(entry):
            return None
        if not least <= entry <= LONGEST:
            return None
    return entries * (rank // len(entries)) if len(entries) in (1, rank) else None


def _accepts_shape(input: Tensor, rank: int, is_mean: bool = False) -> bool:
    if input.dim() not in (rank + 1, rank + 2) and not (is_mean and input.dim() >= rank):
        return False
    if any(statically_known(size == 0) for size in input.shape[-rank - 1 :]):
        return False
    # torch takes such an unbatched volume for a batch of channels-last images.
    return not (rank == 3 and input.dim() == 4 and looks_channels_last(input.shape, input.stride()))


def _accepts_integers(input: Tensor, rank: int, averages: bool) -> bool:
    if not input.is_cpu or input.dtype not in DTYPES or input.dtype in (torch.bool, *UNSIGNED):
        return False
    if averages:
        return input.dtype == torch.int64
    # From channels-last, torch keeps its indices in the input's own type, and they may not fit.
    # With one channel, an input can be both that and contiguous.
    is_both = input.dim() == rank + 2 and looks_channels_last(input.shape, input.stride())
    return rank > 1 and (input.dtype == torch.int64 or (input.is_contiguous() and not is_both))


def sliding_axes(input: Tensor, rank: int, window: tuple[Any, ...], averages: bool) -> list[Axis]:
    """The axes, without their output sizes, if torch accepts the call; otherwise none.

    `window` is kernel_size, stride, padding, dilation and ceil_mode.
    """
    kernel_size, stride, padding, dilation, ceil_mode = window
    if not isinstance(ceil_mode, bool) or not _accepts_shape(input, rank):
        return []
    if input.dtype not in FLOATS and not _accepts_integers(input, rank, averages):
        return []
    if stride is None or (isinstance(stride, (tuple, list)) and len(stride) == 0):
        stride = kernel_size
    kernels, strides = constants(kernel_size, rank, 1), constants(stride, rank, 1)
    paddings, dilations = constants(padding, rank, 0), constants(dilation, rank, 1)
    if kernels is None or strides is None or paddings is None or dilations is None:
        return []
    axes = []
    for d in range(-rank, 0):
        size, kernel, pad = input.shape[d], kernels[d], paddings[d]
        axis = Axis(d, size, 0, kernel, strides[d], dilations[d], pad, pad)
        room = size + 2 * pad + (axis.stride - 1 if ceil_mode else 0)
        if pad > kernel // 2 or axis.span() > LONGEST or statically_known(room < axis.span()):
            return []
        if averages and (axis.dilation > 1 or (rank == 3 and statically_known(size < kernel))):
            return []
        axes.append(axis)
    lacks_kernel = averages and rank == 3 and input.dtype in HALVES and input.is_cpu
    return [] if lacks_kernel else axes


def adaptive_sizes(input: Tensor, rank: int, output_size: Any, averages: bool) -> list[int]:
    """The output sizes if torch accepts the call; otherwise none."""
    is_list = isinstance(output_size, (tuple, list))
    entries = list(output_size) if is_list else [output_size] * rank
    given = [1 if entry is None and is_list and rank > 1 else entry for entry in entries]
    if input.dtype not in FLOATS or len(given) != rank or constants(given, rank, 1) is None:
        return []
    is_mean = averages and rank > 1 and all(entry == 1 for entry in entries)
    if not _accepts_shape(input, rank, is_mean):
        return []
    return [input.shape[d] if entries[d] is None else given[d] for d in range(-rank, 0)]


def may_hold_no_element(axes: list[Axis], ceil_mode: bool) -> bool:
    """torch answers such a window with an index out of range."""
    return any(
        axis.dilation > 1
        and axis.before > 0
        and (ceil_mode or axis.kernel == 2)
        and axis.input_size < axis.dilation
        for axis in axes
    )


def even_axes(input: Tensor, sizes: list[int]) -> list[Axis]:
    """Adaptive windows as ordinary ones, if they divide constant sizes evenly; otherwise none."""
    pooled = input.shape[-len(sizes) :]
    if not all(is_constant(n) and n % size == 0 for n, size in zip(pooled, sizes, strict=True)):
        return []
    kernels = [n // size for n, size in zip(pooled, sizes, strict=True)]
    return [Axis(d, pooled[d], sizes[d], kernels[d], kernels[d]) for d in range(-len(sizes), 0)]

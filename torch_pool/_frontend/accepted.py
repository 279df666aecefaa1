"""Which calls torch's own functions accept, and which of those a graph should leave to them.

A refusal here is always safe: under `enable` torch then judges the call itself, and in a graph our
operators take it. Symbolic sizes count as fitting, as they do when torch traces its own functions.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from torch_pool._backends.portable.precision import MAX_SUMMED
from torch_pool._backends.portable.stock import (
    LONGEST,
    exports_onnx,
    is_misread_on_cuda,
    onnx_miscounts,
)
from torch_pool._base.dtypes import DTYPES, FLOATS, HALVES
from torch_pool._base.symbolic import ceil_div, is_constant, statically_known
from torch_pool._base.torch_private import is_exporting
from torch_pool._geometry.memory_order import looks_channels_last
from torch_pool._geometry.windows import Axis

# ONNX Runtime's ReduceMean adds up in a few lanes. Up to this length it is within 1e-4.
_MAX_ONNX_MEAN = 2**16
_EXPORTS_ADAPTIVE_MAX_TO_ONNX = torch.__version__ >= "2.13"


def _ints(value: Any, rank: int, least: int) -> list[int] | None:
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
    if not input.is_cpu or input.dtype not in DTYPES or input.dtype == torch.bool:
        return False
    if averages:
        return input.dtype == torch.int64
    # From channels-last, torch keeps its indices in the input's own type, and they may not fit.
    return rank > 1 and (input.dtype == torch.int64 or input.is_contiguous())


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
    kernels, strides = _ints(kernel_size, rank, 1), _ints(stride, rank, 1)
    paddings, dilations = _ints(padding, rank, 0), _ints(dilation, rank, 1)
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
    if input.dtype not in FLOATS or len(given) != rank or _ints(given, rank, 1) is None:
        return []
    is_mean = averages and rank > 1 and all(entry == 1 for entry in entries)
    if not _accepts_shape(input, rank, is_mean):
        return []
    return [input.shape[d] if entries[d] is None else given[d] for d in range(-rank, 0)]


def _may_hold_no_element(axis: Axis, ceil_mode: bool) -> bool:
    """torch answers such a window with an index out of range."""
    straddles = axis.dilation > 1 and axis.before > 0 and (ceil_mode or axis.kernel == 2)
    return straddles and axis.input_size < axis.dilation


def _is_tracked(input: Tensor) -> bool:
    return input.requires_grad and torch.is_grad_enabled()


def _inductor_wins(input: Tensor, axes: list[Axis]) -> bool:
    """Inductor fuses pooling with its neighbours, but reads an input once for each window over it.

    The crossovers were measured on Zen 3, with the pooling between two convolutions.
    """
    taps = math.prod([axis.kernel for axis in axes])
    overlap = taps / math.prod([axis.stride for axis in axes])
    if _is_tracked(input):
        return overlap < 5
    # Around 2-D convolutions it works in channels-last, and would transpose for our operator.
    if len(axes) == 2 and input.dim() == 4 and not statically_known(input.shape[1] == 1):
        return overlap < 100
    return taps <= 25 or overlap <= 1  # it unrolls no larger window


def _leaves_sliding(input: Tensor, axes: list[Axis], ceil_mode: bool) -> bool:
    if not axes or any(_may_hold_no_element(axis, ceil_mode) for axis in axes):
        return False
    if not is_exporting():
        return _inductor_wins(input, axes)
    return not (ceil_mode and exports_onnx() and any(onnx_miscounts(axis) for axis in axes))


def leaves_max(input: Tensor, rank: int, window: tuple[Any, ...], return_indices: bool) -> bool:
    """While compiling or exporting: whether the graph should hold torch's own maximum."""
    if not _leaves_sliding(input, sliding_axes(input, rank, window, False), window[-1]):
        return False
    if exports_onnx() and not input.is_floating_point() and input.dtype.itemsize > 1:
        return False  # ONNX's MaxPool has no such type
    fixes_sizes = rank == 1 and not return_indices and not _is_tracked(input)
    return not fixes_sizes or all(is_constant(size) for size in input.shape)


def leaves_average(input: Tensor, rank: int, window: tuple[Any, ...], divisor: Any) -> bool:
    """The same for an average. `divisor` is `divisor_override`."""
    axes = sliding_axes(input, rank, window, True)
    if (
        not _leaves_sliding(input, axes, window[-1])
        or math.prod([a.kernel for a in axes]) > MAX_SUMMED
    ):
        return False
    if _is_tracked(input) and any(a.before for a in axes) and is_misread_on_cuda(input):
        return False
    if exports_onnx():  # whose exporter drops the divisor
        return divisor is None and input.is_floating_point()
    return divisor is None or (rank > 1 and _ints([divisor], 1, 1) is not None)


def leaves_lp(input: Tensor, rank: int, window: tuple[Any, ...]) -> bool:
    """The same for Lp pooling, whose powers torch rounds to the input's type."""
    kernel_size = window[0]
    whole = not isinstance(kernel_size, (tuple, list)) or (rank > 1 and len(kernel_size) == rank)
    wide = input.dtype in (torch.float32, torch.float64)
    return whole and wide and leaves_average(input, rank, window, None)


def leaves_adaptive(input: Tensor, rank: int, output_size: Any, averages: bool) -> bool:
    """The same for adaptive pooling."""
    sizes = adaptive_sizes(input, rank, output_size, averages)
    if not sizes or input.dim() == rank:  # torch.nn.functional wants a further dimension
        return False
    if not averages and not _EXPORTS_ADAPTIVE_MAX_TO_ONNX and exports_onnx():
        return False
    pooled = input.shape[-rank:]
    is_global = all(statically_known(size == 1) for size in sizes)
    constant = all(is_constant(size) for size in pooled)
    taps = math.prod([ceil_div(pooled[d], sizes[d]) for d in range(rank)]) if constant else 0
    if is_global and (averages or is_exporting()):
        return not (averages and exports_onnx() and taps > _MAX_ONNX_MEAN)
    divides = constant and all(pooled[d] % sizes[d] == 0 for d in range(rank))
    if averages and taps > MAX_SUMMED:
        return False
    if not is_exporting():
        return constant  # Inductor would compile again for each size
    # The ONNX exporter fixes the windows to the example's sizes, and lacks some cases.
    return not exports_onnx() or (constant and rank < 3 if averages else divides)


def mark_as_torchs(result: Any) -> Any:
    """Notes, on the indices of torch's own maximum, that none of them is -1."""
    if isinstance(result, tuple) and not is_dynamo_compiling():  # which cannot set attributes
        result[1]._torch_pool_is_torchs = True
    return result


def leaves_unpool(input: Tensor, indices: Tensor, rank: int, arguments: tuple[Any, ...]) -> bool:
    """The same for unpooling. torch cannot skip index -1, so the indices must be its own."""
    if not is_exporting() or not getattr(indices, "_torch_pool_is_torchs", False):
        return False
    kernel_size, stride, padding, output_size = arguments
    given = [kernel_size, kernel_size if stride is None else stride, padding]
    if any(isinstance(value, (tuple, list)) and len(value) != rank for value in given):
        return False
    kernels, strides, paddings = [_ints(value, rank, 0) for value in given]
    if kernels is None or strides is None or paddings is None or input.dtype not in FLOATS:
        return False
    if exports_onnx() and not all(is_constant(size) for size in input.shape):
        return False
    if output_size is None:
        return True
    if not isinstance(output_size, (tuple, list)) or len(output_size) not in (rank, rank + 2):
        return False
    for d in range(-rank, 0):  # torch wants it within a stride of the default
        default = (input.shape[d] - 1) * strides[d] + kernels[d] - 2 * paddings[d]
        if not statically_known(abs(output_size[d] - default) < strides[d]):
            return False
    return True

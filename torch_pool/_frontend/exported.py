"""Which drop-in calls an exported graph holds as torch's own nodes.

It holds one only where torch answers correctly, and where ONNX Runtime does once the graph has been
converted: a finished program can be converted without asking us again. The rest goes to the
portable back end.

A converted model must run as fast as the stock one, so it asks with `finite=True`: a node need then
be right only for finite inputs, and its sums only for inputs that are not built to defeat them.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from torch_pool._base.dtypes import FLOATS
from torch_pool._base.symbolic import ceil_div, is_constant, statically_known
from torch_pool._base.torch_private import is_tracked
from torch_pool._decompose.precision import (
    MAX_STOCK_SUMMED,
    MAX_SUMMED,
    ONNX_MEAN_LANES,
    exports_onnx,
)
from torch_pool._decompose.stock import onnx_miscounts
from torch_pool._frontend import accepted
from torch_pool._frontend.accepted import constants
from torch_pool._geometry.windows import Axis, taps_in

_ONNX_HAS_ADAPTIVE_MAX = torch.__version__ >= "2.13"
_ONNX_AVERAGES = (torch.float32, torch.float16)
_ONNX_MAXIMA = (*_ONNX_AVERAGES, torch.float64, torch.int8, torch.uint8)


def _keeps_windows(axes: list[Axis], ceil_mode: bool) -> bool:
    if not axes or accepted.may_hold_no_element(axes, ceil_mode):
        return False
    return not (ceil_mode and any(onnx_miscounts(axis) for axis in axes))


def _keeps_maximum(input: Tensor, finite: bool) -> bool:
    """ONNX's `MaxPool` needs help with NaN and -inf; see `with_special_values`."""
    return input.dtype in _ONNX_MAXIMA and (finite or not input.is_floating_point())


def _most_terms(finite: bool) -> int:
    return MAX_STOCK_SUMMED if finite else MAX_SUMMED


def leaves_max(
    input: Tensor, rank: int, window: tuple[Any, ...], return_indices: bool, finite: bool = False
) -> bool:
    """`window` is kernel_size, stride, padding, dilation and ceil_mode."""
    axes = accepted.sliding_axes(input, rank, window, False)
    if not _keeps_windows(axes, window[-1]) or not _keeps_maximum(input, finite):
        return False
    if return_indices and not input.is_floating_point():
        return False  # ONNX Runtime finds no winner among the type's least values
    fixes_sizes = rank == 1 and not return_indices and not is_tracked(input)
    return not fixes_sizes or all(is_constant(size) for size in input.shape)


def leaves_average(
    input: Tensor,
    rank: int,
    window: tuple[Any, ...],
    counts_padding: bool,
    divisor: Any,
    finite: bool = False,
) -> bool:
    """`divisor` is `divisor_override`, which ONNX's exporter drops."""
    axes = accepted.sliding_axes(input, rank, window, True)
    if not _keeps_windows(axes, window[-1]) or divisor is not None:
        return False
    return input.dtype in _ONNX_AVERAGES and taps_in(axes) <= _most_terms(finite)


def leaves_lp(input: Tensor, rank: int, window: tuple[Any, ...]) -> bool:
    """torch rounds the powers to the input's type."""
    kernel_size = window[0]
    whole = not isinstance(kernel_size, (tuple, list)) or (rank > 1 and len(kernel_size) == rank)
    wide = input.dtype == torch.float32
    return whole and wide and leaves_average(input, rank, window, True, None)


def leaves_adaptive(
    input: Tensor,
    rank: int,
    output_size: Any,
    averages: bool,
    return_indices: bool,
    finite: bool = False,
) -> bool:
    """ONNX's exporter fixes the windows to the example's sizes, and lacks some cases."""
    sizes = accepted.adaptive_sizes(input, rank, output_size, averages)
    if not sizes or input.dim() == rank:  # torch.nn.functional wants a further dimension
        return False
    pooled, is_even = input.shape[-rank:], len(accepted.even_axes(input, sizes)) > 0
    is_global = all(statically_known(size == 1) for size in sizes)
    if not is_global and not all(is_constant(size) for size in pooled):
        return False
    if not averages:
        is_lacking = not _ONNX_HAS_ADAPTIVE_MAX or not (is_global or is_even)
        return _keeps_maximum(input, finite) and not (is_lacking and exports_onnx())
    if input.dtype not in _ONNX_AVERAGES:
        return False
    if is_global:
        return statically_known(math.prod(pooled) <= ONNX_MEAN_LANES * _most_terms(finite))
    taps = math.prod([ceil_div(pooled[d], sizes[d]) + (not is_even) for d in range(rank)])
    return taps <= _most_terms(finite) and not (rank == 3 and exports_onnx())


def mark_as_torchs(result: Any) -> Any:
    """Notes, on the indices of torch's own maximum, that none of them is -1."""
    if isinstance(result, tuple) and not is_dynamo_compiling():  # which cannot set attributes
        result[1]._torch_pool_is_torchs = True
    return result


def leaves_unpool(input: Tensor, indices: Tensor, rank: int, arguments: tuple[Any, ...]) -> bool:
    """torch cannot skip index -1, so the indices must be its own."""
    if not getattr(indices, "_torch_pool_is_torchs", False):
        return False
    kernel_size, stride, padding, output_size = arguments
    given = [kernel_size, kernel_size if stride is None else stride, padding]
    if any(isinstance(value, (tuple, list)) and len(value) != rank for value in given):
        return False
    kernels, strides, paddings = [constants(value, rank, 0) for value in given]
    if kernels is None or strides is None or paddings is None or input.dtype not in FLOATS:
        return False
    if exports_onnx() and not all(is_constant(size) for size in input.shape):
        return False  # its exporter fails
    if output_size is None:
        return True
    if not isinstance(output_size, (tuple, list)) or len(output_size) not in (rank, rank + 2):
        return False
    for d in range(-rank, 0):  # torch wants it within a stride of the default
        default = (input.shape[d] - 1) * strides[d] + kernels[d] - 2 * paddings[d]
        if not statically_known(abs(output_size[d] - default) < strides[d]):
            return False
    return True

"""The drop-in names for any rank: torch's rules for shapes, strides and autocast.

While a graph is compiled or exported, each first asks whether to call torch's own function.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.compiler import is_compiling

from torch_pool._backends.portable.precision import in_doubles
from torch_pool._base import check
from torch_pool._base.cache import cached
from torch_pool._base.check import PoolError
from torch_pool._base.dtypes import HALVES, average_dtype, widened
from torch_pool._base.symbolic import statically_known
from torch_pool._base.torch_private import is_exporting, may_be_differentiated
from torch_pool._frontend import compiled, exported, unrolled
from torch_pool._geometry.memory_order import channels_last, in_order, looks_channels_last
from torch_pool._geometry.options import BY_ELEMENTS, divisor_of
from torch_pool._geometry.windows import Windows, adaptive, sliding, unpooling
from torch_pool._pooling import extremes, sums

_NUMBERS: Any = (int, float, Tensor, numpy.number, torch.SymInt, torch.SymFloat)


def _wrong_rank(shape: Sequence[int], rank: int) -> PoolError:
    return PoolError(
        f"input must have {rank + 1} or {rank + 2} dimensions for {rank}-D pooling, got shape "
        f"{tuple(shape)}"
    )


def check_rank(shape: Sequence[int], rank: int) -> None:
    if len(shape) not in (rank + 1, rank + 2):
        raise _wrong_rank(shape, rank)


def _order(shape: Sequence[int], strides: Sequence[int], rank: int) -> tuple[int, ...]:
    """Channels-last if torch sees the input so, else contiguous."""
    check_rank(shape, rank)
    if len(shape) == rank + 1:
        return ()
    return channels_last(rank + 2) if looks_channels_last(shape, strides) else ()


def _sliding(shape: Sequence[int], strides: Sequence[int], rank: int, *arguments: Any) -> Windows:
    order = _order(shape, strides, rank)
    arguments = (*arguments, tuple(range(-rank, 0)))  # dims
    return sliding(shape, *arguments).with_order(order)


def max_windows(shape: Sequence[int], strides: Sequence[int], rank: int, *rest: Any) -> Windows:
    windows = _sliding(shape, strides, rank, *rest)
    if rank == 3 and len(shape) == 4 and _is_unbatched_channels_last(shape, strides):
        return windows.with_order((1, 2, 3, 0))
    return windows


def _is_unbatched_channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    def is_dense(order: Sequence[int]) -> bool:
        sizes = [shape[d] for d in order]
        return all(
            shape[d] == 1 or strides[d] == math.prod(sizes[i + 1 :]) for i, d in enumerate(order)
        )

    return not is_dense((0, 1, 2, 3)) and is_dense((1, 2, 3, 0))


def avg_windows(shape: Sequence[int], strides: Sequence[int], rank: int, *rest: Any) -> Windows:
    """In 3-D torch's result is contiguous, here and for adaptive windows other than a mean."""
    windows = _sliding(shape, strides, rank, *rest)
    return windows.with_order(()) if rank == 3 else windows


def _is_global(windows: Windows) -> bool:
    return all(statically_known(axis.output_size == 1) for axis in windows.axes)


def adaptive_windows(
    shape: Sequence[int], strides: Sequence[int], rank: int, output_size: Any, averages: bool
) -> Windows:
    # torch takes a global average in 2-D or 3-D for a mean, which allows any further dimensions.
    unusual = averages and rank > 1 and (len(shape) == rank or len(shape) > rank + 2)
    order = () if unusual else _order(shape, strides, rank)
    windows = adaptive(shape, output_size, rank)
    is_mean = averages and _is_global(windows)
    if unusual and not is_mean:
        raise _wrong_rank(shape, rank)
    return windows.with_order(order if rank < 3 or is_mean else ())


def _unpooling(shape: Sequence[int], strides: Sequence[int], rank: int, *arguments: Any) -> Windows:
    order = _order(shape, strides, rank)
    # torch unpools 1-D as 2-D with a width of 1, and 3-D always into a contiguous result.
    if rank == 3 or (rank == 1 and order and not looks_channels_last((*shape, 1), (*strides, 1))):
        order = ()
    return unpooling(shape, rank, *arguments).with_order(order)


def _torchs(family: str, rank: int) -> Any:
    return getattr(F, f"{family}{rank}d")


def _graph() -> Any:
    """What decides for the graph that is being made."""
    return exported if is_exporting() else compiled


def _maximum(input: Tensor, windows: Windows, return_indices: bool) -> Any:
    if is_compiling() and not is_exporting() and compiled.unrolls(input, windows):
        return unrolled.max_pool(input, windows, return_indices)
    return extremes.pool(input, None, windows, False, return_indices=return_indices)


def autocast(input: Tensor) -> Tensor:
    """For the operators that torch runs in float32 under CPU autocast."""
    if input.dtype in HALVES and input.is_cpu and torch.is_autocast_enabled("cpu"):
        return input.float()
    return input


def max_pool(
    rank: int,
    input: Tensor,
    window: tuple[Any, ...],
    return_indices: bool,
    padding_mode: str,
    mask: Tensor | None,
    ties: str,
) -> Any:
    """`window` is kernel_size, stride, padding, dilation and ceil_mode."""
    has_options = mask is not None or padding_mode != "ignore" or ties != "first"
    if (
        is_compiling()
        and not has_options
        and _graph().leaves_max(input, rank, window, return_indices)
    ):
        return exported.mark_as_torchs(_torchs("max_pool", rank)(input, *window, return_indices))
    windows = cached(max_windows, input, (rank, *window))
    if rank == 3 and not return_indices:
        input = autocast(input)
    elif rank == 1 and not return_indices and windows.order and not input.is_cuda:
        windows = windows.with_order(())  # torch's result is contiguous then
    if not has_options:
        return _maximum(input, windows, bool(return_indices))
    return extremes.pool(input, mask, windows, False, padding_mode, ties, bool(return_indices))


def avg_pool(
    rank: int,
    input: Tensor,
    window: tuple[Any, ...],
    count_include_pad: bool,
    divisor_override: int | None,
    padding_mode: str,
    mask: Tensor | None,
) -> Tensor:
    divisor = divisor_of(count_include_pad, divisor_override)
    has_options = mask is not None or padding_mode != "ignore"
    if (
        is_compiling()
        and not has_options
        and _graph().leaves_average(input, rank, window, count_include_pad, divisor_override)
    ):
        kernel_size, stride, padding, _, ceil_mode = window
        options = (ceil_mode, bool(count_include_pad), divisor_override)[: 2 if rank == 1 else 3]
        stride = [] if stride is None else stride
        return _torchs("avg_pool", rank)(input, kernel_size, stride, padding, *options)
    windows = cached(avg_windows, input, (rank, *window))
    if rank == 3:
        input = autocast(input)
    return sums.pool(input, mask, windows, divisor, padding_mode)


def adaptive_max_pool(rank: int, input: Tensor, output_size: Any, return_indices: bool) -> Any:
    if is_compiling() and _graph().leaves_adaptive(input, rank, output_size, False, return_indices):
        result = _torchs("adaptive_max_pool", rank)(input, output_size, return_indices)
        return exported.mark_as_torchs(result)
    windows = cached(adaptive_windows, input, (rank, output_size, False))
    if rank == 3:
        input = autocast(input)
    return _maximum(input, windows, bool(return_indices))


def adaptive_avg_pool(rank: int, input: Tensor, output_size: Any) -> Tensor:
    if is_compiling() and _graph().leaves_adaptive(input, rank, output_size, True, False):
        return _torchs("adaptive_avg_pool", rank)(input, output_size)
    windows = cached(adaptive_windows, input, (rank, output_size, True))
    if rank == 3:
        input = autocast(input)
    if is_compiling() and input.is_floating_point() and _is_global(windows):
        # Inductor fuses this form, and both it and ONNX Runtime add float32 up too coarsely.
        mean = in_doubles(input).mean([axis.dim for axis in windows.axes], keepdim=True)
        return in_order(mean.to(input.dtype), windows.order)
    return sums.pool(input, None, windows, BY_ELEMENTS)


def max_unpool(rank: int, input: Tensor, indices: Tensor, *arguments: Any) -> Tensor:
    """Takes kernel_size, stride, padding and output_size."""
    if is_exporting() and exported.leaves_unpool(input, indices, rank, arguments):
        return _torchs("max_unpool", rank)(input, indices, *arguments)
    windows = cached(_unpooling, input, (rank, *arguments))
    if input.is_cuda:
        windows = windows.with_order(())  # as torch's result is there
    check.tensor("indices", indices, (torch.int64,))
    check.same_device("indices", indices, input)
    if indices.shape != input.shape:
        raise PoolError(
            f"indices must have the input's shape, {tuple(input.shape)}, got {tuple(indices.shape)}"
        )
    return extremes.unpool(autocast(input), indices, windows)


def lp_pool(
    rank: int, input: Tensor, norm_type: Any, kernel_size: Any, stride: Any, ceil_mode: Any
) -> Tensor:
    if isinstance(norm_type, bool) or not isinstance(norm_type, _NUMBERS):
        raise TypeError(f"norm_type must be a number, got {norm_type!r}")
    window = (kernel_size, stride, 0, 1, ceil_mode)
    if not isinstance(norm_type, Tensor):  # a tensor may be learned
        if norm_type == 0:
            raise PoolError("norm_type must not be 0")
        if abs(norm_type) == math.inf:
            sizes = input.abs() if norm_type > 0 else -input.abs()
            largest = max_pool(rank, sizes, window, False, "ignore", None, "first")
            return largest if norm_type > 0 else -largest
    if rank == 3:
        input = autocast(input)
    if is_exporting() and exported.leaves_lp(input, rank, window):
        return _torchs("lp_pool", rank)(input, norm_type, kernel_size, stride, ceil_mode)
    if input.is_floating_point() and not isinstance(norm_type, Tensor):
        norm_type = float(norm_type)  # torch cannot differentiate a symbolic int power
    powers = widened(input.to(average_dtype(input.dtype))).pow(norm_type)
    means = avg_pool(rank, powers, window, True, None, "ignore", None)
    taps = math.prod(check.positives("kernel_size", kernel_size, rank))
    if may_be_differentiated(means):  # as in torch, a zero passes none of the root's infinite slope
        means = torch.where(means == 0, 0, means)
    result = (means * float(taps)).pow(1.0 / norm_type)
    narrows = input.dtype in HALVES and not (input.is_cuda and torch.is_autocast_enabled("cuda"))
    return result.to(input.dtype) if narrows else result

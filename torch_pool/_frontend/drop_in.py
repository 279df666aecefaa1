"""The drop-in names for any rank: torch's rules for shapes, strides and autocast.

While a graph is compiled or exported, each first asks whether to call torch's own function.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.compiler import is_compiling

from torch_pool._base import check
from torch_pool._base.check import OutputSize, PaddingMode, PoolError, Ties
from torch_pool._base.dtypes import HALVES
from torch_pool._base.torch_private import is_exporting
from torch_pool._decompose.precision import exported_mean, in_doubles
from torch_pool._frontend import compiled, exported, unrolled
from torch_pool._frontend.general import with_full_mask
from torch_pool._geometry.memory_order import channels_last, in_order, looks_channels_last
from torch_pool._geometry.pooling import Pooling, pooling_of
from torch_pool._geometry.windows import Windows, adaptive, sliding, unpooling
from torch_pool._pooling.route import Prepared


def _wrong_rank(shape: Sequence[int], rank: int) -> PoolError:
    return PoolError(
        f"input must have {rank + 1} or {rank + 2} dimensions for {rank}-D pooling, got shape "
        f"{tuple(shape)}"
    )


def check_rank(shape: Sequence[int], rank: int) -> None:
    if len(shape) not in (rank + 1, rank + 2):
        raise _wrong_rank(shape, rank)


def _order(input: Tensor, rank: int) -> tuple[int, ...]:
    """Channels-last if torch sees the input so, else contiguous."""
    check_rank(input.shape, rank)
    if input.dim() == rank + 1 or not looks_channels_last(input.shape, input.stride()):
        return ()
    return channels_last(rank + 2)


def _is_unbatched_channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    def is_dense(order: Sequence[int]) -> bool:
        sizes = [shape[d] for d in order]
        return all(
            shape[d] == 1 or strides[d] == math.prod(sizes[i + 1 :]) for i, d in enumerate(order)
        )

    return not is_dense((0, 1, 2, 3)) and is_dense((1, 2, 3, 0))


def _sliding(input: Tensor, rank: int, window: tuple[Any, ...], order: tuple[int, ...]) -> Windows:
    arguments = (*window, tuple(range(-rank, 0)))  # dims
    return sliding(input.shape, *arguments).with_order(order)


def resolve_max(
    input: Tensor,
    rank: int,
    window: tuple[Any, ...],
    is_contiguous: bool,
    padding_mode: str = "ignore",
    ties: str = "first",
) -> Pooling:
    """`window` is kernel_size, stride, padding, dilation and ceil_mode."""
    order = _order(input, rank)
    if rank == 3 and input.dim() == 4 and _is_unbatched_channels_last(input.shape, input.stride()):
        order = (1, 2, 3, 0)
    windows = _sliding(input, rank, window, () if is_contiguous else order)
    return pooling_of("max", input.shape, windows, padding_mode, ties=ties)


def resolve_average(
    input: Tensor,
    rank: int,
    window: tuple[Any, ...],
    count_include_pad: bool,
    divisor_override: int | None,
    padding_mode: str = "ignore",
) -> Pooling:
    """In 3-D torch's result is contiguous, here and for adaptive windows other than a mean."""
    order = _order(input, rank)
    windows = _sliding(input, rank, window, order if rank < 3 else ())
    divisor = (count_include_pad, divisor_override)
    return pooling_of("mean", input.shape, windows, padding_mode, None, "first", *divisor)


def resolve_adaptive(input: Tensor, rank: int, output_size: Any, reduction: str) -> Pooling:
    # torch takes a global average in 2-D or 3-D for a mean, which allows any further dimensions.
    averages = reduction == "mean"
    unusual = averages and rank > 1 and (input.dim() == rank or input.dim() > rank + 2)
    order = () if unusual else _order(input, rank)
    windows = adaptive(input.shape, output_size, rank)
    is_mean = averages and windows.is_global()
    if unusual and not is_mean:
        raise _wrong_rank(input.shape, rank)
    windows = windows.with_order(order if rank < 3 or is_mean else ())
    return Pooling(reduction, windows, count_include_pad=False)


def _resolve_unpooling(input: Tensor, rank: int, *arguments: Any) -> Pooling:
    order = _order(input, rank)
    # torch unpools 1-D as 2-D with a width of 1. In 3-D or on CUDA its result is contiguous.
    if rank == 1 and order and not looks_channels_last((*input.shape, 1), (*input.stride(), 1)):
        order = ()
    windows = unpooling(input.shape, rank, *arguments)
    return Pooling("max", windows.with_order(() if rank == 3 or input.is_cuda else order))


def _torchs(family: str, rank: int) -> Any:
    return getattr(F, f"{family}{rank}d")


def _graph() -> Any:
    """What decides for the graph that is being made."""
    return exported if is_exporting() else compiled


def autocast(input: Tensor) -> Tensor:
    """For the operators that torch runs in float32 under CPU autocast."""
    if input.dtype in HALVES and input.is_cpu and torch.is_autocast_enabled("cpu"):
        return input.float()
    return input


def _with_autocast(input: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
    return with_full_mask(autocast(input), mask)


def _unpooling_tensors(input: Tensor, indices: Tensor, mask: None) -> tuple[Tensor, Tensor]:
    return autocast(input), indices


def _prepared(
    name: str, pooling: Pooling, input: Tensor, mask: Tensor | None, autocasts: bool
) -> Any:
    if mask is not None:
        check.mask(mask, input.shape, input)
    if autocasts and input.dtype in HALVES:
        return Prepared(name, pooling, _with_autocast)
    return Prepared(name, pooling, None if mask is None else with_full_mask)


def _maximum(
    pooling: Pooling, input: Tensor, mask: Tensor | None, return_indices: bool, autocasts: bool
) -> Any:
    if is_compiling() and not is_exporting() and mask is None and compiled.unrolls(input, pooling):
        return unrolled.max_pool(input, pooling.windows, bool(return_indices))
    name = "pool_with_indices" if return_indices else "pool"
    return _prepared(name, pooling, input, mask, autocasts)


def max_pool(
    rank: int,
    input: Tensor,
    window: tuple[Any, ...],
    return_indices: bool,
    padding_mode: PaddingMode,
    mask: Tensor | None,
    ties: Ties,
) -> Any:
    if (
        is_compiling()
        and (mask is None and padding_mode == "ignore" and ties == "first")
        and _graph().leaves_max(input, rank, window, return_indices)
    ):
        return exported.mark_as_torchs(_torchs("max_pool", rank)(input, *window, return_indices))
    is_contiguous = rank == 1 and not return_indices and not input.is_cuda  # as torch's result is
    pooling = resolve_max(input, rank, window, is_contiguous, padding_mode, ties)
    return _maximum(pooling, input, mask, return_indices, rank == 3 and not return_indices)


def avg_pool(
    rank: int,
    input: Tensor,
    window: tuple[Any, ...],
    count_include_pad: bool,
    divisor_override: int | None,
    padding_mode: PaddingMode,
    mask: Tensor | None,
) -> Tensor:
    kernel_size, stride, padding, _, ceil_mode = window
    divisor = (count_include_pad, divisor_override)
    pooling = resolve_average(input, rank, window, *divisor, padding_mode)
    if (
        is_compiling()
        and (mask is None and padding_mode == "ignore")
        and _graph().leaves_average(input, rank, window, count_include_pad, divisor_override)
    ):
        options = (ceil_mode, bool(count_include_pad), divisor_override)[: 2 if rank == 1 else 3]
        stride = [] if stride is None else stride
        return _torchs("avg_pool", rank)(input, kernel_size, stride, padding, *options)
    return _prepared("pool", pooling, input, mask, rank == 3)


def adaptive_max_pool(
    rank: int, input: Tensor, output_size: OutputSize, return_indices: bool
) -> Any:
    if is_compiling() and _graph().leaves_adaptive(input, rank, output_size, False, return_indices):
        result = _torchs("adaptive_max_pool", rank)(input, output_size, return_indices)
        return exported.mark_as_torchs(result)
    pooling = resolve_adaptive(input, rank, output_size, "max")
    return _maximum(pooling, input, None, return_indices, rank == 3)


def adaptive_avg_pool(rank: int, input: Tensor, output_size: OutputSize) -> Tensor:
    if is_compiling() and _graph().leaves_adaptive(input, rank, output_size, True, False):
        return _torchs("adaptive_avg_pool", rank)(input, output_size)
    pooling = resolve_adaptive(input, rank, output_size, "mean")
    if is_compiling() and input.is_floating_point() and pooling.windows.is_global():
        input = autocast(input) if rank == 3 else input
        if is_exporting():
            return in_order(exported_mean(rank, rank, input), pooling.windows.order)
        # Inductor fuses this form, but would add float32 up too coarsely.
        mean = in_doubles(input).mean(list(range(-rank, 0)), keepdim=True)
        return in_order(mean.to(input.dtype), pooling.windows.order)
    return _prepared("pool", pooling, input, None, rank == 3)


def max_unpool(rank: int, input: Tensor, indices: Tensor, arguments: tuple[Any, ...]) -> Tensor:
    """`arguments` is kernel_size, stride, padding and output_size."""
    if is_exporting() and exported.leaves_unpool(input, indices, rank, arguments):
        return _torchs("max_unpool", rank)(input, indices, *arguments)
    pooling = _resolve_unpooling(input, rank, *arguments)
    check.tensor("indices", indices, (torch.int64,))
    check.same_device("indices", indices, input)
    if indices.shape != input.shape:
        raise PoolError(
            f"indices must have the input's shape, {tuple(input.shape)}, got {tuple(indices.shape)}"
        )
    return Prepared("unpool", pooling, _unpooling_tensors)  # type: ignore[return-value]

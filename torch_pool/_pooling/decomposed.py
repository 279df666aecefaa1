"""The operators from stock operators: a reduction's own decomposition, and what all share."""

import math
from typing import Any

import torch
from torch import Tensor

from torch_pool._base.dtypes import as_signed
from torch_pool._base.symbolic import statically_known
from torch_pool._decompose import indexing
from torch_pool._decompose.elementwise import kept_where
from torch_pool._decompose.padded_input import element_counts
from torch_pool._geometry.memory_order import in_order
from torch_pool._geometry.pooling import Pooling
from torch_pool._geometry.windows import output_shape_of
from torch_pool._reductions.reduction import REDUCTIONS
from torch_pool._reductions.statistic import Statistic


def _with_min_count(
    pooling: Pooling, mask: Tensor | None, *results: tuple[Tensor, float]
) -> list[Tensor]:
    """Each result, with its filler in the windows that have too few elements."""
    if statically_known(pooling.min_count == 0):
        return [tensor for tensor, _ in results]
    counts = element_counts(pooling, mask, results[0][0].device)
    return [kept_where(counts >= pooling.min_count, *result) for result in results]


def _finished(pooling: Pooling, result: Tensor, dtype: torch.dtype) -> Tensor:
    return in_order(result if result.dtype == dtype else result.to(dtype), pooling.windows.order)


def pool_several(
    pooling: Pooling, input: Tensor, mask: Tensor | None, other: Tensor | None = None
) -> list[Tensor]:
    reduction = REDUCTIONS[pooling.reduction]
    if isinstance(reduction, Statistic):
        inputs = [input] if other is None else [input, other]
        results = reduction.decomposed_results(pooling, inputs, mask)
    else:
        results = reduction.decomposed(pooling, input, mask, False)
    results = _with_min_count(pooling, mask, *[(values, math.nan) for values in results])
    dtype = reduction.result_dtype(pooling, input.dtype)
    return [_finished(pooling, values, dtype) for values in results]


def pool(
    pooling: Pooling, input: Tensor, mask: Tensor | None, other: Tensor | None = None
) -> Tensor:
    reduction = REDUCTIONS[pooling.reduction]
    count = reduction.stacked(pooling)
    if count == 1:
        return pool_several(pooling, input, mask, other)[0]
    stack = torch.stack([pool(reduction.one_of(pooling, i), input, mask) for i in range(count)])
    order = pooling.windows.order
    return in_order(stack, (0, *[d + 1 for d in order]) if order else ()).movedim(0, -1)


def pool_with_indices(pooling: Pooling, input: Tensor, mask: Tensor | None) -> Any:
    values, indices = REDUCTIONS[pooling.reduction].decomposed(pooling, input, mask, True)
    values, indices = _with_min_count(pooling, mask, (values, math.nan), (indices, -1))
    return _finished(pooling, values, input.dtype), _finished(pooling, indices, torch.int64)


def pool_backward(
    pooling: Pooling, grad_output: Tensor, input: Tensor | None, mask: Tensor | None, kept: None
) -> Tensor:
    (gradient,) = _with_min_count(pooling, mask, (grad_output, 0))
    gradient = REDUCTIONS[pooling.reduction].decomposed_backward(pooling, gradient, input, mask)
    return _finished(pooling, gradient, grad_output.dtype)


def max_switches(pooling: Pooling, input: Tensor, mask: Tensor | None) -> Tensor:
    ones = input.new_ones(output_shape_of(input.shape, pooling.windows), dtype=torch.float32)
    return _finished(pooling, pool_backward(pooling, ones, input, mask, None) != 0, torch.bool)


def unpool(pooling: Pooling, input: Tensor, indices: Tensor) -> Tensor:
    return _finished(pooling, indexing.put(as_signed(input), indices, pooling.windows), input.dtype)


OPERATORS: dict[str, Any] = {
    "pool": pool,
    "pool_several": pool_several,
    "pool_with_indices": pool_with_indices,
    "pool_backward": pool_backward,
    "max_switches": max_switches,
    "unpool": unpool,
}

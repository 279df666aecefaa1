"""Variance and median with all their options, on any kind of tensor."""

from typing import Any

from torch import Tensor

from torch_pool._base import check
from torch_pool._base.dtypes import FLOATS
from torch_pool._geometry.options import Freedom, elements_of
from torch_pool._geometry.windows import Windows
from torch_pool._pooling.counts import require_elements
from torch_pool._pooling.distributed import is_distributed, on_shards
from torch_pool._pooling.pooler import pooler_for


def variance(
    input: Tensor, mask: Tensor | None, windows: Windows, padding_mode: str, freedom: Freedom
) -> Tensor:
    if is_distributed(input):
        return on_shards(variance, [input, mask], windows, padding_mode, freedom)
    check.tensor("input", input, FLOATS)
    elements = elements_of(input.shape, windows, padding_mode, mask, input)
    return pooler_for(input).variance(input, windows, elements, freedom)


def median(
    input: Tensor,
    mask: Tensor | None,
    windows: Windows,
    padding_mode: str,
    return_indices: bool,
    min_count: int | None,
) -> Any:
    if is_distributed(input):
        return on_shards(median, [input, mask], windows, padding_mode, return_indices, min_count)
    elements = elements_of(input.shape, windows, padding_mode, mask, input)
    result = pooler_for(input).median(input, windows, elements, return_indices)
    return require_elements(result, windows, elements, min_count)

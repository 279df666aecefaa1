"""Maximum and minimum with all their options, on any kind of tensor."""

from typing import Any

from torch import Tensor

from torch_pool._backends import backend_for
from torch_pool._base import check
from torch_pool._geometry.options import elements_of
from torch_pool._geometry.windows import Windows
from torch_pool._pooling.counts import gradient_of_required, require_elements
from torch_pool._pooling.distributed import is_distributed, on_shards
from torch_pool._pooling.pooler import pooler_for


def pool(
    input: Tensor,
    mask: Tensor | None,
    windows: Windows,
    minimum: bool,
    padding_mode: str = "ignore",
    ties: str = "first",
    return_indices: bool = False,
    min_count: int | None = None,
) -> Any:
    if type(input) is not Tensor and is_distributed(input):
        return on_shards(
            pool, [input, mask], windows, minimum, padding_mode, ties, return_indices, min_count
        )
    is_plain = mask is None and padding_mode == "ignore" and min_count is None
    if is_plain and ties == "first" and not return_indices:
        return backend_for(input).extreme(input, windows, minimum)
    check.choice("ties", ties, check.TIES)
    elements = elements_of(input.shape, windows, padding_mode, mask, input)
    result = pooler_for(input).extreme(input, windows, elements, minimum, ties, return_indices)
    return require_elements(result, windows, elements, min_count)


def gradient(
    input: Tensor,
    grad_output: Tensor,
    mask: Tensor | None,
    windows: Windows,
    minimum: bool,
    padding_mode: str,
    ties: str,
    min_count: int | None,
) -> Tensor:
    if is_distributed(input):
        return on_shards(
            gradient, [input, grad_output, mask], windows, minimum, padding_mode, ties, min_count
        )
    check.choice("ties", ties, check.TIES)
    elements = elements_of(input.shape, windows, padding_mode, mask, input)
    grad_output = gradient_of_required(grad_output, windows, elements, min_count)
    return pooler_for(input).extreme_backward(grad_output, input, windows, elements, minimum, ties)


def switches(
    input: Tensor, mask: Tensor | None, windows: Windows, padding_mode: str, ties: str
) -> Tensor:
    if is_distributed(input):
        return on_shards(switches, [input, mask], windows, padding_mode, ties)
    check.choice("ties", ties, check.TIES)
    elements = elements_of(input.shape, windows, padding_mode, mask, input)
    return pooler_for(input).switches(input, windows, elements, ties)


def unpool(input: Tensor, indices: Tensor, windows: Windows) -> Tensor:
    if is_distributed(input):
        return on_shards(unpool, [input, indices], windows)
    return backend_for(input).put(input, indices, windows)

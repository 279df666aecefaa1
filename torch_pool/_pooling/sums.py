"""Sum and average with all their options, on any kind of tensor."""

from torch import Tensor

from torch_pool._backends import backend_for
from torch_pool._geometry.options import BY_PADDED, ONE, Divisor, Elements, elements_of
from torch_pool._geometry.windows import ELEMENTS, Windows, input_shape_of
from torch_pool._pooling.counts import gradient_of_required, require_elements
from torch_pool._pooling.distributed import is_distributed, on_shards
from torch_pool._pooling.pooler import pooler_for


def _pads_zeros(elements: Elements) -> bool:
    """Without a mask, those change nothing but the number of elements."""
    return elements.padding_mode == "zeros" and elements.mask is None


def _counting_zeros(divisor: Divisor) -> Divisor:
    return BY_PADDED if divisor.counting == ELEMENTS else divisor


def pool(
    input: Tensor,
    mask: Tensor | None,
    windows: Windows,
    divisor: Divisor | None,
    padding_mode: str = "ignore",
    min_count: int | None = None,
) -> Tensor:
    """The average, or without a divisor the sum."""
    if type(input) is not Tensor and is_distributed(input):
        linear = input.is_floating_point()  # averages of int64 round
        return on_shards(
            pool, [input, mask], windows, divisor, padding_mode, min_count, linear=linear
        )
    if (
        mask is None
        and padding_mode == "ignore"
        and min_count is None
        and input.is_floating_point()
    ):
        return backend_for(input).sum(input, windows, *(ONE if divisor is None else divisor))
    elements = given = elements_of(input.shape, windows, padding_mode, mask, input)
    if _pads_zeros(elements):
        elements = Elements("ignore", None)
        divisor = None if divisor is None else _counting_zeros(divisor)
    return require_elements(
        pooler_for(input).sum(input, windows, elements, divisor), windows, given, min_count
    )


def gradient(
    grad_output: Tensor,
    mask: Tensor | None,
    windows: Windows,
    divisor: Divisor,
    padding_mode: str,
    min_count: int | None,
) -> Tensor:
    if is_distributed(grad_output):
        return on_shards(
            gradient, [grad_output, mask], windows, divisor, padding_mode, min_count, linear=True
        )
    shape = input_shape_of(grad_output.shape, windows)
    elements = elements_of(shape, windows, padding_mode, mask, grad_output)
    grad_output = gradient_of_required(grad_output, windows, elements, min_count)
    if _pads_zeros(elements):
        elements, divisor = Elements("ignore", None), _counting_zeros(divisor)
    return pooler_for(grad_output).sum_backward(grad_output, windows, elements, divisor)

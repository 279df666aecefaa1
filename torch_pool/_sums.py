"""Sum and average with all their options, composed from a back end's operators."""

from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_pool import _arguments as check
from torch_pool import _portable
from torch_pool._backends import backend_for
from torch_pool._distributed import is_distributed, on_shards
from torch_pool._elements import widened
from torch_pool._field import Field, field
from torch_pool._symbolic import surely
from torch_pool._windows import CONSTANT, ELEMENTS, PADDED, Windows, cell_shape


class Divisor(NamedTuple):
    counting: int
    constant: int = 1


ONE, BY_PADDED, BY_ELEMENTS = Divisor(CONSTANT), Divisor(PADDED), Divisor(ELEMENTS)


def divisor_of(count_include_pad: Any, divisor_override: Any) -> Divisor:
    count_include_pad = check.flag("count_include_pad", count_include_pad)
    if divisor_override is not None:
        return Divisor(CONSTANT, check.divisor(divisor_override))
    return BY_PADDED if count_include_pad else BY_ELEMENTS


def _elements(backend: ModuleType, valid: Tensor, where: Field, dtype: torch.dtype) -> Tensor:
    return backend.total(valid.to(dtype), where.windows, *ONE).clamp(min=1)


def _truncated_quotient(sums: Tensor, where: Field, divisor: Divisor) -> Tensor:
    if divisor.counting == CONSTANT:
        if surely(abs(divisor.constant) == 1):  # dividing the least int64 by -1 traps
            return sums * divisor.constant
        return torch.div(sums, divisor.constant, rounding_mode="trunc")
    if where.valid is not None:
        counts = _elements(backend_for(sums), where.valid, where, torch.int64)
        return torch.div(sums, counts, rounding_mode="trunc")
    for axis in where.windows.axes:  # one at a time, since their product may overflow
        along = where.windows.with_axes([axis])
        counts = _portable.divisors(along, divisor.counting, sums.device, torch.int64)
        sums = torch.div(sums, counts, rounding_mode="trunc")
    return sums


def pool(
    input: Tensor,
    mask: Tensor | None,
    windows: Windows,
    divisor: Divisor | None,
    padding_mode: str = "ignore",
) -> Tensor:
    """The average, or without a divisor the sum."""
    if type(input) is not Tensor and is_distributed(input):
        return on_shards(pool, [input, mask], windows, divisor, padding_mode)
    backend = backend_for(input)
    if not input.is_floating_point():
        input = input.long() if divisor is None or input.dtype == torch.int64 else input.float()
    divisor = ONE if divisor is None else divisor
    if mask is None and padding_mode == "ignore" and input.dtype != torch.int64:
        return backend.total(input, windows, divisor.counting, divisor.constant)

    where = field(input.shape, windows, padding_mode, mask, input)
    cells = where.cells(widened(input), 0)
    if input.dtype == torch.int64:
        values = _truncated_quotient(backend.total(cells, where.windows, *ONE), where, divisor)
    elif where.valid is not None and divisor.counting != CONSTANT:
        counts = _elements(backend, where.valid, where, cells.dtype)
        values = backend.total(cells, where.windows, *ONE) / counts
    else:
        values = backend.total(cells, where.windows, *divisor)
    return where.result(values, input.dtype)


def gradient(
    grad_output: Tensor, mask: Tensor | None, windows: Windows, divisor: Divisor, padding_mode: str
) -> Tensor:
    if is_distributed(grad_output):
        return on_shards(gradient, [grad_output, mask], windows, divisor, padding_mode)
    backend = backend_for(grad_output)
    where = field(cell_shape(grad_output.shape, windows), windows, padding_mode, mask, grad_output)
    values = widened(grad_output) if where.pads() or mask is not None else grad_output
    if where.valid is not None and divisor.counting != CONSTANT:
        values, divisor = values / _elements(backend, where.valid, where, values.dtype), ONE
    return where.gradient(backend.spread(values, where.windows, *divisor), grad_output.dtype)

"""Small maxima and their winners, as pointwise operators that Inductor can fuse.

They follow our rule for winners, where Inductor's own lowering does not; see compiled.py.
"""

from typing import Any

import torch
from torch import Tensor

from torch_pool._base.dtypes import widened
from torch_pool._geometry.memory_order import in_order
from torch_pool._geometry.windows import Axis, Windows


def _starts(axis: Axis, device: torch.device) -> Tensor:
    return torch.arange(axis.output_size, device=device) * axis.stride - axis.before


def _column_bits(columns: Axis) -> int:
    """An offset has the tap's column in its low bits, and its row above them."""
    return (int(columns.kernel) - 1).bit_length()


def _winners(input: Tensor, rows: Axis, columns: Axis, ceil_mode: bool) -> tuple[Tensor, Tensor]:
    margins = [(a.before, a.after + (a.stride - 1 if ceil_mode else 0)) for a in (columns, rows)]
    padded = torch.constant_pad_nd(input, [*margins[0], *margins[1]], -torch.inf)
    # Padding never wins, so the first element stays the winner unless something beats -inf.
    top, left = [(-_starts(axis, input.device)).clamp(min=0) for axis in (rows, columns)]
    offsets = (top[:, None] * (1 << _column_bits(columns)) + left).int()
    height, width = [(axis.output_size - 1) * axis.stride + 1 for axis in (rows, columns)]
    best = input.new_full((), -torch.inf)
    for i in range(rows.kernel):
        for j in range(columns.kernel):
            tap = padded[..., i : i + height : rows.stride, j : j + width : columns.stride]
            wins = (tap > best) | (tap != tap)
            best = torch.where(wins, tap, best)
            offsets = torch.where(wins, (i << _column_bits(columns)) + j, offsets)
    return best, offsets.to(torch.uint8)


def _indices(offsets: Tensor, rows: Axis, columns: Axis) -> Tensor:
    offsets, bits = offsets.long(), _column_bits(columns)
    row = _starts(rows, offsets.device)[:, None] + (offsets >> bits)
    column = _starts(columns, offsets.device) + (offsets & ((1 << bits) - 1))
    return row * columns.input_size + column


class UnrolledMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, rows: Axis, columns: Axis, ceil_mode: bool) -> Any:
        values, offsets = _winners(input, rows, columns, ceil_mode)
        ctx.save_for_backward(offsets)
        ctx.mark_non_differentiable(offsets)
        ctx.window = (rows, columns, ceil_mode)
        return values, offsets

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Any) -> Any:
        (offsets,), (rows, columns, ceil_mode) = ctx.saved_tensors, ctx.window
        wide = widened(gradient)
        shape = [*gradient.shape[:-2], rows.input_size, columns.input_size]
        window = zip(*[(a.kernel, a.stride, a.before, 1) for a in (rows, columns)], strict=True)
        sums = torch.ops.aten.max_pool2d_with_indices_backward(
            wide,
            wide.new_zeros(()).expand(shape),
            *window,
            ceil_mode,
            _indices(offsets, rows, columns),
        )
        return sums.to(gradient.dtype), None, None, None


def max_pool(input: Tensor, windows: Windows, return_indices: bool) -> Any:
    """For one or two axes, with windows that torch accepts and no dilation."""
    is_line = len(windows.axes) == 1
    rows, columns = (Axis(-2, 1, 1, 1, 1), *windows.axes) if is_line else windows.axes
    planes = input.unsqueeze(-2) if is_line else input
    values, offsets = UnrolledMax.apply(planes, rows, columns, windows.ceil_mode)
    results = [values, _indices(offsets, rows, columns)] if return_indices else [values]
    results = [in_order(each.squeeze(-2) if is_line else each, windows.order) for each in results]
    return tuple(results) if return_indices else results[0]

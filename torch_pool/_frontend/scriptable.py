"""What TorchScript records of a drop-in call: torch's operator, kept away from its faults.

Scripting compiles these functions, and tracing runs them. Each has the arguments of its namesake,
and last its rank, since TorchScript reads no number from a closure.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Optional

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_pool._base.arithmetic import halves_of, quotient_of_halves, sliding_sums
from torch_pool._base.special_values import grades_of, is_all_finite, with_grades
from torch_pool._decompose import precision

if TYPE_CHECKING:  # TorchScript knows this name as a list that a single entry may stand for
    BroadcastingList1 = list


def _each(entries: list[int], rank: int) -> list[int]:
    return entries * (rank // len(entries))


def _is_half(input: Tensor) -> bool:
    return input.dtype == torch.float16 or input.dtype == torch.bfloat16


def _widened(input: Tensor) -> Tensor:
    return input.float() if _is_half(input) else input


def _narrowed(result: Tensor, input: Tensor) -> Tensor:
    return result.to(input.dtype) if _is_half(input) else result


def _strides(stride: list[int] | None, kernels: list[int]) -> list[int]:
    if stride is None:
        return kernels
    return kernels if len(stride) == 0 else _each(stride, len(kernels))


def _for_maximum(input: Tensor, rank: int) -> Tensor:
    """From channels-last, torch's indices overflow small integers and miss -inf in 3-D."""
    is_safe = rank < 3 and input.is_floating_point()
    return _widened(input if is_safe else input.contiguous())


def _max_pool(rank: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Without indices, and with them."""
    values_of = getattr(torch.ops.aten, f"max_pool{rank}d")
    winners_of = getattr(torch.ops.aten, f"max_pool{rank}d_with_indices")

    def with_indices(
        input: Tensor,
        kernel_size: BroadcastingList1[int],
        stride: Optional[BroadcastingList1[int]] = None,  # noqa: UP045
        padding: BroadcastingList1[int] = 0,  # type: ignore[assignment]
        dilation: BroadcastingList1[int] = 1,  # type: ignore[assignment]
        ceil_mode: bool = False,
        return_indices: bool = False,
        rank: int = rank,
    ) -> tuple[Tensor, Tensor]:
        kernels, pads, gaps = _each(kernel_size, rank), _each(padding, rank), _each(dilation, rank)
        strides, source = _strides(stride, kernels), _for_maximum(input, rank)
        values, indices = winners_of(source, kernels, strides, pads, gaps, ceil_mode)
        if max(gaps) > 1 and max(pads) > 0:
            # A window may hold only padding. torch gives it an index out of range, and its backward
            # writes there.
            ones = torch.ones_like(source)
            is_empty = winners_of(ones, kernels, strides, pads, gaps, ceil_mode)[0] != 1
            places = indices.masked_fill(is_empty, 0).flatten(-rank)
            gathered = source.flatten(-rank).gather(-1, places).view_as(indices)
            values = torch.where(is_empty, values.detach(), gathered)
            indices = indices.masked_fill(is_empty, -1)
        return _narrowed(values, input), indices

    def alone(
        input: Tensor,
        kernel_size: BroadcastingList1[int],
        stride: Optional[BroadcastingList1[int]] = None,  # noqa: UP045
        padding: BroadcastingList1[int] = 0,  # type: ignore[assignment]
        dilation: BroadcastingList1[int] = 1,  # type: ignore[assignment]
        ceil_mode: bool = False,
        return_indices: bool = False,
        rank: int = rank,
    ) -> Tensor:
        kernels, pads, gaps = _each(kernel_size, rank), _each(padding, rank), _each(dilation, rank)
        strides = _strides(stride, kernels)
        if max(gaps) > 1 and max(pads) > 0:
            return with_indices(input, kernels, strides, pads, gaps, ceil_mode)[0]
        values = values_of(_for_maximum(input, rank), kernels, strides, pads, gaps, ceil_mode)
        return _narrowed(values, input)

    return alone, with_indices


def _mended_max_pool(rank: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The same, for a graph that may go on to ONNX. See Note [Special values]."""
    bare, bare_with_indices = _max_pool(rank)

    def alone(
        input: Tensor,
        kernel_size: BroadcastingList1[int],
        stride: Optional[BroadcastingList1[int]] = None,  # noqa: UP045
        padding: BroadcastingList1[int] = 0,  # type: ignore[assignment]
        dilation: BroadcastingList1[int] = 1,  # type: ignore[assignment]
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Tensor:
        values = bare(input, kernel_size, stride, padding, dilation, ceil_mode)
        if input.is_floating_point() and not bool(is_all_finite(_widened(input))):
            best = bare(grades_of(input), kernel_size, stride, padding, dilation, ceil_mode)
            values = with_grades(values, best)
        return values

    def with_indices(
        input: Tensor,
        kernel_size: BroadcastingList1[int],
        stride: Optional[BroadcastingList1[int]] = None,  # noqa: UP045
        padding: BroadcastingList1[int] = 0,  # type: ignore[assignment]
        dilation: BroadcastingList1[int] = 1,  # type: ignore[assignment]
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> tuple[Tensor, Tensor]:
        values, indices = bare_with_indices(
            input, kernel_size, stride, padding, dilation, ceil_mode
        )
        if input.is_floating_point() and not bool(is_all_finite(_widened(input))):
            best = bare(grades_of(input), kernel_size, stride, padding, dilation, ceil_mode)
            values = with_grades(values, best)
        return values, indices

    return alone, with_indices


def _adaptive_max_pool(rank: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    torchs = getattr(torch.ops.aten, f"adaptive_max_pool{rank}d")

    def with_indices(
        input: Tensor,
        output_size: BroadcastingList1[int],
        return_indices: bool = False,
        rank: int = rank,
    ) -> tuple[Tensor, Tensor]:
        sizes = _each(output_size, rank)
        values, indices = torchs(input, sizes)
        if not bool(is_all_finite(_widened(input))):
            values = with_grades(values, torchs(grades_of(input), sizes)[0])
        return values, indices

    def alone(
        input: Tensor, output_size: BroadcastingList1[int], return_indices: bool = False
    ) -> Tensor:
        return with_indices(input, output_size)[0]

    return alone, with_indices


def _sums(
    input: Tensor, kernels: list[int], strides: list[int], pads: list[int], ceil_mode: bool,
    padded_with: int,
) -> Tensor:  # fmt: skip
    rank = len(kernels)
    for d in range(rank):
        overhang = min(strides[d] - 1, kernels[d] - 1 - pads[d]) if ceil_mode else 0
        inner = [0, 0] * (rank - 1 - d)
        input = torch.constant_pad_nd(input, inner + [pads[d], pads[d]], padded_with)  # noqa: RUF005
        input = torch.constant_pad_nd(input, inner + [0, overhang])  # noqa: RUF005
    for d in range(rank):
        input = sliding_sums(input, d - rank, kernels[d], strides[d], 1)
    return input


def _avg_pool(rank: int) -> Callable[..., Any]:
    torchs = getattr(torch.ops.aten, f"avg_pool{rank}d")
    torchs_2d_or_3d = getattr(torch.ops.aten, f"avg_pool{max(rank, 2)}d")

    def average(
        input: Tensor,
        kernel_size: BroadcastingList1[int],
        stride: Optional[BroadcastingList1[int]] = None,  # noqa: UP045
        padding: BroadcastingList1[int] = 0,  # type: ignore[assignment]
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        rank: int = rank,
    ) -> Tensor:
        kernels, pads = _each(kernel_size, rank), _each(padding, rank)
        strides, source = _strides(stride, kernels), _widened(input)
        taps = kernels[0] * (kernels[1] if rank > 1 else 1) * (kernels[2] if rank > 2 else 1)
        # torch adds up long windows term by term, and its ONNX exporter drops the divisor.
        is_plain = taps <= precision.MAX_SUMMED and divisor_override is None
        if input.dtype != torch.int64 and (is_plain or not input.is_floating_point()):
            if divisor_override is None:
                result = torchs(source, kernels, strides, pads, ceil_mode, count_include_pad)
            else:
                result = torchs_2d_or_3d(
                    source, kernels, strides, pads, ceil_mode, True, divisor_override
                )
            return _narrowed(result, input)
        if divisor_override is None:
            ones = torch.ones_like(source)
            counts = _sums(ones, kernels, strides, pads, ceil_mode, int(count_include_pad))
        else:
            assert divisor_override != 0, "divisor_override must not be 0"
            counts = source.new_full((), divisor_override)
        if input.is_floating_point():
            return _narrowed(_sums(source, kernels, strides, pads, ceil_mode, 0) / counts, input)
        upper, lower = [
            _sums(half, kernels, strides, pads, ceil_mode, 0) for half in halves_of(source)
        ]
        return quotient_of_halves(upper, lower, [counts.abs()], 1) * counts.sign()

    return average


def _adaptive_avg_pool(rank: int) -> Callable[..., Any]:
    torchs = getattr(F, f"adaptive_avg_pool{rank}d")

    def adaptive_average(
        input: Tensor, output_size: BroadcastingList1[int], rank: int = rank
    ) -> Tensor:
        sizes = _each(output_size, rank)
        inputs = (
            input.size(-1)
            * (input.size(-2) if rank > 1 else 1)
            * (input.size(-3) if rank > 2 else 1)
        )
        outputs = sizes[0] * (sizes[1] if rank > 1 else 1) * (sizes[2] if rank > 2 else 1)
        if outputs > 1 and inputs > precision.MAX_SUMMED * outputs and input.is_floating_point():
            return torchs(input.double(), sizes).to(input.dtype)
        return torchs(input, sizes)

    return adaptive_average


# By the name of torch's function. A maximum has a pair: without indices, and with them.
FUNCTIONS: dict[str, Any] = {
    f"{family}{rank}d": make(rank)
    for family, make in [
        ("max_pool", _mended_max_pool), ("adaptive_max_pool", _adaptive_max_pool),
        ("avg_pool", _avg_pool), ("adaptive_avg_pool", _adaptive_avg_pool),
    ]
    for rank in (1, 2, 3)
}  # fmt: skip
BARE_MAXIMA = {rank: _max_pool(rank) for rank in (1, 2, 3)}

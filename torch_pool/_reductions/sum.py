"""Sum and mean."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_pool._base.arithmetic import halves_of, quotient_of_halves
from torch_pool._base.check import PoolError
from torch_pool._base.dtypes import average_dtype, widened
from torch_pool._base.symbolic import statically_known
from torch_pool._decompose.padded_input import PaddedInput, element_counts, padded_input
from torch_pool._decompose.precision import as_doubles
from torch_pool._decompose.sums import averages, over_tap_counts, sums, sums_backward, tap_counts
from torch_pool._geometry.pooling import Pooling
from torch_pool._geometry.windows import Windows, input_shape_of, taps_in
from torch_pool._reductions.reduction import Needs, Reduction
from torch_pool._runtime.operators import call

_MASK = Needs(mask=True)


def _padded_input(shape: Sequence[int], pooling: Pooling, mask: Tensor | None) -> PaddedInput:
    """Zeros add nothing to a sum, so they are left out."""
    mode = "ignore" if pooling.padding_mode == "zeros" else pooling.padding_mode
    return padded_input(shape, pooling.windows, mode, mask)


class Sum(Reduction):
    is_linear = True

    def result_dtype(self, pooling: Pooling, input: torch.dtype) -> torch.dtype:
        return input if input.is_floating_point or input == torch.uint64 else torch.int64

    def needs(self, pooling: Pooling) -> Needs:
        return _MASK

    def backward(self, pooling: Pooling, grad_output: Tensor, *saved: Any) -> Tensor:
        """The inputs of a global pooling have the same gradient, so they can share its memory."""
        if saved[1] is not None or pooling.for_one_input is None:
            return super().backward(pooling, grad_output, *saved)
        share = super().backward(pooling.for_one_input, grad_output, *saved)
        return share.expand(*input_shape_of(share.shape, pooling.windows))

    def decomposed(
        self, pooling: Pooling, input: Tensor, mask: Tensor | None, with_indices: bool
    ) -> list[Tensor]:
        padded = _padded_input(input.shape, pooling, mask)
        terms = widened(input) if input.is_floating_point() else input.long()
        return [sums(padded.of(terms, 0), padded.windows)]

    def decomposed_backward(
        self, pooling: Pooling, grad_output: Tensor, input: Any, mask: Tensor | None
    ) -> Tensor:
        padded = _padded_input(input_shape_of(grad_output.shape, pooling.windows), pooling, mask)
        return padded.input_gradient(sums_backward(widened(grad_output), padded.windows))


def _counts_padding(pooling: Pooling) -> bool:
    return pooling.count_include_pad or pooling.padding_mode != "ignore"


def _divided(values: Tensor, pooling: Pooling, mask: Tensor | None) -> Tensor:
    if pooling.divisor is not None:
        return values if statically_known(pooling.divisor == 1) else values / pooling.divisor
    if mask is None:
        return over_tap_counts(values, pooling.windows, _counts_padding(pooling))
    return values / element_counts(pooling, mask, values.device).clamp(min=1).to(values.dtype)


def _sums_exactly_in_floats(input: Tensor, windows: Windows) -> bool:
    largest = 1 if input.dtype == torch.bool else 256**input.dtype.itemsize
    return statically_known(largest * taps_in(windows.axes) <= 2**24)


def _int64_mean(pooling: Pooling, input: Tensor, mask: Tensor | None) -> Tensor:
    """Sums the elements' halves apart, since the whole sum may not fit."""
    padded, windows, bits = _padded_input(input.shape, pooling, mask), pooling.windows, 31
    if pooling.divisor is not None:
        size = abs(pooling.divisor)
        if statically_known(size > 2**62):
            raise PoolError(
                f"divisor_override must be within 2**62 of 0 for int64 here, got {pooling.divisor}"
            )
        counts, bits = [input.new_full((), size)], 31 if size <= 2**32 else 1
    elif mask is not None:
        counts = [element_counts(pooling, mask, input.device).long()]
    elif windows.footprint is not None:
        counts = [tap_counts(windows, _counts_padding(pooling), input.device, torch.int64)]
    else:  # one for each axis, since their product may overflow
        how = (_counts_padding(pooling), input.device, torch.int64)
        counts = [tap_counts(windows.with_axes([axis]), *how) for axis in windows.axes]
    upper, lower = (sums(half, padded.windows) for half in halves_of(padded.of(input, 0)))
    quotients = quotient_of_halves(upper, lower, [each.clamp(min=1) for each in counts], bits)
    return -quotients if pooling.divisor is not None and pooling.divisor < 0 else quotients


class Mean(Sum):
    def result_dtype(self, pooling: Pooling, input: torch.dtype) -> torch.dtype:
        return average_dtype(input)

    def decomposed(
        self, pooling: Pooling, input: Tensor, mask: Tensor | None, with_indices: bool
    ) -> list[Tensor]:
        if input.dtype == torch.int64:
            return [_int64_mean(pooling, input, mask)]
        if input.dtype == torch.uint64:
            input = as_doubles(input)
        if not input.is_floating_point() and _sums_exactly_in_floats(input, pooling.windows):
            input = input.float()
        if input.is_floating_point() and mask is None and pooling.divisor is None:
            padded = _padded_input(input.shape, pooling, None)
            source = padded.of(widened(input), 0)
            return [averages(source, padded.windows, _counts_padding(pooling))]
        (totals,) = super().decomposed(pooling, input, mask, False)
        return [_divided(totals if totals.is_floating_point() else totals.float(), pooling, mask)]

    def decomposed_backward(
        self, pooling: Pooling, grad_output: Tensor, input: Any, mask: Tensor | None
    ) -> Tensor:
        shares = _divided(widened(grad_output), pooling, mask)
        return super().decomposed_backward(pooling, shares, input, mask)


SUM, MEAN = Sum("sum"), Mean("mean")


def count_by_kernels(pooling: Pooling, mask: Tensor | None, like: Tensor) -> Tensor:
    """`element_counts` in float64, for a derivative rule. `like` has the input's rank."""
    windows, mode = pooling.windows.with_order(()), pooling.padding_mode
    shape = input_shape_of([1] * like.dim() if mask is None else mask.shape, windows)
    ones = torch.ones(shape, dtype=torch.float64, device=like.device)
    counts = call("pool", Pooling(SUM.name, windows, mode), ones, mask)
    if mode != "zeros":
        return counts
    inner, every = (
        call("pool", Pooling(SUM.name, windows, m), ones, None) for m in ("ignore", "replicate")
    )
    return counts + every - inner

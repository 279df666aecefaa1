"""Variance and standard deviation.

The kernels have the value and the gradient. All other derivatives come from the textbook formulas
in float64, which lose no more to cancellation than the input has already lost to rounding.
"""

import math
from typing import Any

import torch
from torch import Tensor

from torch_pool._base.torch_private import is_in_forward_mode
from torch_pool._decompose.fold import fold
from torch_pool._decompose.gather import Fields
from torch_pool._decompose.padded_input import padded_input
from torch_pool._decompose.precision import as_doubles
from torch_pool._geometry.pooling import Pooling
from torch_pool._reductions.reduction import Needs, Reduction
from torch_pool._reductions.sum import SUM, count_by_kernels
from torch_pool._runtime.operators import call, dispatch

_KEPT_MOMENTS = 3
_LOWER_BITS = 2**11


def _join(counts: Tensor, anchors: Tensor, rests: Tensor, squares: Tensor) -> Fields:
    """See Note [Variance] in csrc/core/reductions/variance.h for the four fields."""
    count = counts.sum(-1, keepdim=True)
    anchor = anchors.gather(-1, counts.argmax(-1, keepdim=True))
    means = torch.where(counts > 0, (anchors - anchor) + rests, 0)
    rest = (counts * means).sum(-1, keepdim=True) / count.clamp(min=1)
    deviations = torch.where(counts > 0, means - rest, 0)
    square = (squares + counts * deviations * deviations).sum(-1, keepdim=True)
    return [field.squeeze(-1) for field in (count, anchor, rest, square)]


def _has_variance(counts: Tensor, pooling: Pooling) -> Tensor:
    return (counts > pooling.correction) & (counts >= pooling.min_count)


def _sum_of(pooling: Pooling) -> Pooling:
    return Pooling(SUM.name, pooling.windows, pooling.padding_mode)


def _along_deviations(
    pooling: Pooling, tangent: Tensor, values: Tensor, means: Tensor, mask: Any
) -> Tensor:
    """For each window, the sum of `tangent * (value - mean)`."""
    products, sums = (
        call("pool", _sum_of(pooling), each, mask) for each in (tangent * values, tangent)
    )
    return products - sums * means


def _spread_deviations(
    pooling: Pooling, weights: Tensor, values: Tensor, means: Tensor, mask: Any
) -> Tensor:
    """For each input, the sum over its windows of `weight * (value - mean)`."""
    sums, products = (
        call("pool_backward", _sum_of(pooling), each, None, mask, None)
        for each in (weights, weights * means)
    )
    return values * sums - products


class Variance(Reduction):
    is_curved = True

    def __init__(self, name: str, takes_root: bool) -> None:
        super().__init__(name)
        self.takes_root = takes_root

    def result_dtype(self, pooling: Pooling, input: torch.dtype) -> torch.dtype:
        return input if input.is_floating_point else torch.float32

    def needs(self, pooling: Pooling) -> Needs:
        return Needs(input=True, mask=True, kept=True)

    def empty_kept(self, pooling: Pooling, values: Tensor) -> Tensor:
        order = (values.dim(), *(pooling.windows.order or range(values.dim())))
        dtype = torch.promote_types(values.dtype, torch.float32)
        shape = (*values.shape, _KEPT_MOMENTS)
        return torch.empty_permuted(shape, order, dtype=dtype, device=values.device)

    def backward(self, pooling: Pooling, grad_output: Tensor, *saved: Any) -> Tensor:
        may_need_curvature = torch.is_grad_enabled() or is_in_forward_mode()
        return (dispatch if may_need_curvature else call)(
            "pool_backward", pooling, grad_output, *saved
        )

    def jvp(self, pooling: Pooling, tangent: Tensor, *saved: Any) -> Tensor:
        input, mask, _ = saved
        values, _, means, slopes, _ = self._linearized(pooling, input, mask)
        changes = _along_deviations(pooling, tangent.double(), values, means, mask)
        return (torch.where(slopes == 0, 0, changes) * slopes).to(input.dtype)

    def curvature(
        self, pooling: Pooling, grad_output: Tensor, tangent: Tensor, *saved: Any
    ) -> Tensor:
        input, mask, _ = saved
        values, counts, means, slopes, results = self._linearized(pooling, input, mask)
        weights, tangent = (
            torch.where(slopes == 0, 0, grad_output.double()) * slopes,
            tangent.double(),
        )
        mean_changes = call("pool", _sum_of(pooling), tangent, mask) / counts
        total = _spread_deviations(pooling, weights, tangent, mean_changes, mask)
        if self.takes_root:  # whose slope falls as the result rises
            changes = _along_deviations(pooling, tangent, values, means, mask) * slopes
            rates = changes / torch.where(slopes == 0, 1, results)
            total = total - _spread_deviations(pooling, weights * rates, values, means, mask)
        return total.to(input.dtype)

    def _linearized(
        self, pooling: Pooling, input: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, ...]:
        """Values, counts, means, slopes and results. A derivative is `slope * (value - mean)`."""
        results = call("pool", pooling, input.double(), mask)
        values = input.double().nan_to_num(0, 0, 0)
        counts = count_by_kernels(pooling, mask, input)
        means = call("pool", _sum_of(pooling), values, mask) / counts.clamp(min=1)
        has_slope = _has_variance(counts, pooling)
        if self.takes_root:
            has_slope, run = has_slope & (results != 0), results
        else:
            run = torch.where(results.isnan(), math.nan, 0.5)
        run = torch.where(has_slope, run, 1) * torch.where(
            has_slope, counts - pooling.correction, 1
        )
        return values, counts.clamp(min=1), means, has_slope / run, results

    def decomposed(
        self, pooling: Pooling, input: Tensor, mask: Tensor | None, with_indices: bool
    ) -> list[Tensor]:
        padded = padded_input(input.shape, pooling.windows, pooling.padding_mode, mask)
        # A double holds the square of every float32, but only the upper bits of an int64.
        lower_bits = input % _LOWER_BITS if input.dtype == torch.int64 else None
        source = padded.of(as_doubles(input if lower_bits is None else input - lower_bits), 0)
        # What is not finite is set aside, lest it spoil the gradient of a window that gives none.
        flaws = (source - source).detach()
        source = source.nan_to_num(0, 0, 0)
        anchors = source.detach()
        rests = source - anchors if lower_bits is None else padded.of(as_doubles(lower_bits), 0)
        fields = [padded.masked(torch.ones_like(anchors), 0), anchors, rests, flaws]
        counts, _, _, squares = fold(_join, [0, 0, 0, 0], fields, padded.windows)
        exists = _has_variance(counts, pooling)
        result = torch.where(exists, squares, 0) / torch.where(
            exists, counts - pooling.correction, 1
        )
        result = result * (1 + 0 * torch.where(result.isnan(), result, 0).detach())  # a NaN slope
        if self.takes_root:
            result = torch.where(result == 0, 0, torch.where(result == 0, 1, result).sqrt())
        return [torch.where(exists, result, math.nan)]


VAR, STD = Variance("var", takes_root=False), Variance("std", takes_root=True)

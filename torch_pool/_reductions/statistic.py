"""What all statistics share: each is a function of a window's variances and covariances.

The kernels have the value and the gradient. All other derivatives come from the textbook formulas
in float64, which lose no more to cancellation than the input has already lost to rounding.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from torch_pool._base.torch_private import is_in_forward_mode
from torch_pool._decompose.moments import window_moments
from torch_pool._geometry.memory_order import empty_stack
from torch_pool._geometry.pooling import Pooling
from torch_pool._reductions.reduction import Reduction
from torch_pool._reductions.sum import SUM, count_by_kernels
from torch_pool._runtime.operators import call, dispatch

# A number for each window and each pair of inputs, in either order. Those left out are zero.
Matrix: TypeAlias = dict[tuple[int, int], Any]
Tangents: TypeAlias = Sequence[Tensor | None]


class Statistic(Reduction):
    """`saved` is the input, the mask, the kept tensor, and the second input or None."""

    kept = 0  # numbers for each window

    def correction(self, pooling: Pooling) -> float:
        """That of its covariances."""
        return pooling.parameters[0]

    def exists(self, pooling: Pooling, covariances: Matrix) -> Tensor | bool:
        """Whether a window that has enough elements has a result."""
        return True

    def is_smooth(self, pooling: Pooling, covariances: Matrix) -> Tensor | bool:
        """Whether it also has a gradient. The three methods below need be right only there."""
        return self.exists(pooling, covariances)

    def value(self, pooling: Pooling, covariances: Matrix) -> Tensor:
        raise NotImplementedError

    def slopes(self, pooling: Pooling, covariances: Matrix) -> Matrix:
        """The gradient of input i has the term `slopes[i, j] * deviation[j] / degrees`."""
        raise NotImplementedError

    def slope_changes(self, pooling: Pooling, covariances: Matrix, changes: Matrix) -> Matrix:
        """How the slopes follow small changes of the covariances; empty if they are constant."""
        return {}

    def result_dtype(self, pooling: Pooling, input: torch.dtype) -> torch.dtype:
        return input if input.is_floating_point else torch.float32

    def empty_kept(self, pooling: Pooling, values: Tensor) -> Tensor:
        windows, dtype = pooling.windows, torch.promote_types(values.dtype, torch.float32)
        order = windows.order
        if windows.footprint is not None:  # the kernels then take the pooled dimensions in order
            pooled = [values.dim() + axis.dim for axis in windows.axes]
            in_turn = iter(pooled)
            order = tuple([next(in_turn) if d in pooled else d for d in order])
        return empty_stack(values, order, self.kept, dtype)

    def backward(self, pooling: Pooling, grad_output: Tensor, *saved: Any) -> Tensor:
        may_need_curvature = torch.is_grad_enabled() or is_in_forward_mode()
        return (dispatch if may_need_curvature else call)(
            "pool_backward", pooling, grad_output, *saved
        )

    def gradient(self, pooling: Pooling, grad_outputs: Tangents, *saved: Any) -> Tensor | None:
        """Of input `pooling.which`, from those of all results."""
        first = grad_outputs[0]
        return None if first is None else self.backward(pooling, first, *saved)

    def jvps(self, pooling: Pooling, tangents: Tangents, *saved: Any) -> list[Tensor]:
        """Of all results."""
        at = _Linearized(self, pooling, *saved)
        terms = [
            slope * at.along_deviations(tangent, j)
            for (i, j), slope in at.slopes.items()
            if (tangent := tangents[i]) is not None
        ]
        return [at.scaled(sum(terms[1:], terms[0])).to(saved[0].dtype)]

    def curvature(
        self, pooling: Pooling, which: int, grad_output: Tensor, tangents: Tangents, *saved: Any
    ) -> Tensor:
        """How the gradient of input `which` changes as the inputs move along the tangents."""
        at = _Linearized(self, pooling, *saved)
        weights, total = at.scaled(grad_output.double()), torch.zeros_like(at.values[which])
        for (i, j), slope in at.slopes.items():
            if i == which and (tangent := tangents[j]) is not None:
                total = total + at.spread_deviations(weights * slope, tangent.double())
        changes = self.slope_changes(pooling, at.covariances, _Changes(at, tangents))
        for (i, j), change in changes.items():
            if i == which:
                total = total + at.spread_deviations(weights * change, at.values[j])
        return total.to(saved[0].dtype)

    def decomposed_results(
        self, pooling: Pooling, inputs: Sequence[Tensor], mask: Tensor | None
    ) -> list[Tensor]:
        counts, products = window_moments(inputs, pooling, mask)
        has_enough = _has_enough(counts, self.correction(pooling), pooling)
        degrees = torch.where(has_enough, counts - self.correction(pooling), 1)
        covariances = {
            pair: torch.where(has_enough, product, 0) / degrees
            for pair, product in products.items()
        }
        is_smooth = has_enough & self.is_smooth(pooling, covariances)
        flaws = _flaws(covariances, len(inputs))
        result = self.value(pooling, _where_smooth(is_smooth, covariances)) * flaws
        result = torch.where(is_smooth, result, 0)
        return [torch.where(has_enough & self.exists(pooling, covariances), result, math.nan)]


def _has_enough(counts: Tensor, correction: float, pooling: Pooling) -> Tensor:
    return (counts > correction) & (counts >= pooling.min_count)


def _where_smooth(is_smooth: Tensor, covariances: Matrix) -> Matrix:
    """With harmless numbers elsewhere, so that no NaN reaches a gradient from there."""
    return {pair: torch.where(is_smooth, each, 1) for pair, each in covariances.items()}


def _flaws(covariances: Matrix, inputs: int) -> Tensor:
    """NaN for the windows that hold a NaN or an infinity, and 1 for the others."""
    joint = covariances[0, inputs - 1].detach()
    return torch.where(joint.isnan(), joint, 1)


class _Linearized:
    """A statistic at its inputs, in float64."""

    def __init__(
        self, statistic: Statistic, pooling: Pooling, input: Tensor, mask: Any, _: Any, other: Any
    ) -> None:
        inputs = [each.double() for each in (input, other) if each is not None]
        correction, windows, mode = (
            statistic.correction(pooling),
            pooling.windows,
            pooling.padding_mode,
        )
        self.sum, self.mask = Pooling(SUM.name, windows, mode), mask
        self.values = [each.nan_to_num(0, 0, 0) for each in inputs]
        counts = count_by_kernels(pooling, mask, input)
        self.counts = counts.clamp(min=1)
        covariances: Matrix = {}
        for i, j in itertools.combinations_with_replacement(range(len(inputs)), 2):
            name, second = ("var", None) if i == j else ("cov", inputs[j])
            own = Pooling(name, windows, mode, pooling.min_count, parameters=(correction,))
            covariances[i, j] = covariances[j, i] = dispatch("pool", own, inputs[i], mask, second)
        is_smooth = _has_enough(counts, correction, pooling)
        self.is_smooth = is_smooth & statistic.is_smooth(pooling, covariances)
        self.covariances = _where_smooth(self.is_smooth, covariances)
        self.scale = _flaws(self.covariances, len(inputs)) / torch.where(
            self.is_smooth, counts - correction, 1
        )
        self.slopes = statistic.slopes(pooling, self.covariances)

    def scaled(self, numbers: Tensor) -> Tensor:
        """Over the degrees of freedom, and zero for the windows that have no gradient."""
        return torch.where(self.is_smooth, numbers, 0) * self.scale

    def _sums(self, values: Tensor) -> Tensor:
        return call("pool", self.sum, values, self.mask)

    def along_deviations(self, tangent: Tensor, j: int) -> Tensor:
        """For each window, the sum of `tangent * (value - mean)` in input j."""
        tangent, values = tangent.double(), self.values[j]
        sums = self._sums(tangent * values) - self._sums(tangent) * self._sums(values) / self.counts
        return torch.where(self.is_smooth, sums, 0)

    def spread_deviations(self, weights: Tensor, values: Tensor) -> Tensor:
        """For each input, the sum over its windows of `weight * (value - mean)`."""
        sums, products = (
            call("pool_backward", self.sum, each, None, self.mask, None)
            for each in (weights, weights * self._sums(values) / self.counts)
        )
        return values * sums - products


class _Changes(dict[tuple[int, int], Any]):
    """Of the covariances, as the inputs move along the tangents. Each is found when asked for."""

    def __init__(self, at: _Linearized, tangents: Tangents) -> None:
        self.at, self.tangents = at, tangents

    def __missing__(self, pair: tuple[int, int]) -> Any:
        total: Any = 0
        for i, j in {pair, pair[::-1]}:
            if (tangent := self.tangents[i]) is not None:
                total = total + self.at.along_deviations(tangent, j) * (2 if i == j else 1)
        return total * self.at.scale

"""Variance and standard deviation."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from torch_pool._base import check
from torch_pool._decompose.precision import as_doubles
from torch_pool._geometry.pooling import Pooling
from torch_pool._reductions.statistic import Matrix, Statistic, Tangents
from torch_pool._reductions.sum import MEAN


class Variance(Statistic):
    kept = 3

    def options(self, **own: Any) -> dict[str, Any]:
        return {"parameters": (float(check.correction(own["correction"])),)}

    def value(self, pooling: Pooling, covariances: Matrix) -> Tensor:
        return covariances[0, 0]

    def slopes(self, pooling: Pooling, covariances: Matrix) -> Matrix:
        return {(0, 0): 2}


class Deviation(Variance):
    def is_smooth(self, pooling: Pooling, covariances: Matrix) -> Tensor:
        return covariances[0, 0] != 0

    def value(self, pooling: Pooling, covariances: Matrix) -> Tensor:
        return covariances[0, 0].sqrt()

    def slopes(self, pooling: Pooling, covariances: Matrix) -> Matrix:
        return {(0, 0): covariances[0, 0].rsqrt()}

    def slope_changes(self, pooling: Pooling, covariances: Matrix, changes: Matrix) -> Matrix:
        variance = covariances[0, 0]
        return {(0, 0): changes[0, 0] / variance * variance.rsqrt() / -2}


def _mean_of(pooling: Pooling) -> Pooling:
    own = (pooling.windows, pooling.padding_mode, pooling.min_count)
    return Pooling(MEAN.name, *own, count_include_pad=False)


class VarianceAndMean(Variance):
    """The mean's derivatives are those of an average, so a NaN variance does not reach them."""

    results = 2

    def gradient(self, pooling: Pooling, grad_outputs: Tangents, *saved: Any) -> Tensor | None:
        total, of_mean = super().gradient(pooling, grad_outputs, *saved), grad_outputs[1]
        if of_mean is None:
            return total
        gradient = MEAN.backward(_mean_of(pooling), of_mean, None, saved[1], None)
        return gradient if total is None else total + gradient

    def jvps(self, pooling: Pooling, tangents: Tangents, *saved: Any) -> list[Tensor]:
        assert tangents[0] is not None
        of_mean = MEAN.jvp(_mean_of(pooling), tangents[0], None, saved[1], None)
        return [*super().jvps(pooling, tangents, *saved), of_mean]

    def decomposed_results(
        self, pooling: Pooling, inputs: Sequence[Tensor], mask: Tensor | None
    ) -> list[Tensor]:
        means = MEAN.decomposed(_mean_of(pooling), as_doubles(inputs[0]), mask, False)
        return [*super().decomposed_results(pooling, inputs, mask), *means]


VAR, STD, VAR_MEAN = Variance("var"), Deviation("std"), VarianceAndMean("var_mean")

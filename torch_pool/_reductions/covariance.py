"""Covariance and correlation of two inputs."""

from typing import Any

import torch
from torch import Tensor

from torch_pool._base import check
from torch_pool._geometry.pooling import Pooling
from torch_pool._reductions.statistic import Matrix, Statistic
from torch_pool._reductions.variance import Variance


class Covariance(Variance):
    kept = 5

    def value(self, pooling: Pooling, covariances: Matrix) -> Tensor:
        return covariances[0, 1]

    def slopes(self, pooling: Pooling, covariances: Matrix) -> Matrix:
        return {(0, 1): 1, (1, 0): 1}


def _squared_divisor(pooling: Pooling, covariances: Matrix) -> Tensor:
    product = covariances[0, 0] * covariances[1, 1]
    # ONNX would round a plain number to float32.
    return product + torch.tensor(pooling.parameters[0], dtype=product.dtype, device=product.device)


class Correlation(Statistic):
    kept = 7

    def options(self, **own: Any) -> dict[str, Any]:
        return {"parameters": (float(check.eps(own["eps"])),)}

    def correction(self, pooling: Pooling) -> float:
        return 0.0

    def exists(self, pooling: Pooling, covariances: Matrix) -> Tensor:
        return _squared_divisor(pooling, covariances) != 0

    def value(self, pooling: Pooling, covariances: Matrix) -> Tensor:
        rough = covariances[0, 1] / _squared_divisor(pooling, covariances).sqrt()
        return rough + (rough.clamp(-1, 1) - rough).detach()

    def slopes(self, pooling: Pooling, covariances: Matrix) -> Matrix:
        squared = _squared_divisor(pooling, covariances)
        across = squared.rsqrt()
        factor = -covariances[0, 1] * across
        own = {(i, i): factor * (covariances[1 - i, 1 - i] / squared) for i in (0, 1)}
        return {(0, 1): across, (1, 0): across, **own}

    def slope_changes(self, pooling: Pooling, covariances: Matrix, changes: Matrix) -> Matrix:
        squared = _squared_divisor(pooling, covariances)
        across, own = squared.rsqrt(), [changes[0, 0], changes[1, 1]]
        # The divisor grows by this share.
        growth = (own[0] * covariances[1, 1] + own[1] * covariances[0, 0]) / (2 * squared)
        factor = -covariances[0, 1] * across
        factor_change = -changes[0, 1] * across - 3 * factor * growth
        result = {(0, 1): -across * growth, (1, 0): -across * growth}
        for i in (0, 1):
            result[i, i] = (
                factor_change * covariances[1 - i, 1 - i] + factor * own[1 - i]
            ) / squared
        return result


COV, CORR = Covariance("cov"), Correlation("corr")

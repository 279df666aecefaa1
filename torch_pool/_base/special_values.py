"""The steps that mend a maximum in an exported graph. TorchScript compiles these too.

Note [Special values]
ONNX Runtime's `MaxPool` may skip a NaN, and gives -3.4e38 for a window of -inf. A second maximum,
over the elements' grades, finds those windows, but the two take six times as long as one. So a
graph first adds up the input, and takes the bare maximum if that sum is finite.
"""

import math

import torch
from torch import Tensor


def is_all_finite(input: Tensor) -> Tensor:
    """False too if the sum overflows. ONNX Runtime shares out only a sum that has many results."""
    return input.sum(-1).sum().isfinite()


def grades_of(input: Tensor) -> Tensor:
    """2 for a NaN, 0 for -inf, and 1 for the rest."""
    return torch.where(input.isnan(), 2, (input > -math.inf).to(input.dtype))


def with_grades(maxima: Tensor, best_grades: Tensor) -> Tensor:
    return maxima + torch.where(best_grades > 1, math.nan, best_grades.clamp(min=0).log())

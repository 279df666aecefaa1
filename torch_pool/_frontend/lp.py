"""Lp pooling, as torch defines it: a root of the sum of powers."""

import math
from typing import Any

import numpy
import torch
import torch.nn.functional as F
from torch import Tensor

from torch_pool._base import check
from torch_pool._base.check import Ints, PoolError
from torch_pool._base.dtypes import HALVES, average_dtype, widened
from torch_pool._base.torch_private import is_exporting, may_be_differentiated
from torch_pool._frontend import exported
from torch_pool._frontend.drop_in import autocast

_NUMBERS: Any = (int, float, Tensor, numpy.number, torch.SymInt, torch.SymFloat)


def lp_pool(
    rank: int,
    pools: tuple[Any, Any],
    input: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None,
    ceil_mode: bool,
) -> Tensor:
    """`pools` are the public average and maximum of this rank."""
    average, maximum = pools
    if isinstance(norm_type, bool) or not isinstance(norm_type, _NUMBERS):
        raise TypeError(f"norm_type must be a number, got {norm_type!r}")
    window = (kernel_size, stride, 0, 1, ceil_mode)
    if not isinstance(norm_type, Tensor):  # a tensor may be learned
        if norm_type == 0:
            raise PoolError("norm_type must not be 0")
        if abs(norm_type) == math.inf:
            sizes = input.abs() if norm_type > 0 else -input.abs()
            largest = maximum(sizes, kernel_size, stride, ceil_mode=ceil_mode)
            return largest if norm_type > 0 else -largest
    if rank == 3:
        input = autocast(input)
    if is_exporting() and exported.leaves_lp(input, rank, window):
        return getattr(F, f"lp_pool{rank}d")(input, norm_type, kernel_size, stride, ceil_mode)
    if input.is_floating_point() and not isinstance(norm_type, Tensor):
        norm_type = float(norm_type)  # torch cannot differentiate a symbolic int power
    powers = widened(input.to(average_dtype(input.dtype))).pow(norm_type)
    means = average(powers, kernel_size, stride, ceil_mode=ceil_mode)
    taps = math.prod(check.positives("kernel_size", kernel_size, rank))
    if may_be_differentiated(means):  # as in torch, a zero passes none of the root's infinite slope
        means = torch.where(means == 0, 0, means)
    result = (means * float(taps)).pow(1.0 / norm_type)
    narrows = input.dtype in HALVES and not (input.is_cuda and torch.is_autocast_enabled("cuda"))
    return result.to(input.dtype) if narrows else result

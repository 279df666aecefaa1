"""Quantiles at a `q` that is a tensor, and so may be learned."""

import dataclasses

import torch
from torch import Tensor

from torch_pool._base.dtypes import widened
from torch_pool._base.torch_private import may_be_differentiated
from torch_pool._decompose.padded_input import element_counts
from torch_pool._pooling.route import Prepared


def with_slope(call: Prepared, q: Tensor, input: Tensor, mask: Tensor | None) -> Tensor:
    """Runs the call, whose own `q` is detached, and adds a zero that has the derivatives in `q`."""
    result = call.run(input, mask)
    if call.pooling.interpolation != "linear" or not may_be_differentiated(q):
        return result
    wide = widened(result)
    # A neighbour that is an integer cannot be NaN, so it takes no `min_count`.
    sides = [
        dataclasses.replace(call.pooling, interpolation=side, min_count=0)
        for side in ("lower", "higher")
    ]
    lower, higher = (call._replace(pooling=side).run(input, mask).to(wide.dtype) for side in sides)
    slopes = (higher - lower) * (element_counts(call.pooling, mask, input.device) - 1).to(
        wide.dtype
    )
    slopes = torch.where(slopes.isfinite() & wide.isfinite(), slopes, 0)
    return (wide + (q - q.detach()).to(wide) * slopes).to(result.dtype)

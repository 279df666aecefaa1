"""From the forms of `q` to one selection. A `q` that is a tensor may be learned."""

import dataclasses
from typing import Any

import torch
from torch import Tensor

from torch_pool._base import check
from torch_pool._base.dtypes import widened
from torch_pool._base.torch_private import may_be_differentiated
from torch_pool._decompose.padded_input import element_counts
from torch_pool._frontend import general
from torch_pool._geometry.pooling import quantile_parameters
from torch_pool._pooling.route import Prepared
from torch_pool._reductions.rank import QUANTILE


def _stacked_first(result: Tensor) -> Tensor:
    return result.movedim(-1, 0)


def _as_stack(result: Tensor) -> Tensor:
    return result[None]


def pool(q: Any, interpolation: Any, input: Tensor, mask: Tensor | None, *rest: Any) -> Any:
    """`rest` is as for `general.pool`."""
    is_sequence = check.is_sequence(q)
    entries: list[Any] = check.quantiles(q) if is_sequence else [check.quantile(q)]
    kinds = [entry.dtype if isinstance(entry, Tensor) else None for entry in entries]
    if any(kind != kinds[0] for kind in kinds):  # each precision picks its own elements
        calls = [pool(entry, interpolation, input, mask, *rest) for entry in entries]
        return torch.stack([c.run(input, mask) if isinstance(c, Prepared) else c for c in calls])
    learned = None if kinds[0] is None else torch.stack(entries)
    fixed = entries if learned is None else learned.detach()
    call = general.pool(QUANTILE, input, mask, *rest, q=fixed, interpolation=interpolation)
    if is_sequence:
        call = call._replace(finish=_stacked_first if len(entries) > 1 else _as_stack)
    if learned is None:
        return call
    result = call.run(input, mask)
    if interpolation != "linear" or not may_be_differentiated(learned):
        return result
    return _with_slope(result, call, learned, input, mask)


def _with_slope(
    result: Tensor, call: Prepared, q: Tensor, input: Tensor, mask: Tensor | None
) -> Tensor:
    """The call's own `q` is detached, so this adds a zero that has the derivatives in `q`."""
    wide = widened(result)
    # A neighbour that is an integer cannot be NaN, so it takes no `min_count`.
    sides = [
        dataclasses.replace(call.pooling, parameters=quantile_parameters(side, q), min_count=0)
        for side in ("lower", "higher")
    ]
    lower, higher = (call._replace(pooling=side).run(input, mask).to(wide.dtype) for side in sides)
    counts = element_counts(call.pooling, mask, input.device)
    slopes = (higher - lower) * (counts - 1).to(wide.dtype)
    slopes = torch.where(slopes.isfinite() & wide.isfinite(), slopes, 0)
    zeros = (q - q.detach()).to(wide).reshape(-1, *[1] * (wide.dim() - 1))
    return (wide + zeros * slopes).to(result.dtype)

"""Reductions that select: quantiles, of which the median is one, the mode, and ranks."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from torch_pool._base import check
from torch_pool._base.dtypes import as_signed, from_signed_order, identity, in_signed_order, widened
from torch_pool._base.torch_private import assert_in_graph
from torch_pool._decompose import indexing
from torch_pool._decompose.gather import Fields, Join, join_at_once
from torch_pool._decompose.padded_input import PaddedInput, element_counts, padded_input
from torch_pool._decompose.precision import as_doubles
from torch_pool._geometry.memory_order import empty_stack
from torch_pool._geometry.offsets import offset_dtype
from torch_pool._geometry.pooling import Pooling, quantile_parameters
from torch_pool._reductions.reduction import Needs, Reduction, Selection
from torch_pool._reductions.sum import count_by_kernels

_ROUNDINGS = {"lower": torch.floor, "higher": torch.ceil, "nearest": torch.round}
_SIDES = ("lower", "higher")
_TIE_SHARES = {"min": 0.0, "average": 0.5, "max": 1.0}


def _winner(keys: Tensor, indices: Tensor, result: Tensor) -> Fields:
    """The index of the last NaN, or else of the first element that equals the result."""
    present, taps = indices >= 0, keys.shape[-1]
    tap = torch.arange(taps, device=keys.device)
    rating = torch.where(present & (keys == result), -1 - tap, -1 - taps)
    rating = torch.where(present & (keys != keys), tap, rating)
    return [indices.gather(-1, rating.argmax(-1, keepdim=True)).squeeze(-1)]


def _sorted(keys: Tensor, indices: Tensor) -> Any:
    """With NaNs, and taps that have no element, as the greatest number."""
    is_number = (indices >= 0) & (keys == keys)
    return torch.where(is_number, keys, identity(keys.dtype, minimum=True)).sort()


def _of_rank(q: float | Tensor, interpolation: str, keys: Tensor, indices: Tensor) -> Fields:
    last = ((indices >= 0).sum(-1, keepdim=True) - 1).clamp(min=0)
    rank = _ROUNDINGS[interpolation](_times(q, last)).long()
    return _winner(keys, indices, _sorted(keys, indices)[0].gather(-1, rank))


def _times(q: float | Tensor, counts: Tensor) -> Tensor:
    """The place among the sorted elements, as `Quantile::rank` in csrc/core/reductions/rank.h."""
    counts = as_doubles(counts)
    if not isinstance(q, Tensor):  # ONNX would round a plain number to float32
        return counts * torch.tensor(q, dtype=counts.dtype, device=counts.device)
    q = q.to(counts.device)
    places = counts * q.to(counts.dtype)
    if q.dtype != torch.float32:
        return places
    return torch.where(counts <= 2**24, as_doubles(counts.float() * q), places)


def _between(lower: Tensor, higher: Tensor, weights: Tensor) -> Tensor:
    """As `interpolated` in csrc/core/reductions/rank.h."""
    gaps = higher - lower
    is_near = gaps.isfinite()
    near = lower + weights * torch.where(is_near, gaps, 0)
    near = near + (torch.minimum(near, higher) - near).detach().nan_to_num(0, 0, 0)
    far = torch.where(lower == higher, lower, (1 - weights) * lower + weights * higher)
    return torch.where(is_near, near, far)


def _most_frequent(keys: Tensor, indices: Tensor) -> Fields:
    ordered, order = _sorted(keys, indices)
    before = ordered[..., (torch.arange(keys.shape[-1], device=keys.device) - 1).clamp(min=0)]
    groups = (ordered != before).long().cumsum(-1)
    sizes = torch.zeros_like(groups).scatter_add(
        -1, groups, (indices.gather(-1, order) >= 0).long()
    )
    first = sizes.gather(-1, groups).argmax(-1, keepdim=True)
    return _winner(keys, indices, ordered.gather(-1, first))


def _selected(pick: Join, padded: PaddedInput, input: Tensor) -> list[Tensor]:
    """The values, and their indices in the padded input."""
    source, is_float = padded.of(widened(input), 0), input.is_floating_point()
    keys = source.detach() if is_float else source.long()
    everywhere = padded.masked(indexing.every_index(source, padded.windows), -1)
    (indices,) = join_at_once(pick, [0, -1], [keys, everywhere], padded.windows)
    zero = identity(input.dtype, minimum=False) if input.dtype == torch.uint64 else 0
    values = indexing.take(source, indices, padded.windows, math.nan if is_float else zero)
    return [from_signed_order(values, input.dtype), indices]


def interpolation_of(pooling: Pooling) -> str:
    return check.INTERPOLATIONS[int(pooling.parameters[0])]


def _blends(pooling: Pooling) -> bool:
    return interpolation_of(pooling) not in _ROUNDINGS


def _q_of(pooling: Pooling) -> float | Tensor:
    """For a pooling with one result."""
    return pooling.parameters[2] if pooling.q is None else pooling.q.reshape(())


def _weights(pooling: Pooling, counts: Tensor) -> Tensor:
    """The share of the higher of the two elements that a result lies between."""
    places = _times(_q_of(pooling), (counts - 1).clamp(min=0))
    weights = places - places.floor()
    return weights if interpolation_of(pooling) == "linear" else weights.ceil() / 2


def _fields(tensor: Tensor, count: int) -> Sequence[Tensor]:
    return [tensor] if count == 1 else tensor.unbind(-1)


class Quantile(Selection):
    """If it blends, it keeps the offsets of both neighbours, and is their weighted sum."""

    def options(self, **own: Any) -> dict[str, Any]:
        """`q` is a list or a tensor. Without it, this is the median."""
        interpolation = own.get("interpolation", "lower")
        q = own.get("q", [0.5])
        check.choice("interpolation", interpolation, check.INTERPOLATIONS)
        return {
            "parameters": quantile_parameters(interpolation, q),
            "q": q if isinstance(q, Tensor) else None,
        }

    def result_dtype(self, pooling: Pooling, input: torch.dtype) -> torch.dtype:
        if input.is_floating_point or not _blends(pooling):
            return input
        return torch.float32 if input.itemsize < 4 else torch.float64

    def stacked(self, pooling: Pooling) -> int:
        return len(pooling.parameters) - 2 if pooling.q is None else int(pooling.q.numel())

    def one_of(self, pooling: Pooling, result: int) -> Pooling:
        if pooling.q is not None:
            return dataclasses.replace(pooling, q=pooling.q.reshape(-1)[result])
        own = (*pooling.parameters[:2], pooling.parameters[2 + result])
        return dataclasses.replace(pooling, parameters=own)

    def needs(self, pooling: Pooling) -> Needs:
        return Needs(mask=_blends(pooling), kept=True)

    def empty_kept(self, pooling: Pooling, values: Tensor) -> Tensor:
        stacked, dtype = self.stacked(pooling), offset_dtype(pooling)
        if stacked == 1 and not _blends(pooling):
            return super().empty_kept(pooling, values)
        one, count = _fields(values, stacked)[0], stacked * (1 + _blends(pooling))
        return empty_stack(one, pooling.windows.order, count, dtype)

    def backward(self, pooling: Pooling, grad_output: Tensor, *saved: Any) -> Tensor:
        if self.stacked(pooling) == 1 and not _blends(pooling):
            return super().backward(pooling, grad_output, *saved)
        gradients = _fields(widened(grad_output), self.stacked(pooling))
        plain, total = _for_one_winner(pooling), None
        for result, offsets, weights in self._winners(pooling, gradients[0], *saved):
            share = _weighted(gradients[result], weights)
            own = super().backward(plain, share, None, None, offsets)
            total = own if total is None else total + own
        assert total is not None
        return total.to(grad_output.dtype)

    def jvp(self, pooling: Pooling, tangent: Tensor, *saved: Any) -> Tensor:
        if self.stacked(pooling) == 1 and not _blends(pooling):
            return super().jvp(pooling, tangent, *saved)
        plain, wide, totals = _for_one_winner(pooling), widened(tangent), list[Tensor]()
        for result, offsets, weights in self._winners(pooling, wide, *saved):
            own = _weighted(super().jvp(plain, wide, None, None, offsets), weights)
            totals.append(totals.pop() + own if result < len(totals) else own)
        return (totals[0] if len(totals) == 1 else torch.stack(totals, -1)).to(tangent.dtype)

    def _winners(
        self, pooling: Pooling, like: Tensor, _: None, mask: Tensor | None, kept: Tensor
    ) -> Iterator[tuple[int, Tensor, Tensor | None]]:
        """Each one's result, offsets and weights. `like` has the input's rank."""
        counts = count_by_kernels(pooling, mask, like) if _blends(pooling) else None
        for result in range(self.stacked(pooling)):
            if counts is None:
                yield result, kept[..., result], None
                continue
            weights = _weights(self.one_of(pooling, result), counts).to(like.dtype)
            yield result, kept[..., 2 * result], 1 - weights
            yield result, kept[..., 2 * result + 1], weights

    def decomposed(
        self, pooling: Pooling, input: Tensor, mask: Tensor | None, with_indices: bool
    ) -> list[Tensor]:
        padded = padded_input(input.shape, pooling.windows, pooling.padding_mode, mask)
        q = _q_of(pooling)
        if isinstance(q, Tensor):
            assert_in_graph((q >= 0) & (q <= 1), "q must be from 0 to 1")
        if not _blends(pooling):
            pick = functools.partial(_of_rank, q, interpolation_of(pooling))
            values, indices = _selected(pick, padded, input)
            return [values, padded.input_indices(indices)] if with_indices else [values]
        lower, higher = (
            as_doubles(_selected(functools.partial(_of_rank, q, side), padded, input)[0])
            for side in _SIDES
        )
        counts = element_counts(pooling, mask, input.device)
        weights = _weights(pooling, counts)
        return [torch.where(counts > 0, _between(lower, higher, weights), math.nan)]


def _for_one_winner(pooling: Pooling) -> Pooling:
    """Offsets lead to their winners alike, whatever their rank."""
    return dataclasses.replace(pooling, parameters=quantile_parameters("lower", [0.5]), q=None)


def _weighted(values: Tensor, weights: Tensor | None) -> Tensor:
    return values if weights is None else torch.where(weights > 0, values * weights, 0)


class Mode(Reduction):
    has_gradient = False

    def decomposed(
        self, pooling: Pooling, input: Tensor, mask: Tensor | None, with_indices: bool
    ) -> list[Tensor]:
        padded = padded_input(input.shape, pooling.windows, pooling.padding_mode, mask)
        return _selected(_most_frequent, padded, input.detach())[:1]


def _counted(keys: Tensor, present: Tensor, own: Tensor) -> Fields:
    """How many elements lie below the own one, equal it, are there, and are NaN."""
    kinds = (keys < own, keys == own, present > 0, keys != keys)
    return [(kind & (present > 0)).long().sum(-1) for kind in kinds]


class OwnRank(Reduction):
    """Each input's rank in the window at its own position. See csrc/core/reductions/rank.h."""

    has_gradient = False

    def options(self, **own: Any) -> dict[str, Any]:
        ties = _TIE_SHARES[check.choice("method", own["method"], tuple(_TIE_SHARES))]
        flags = [float(check.flag(name, own[name])) for name in ("ascending", "pct")]
        return {"parameters": (ties, *flags)}

    def result_dtype(self, pooling: Pooling, input: torch.dtype) -> torch.dtype:
        return input if input.is_floating_point else torch.float64

    def decomposed(
        self, pooling: Pooling, input: Tensor, mask: Tensor | None, with_indices: bool
    ) -> list[Tensor]:
        padded = padded_input(input.shape, pooling.windows, pooling.padding_mode, mask)
        input = widened(input.detach())
        keys, own = padded.of(input, 0), in_signed_order(as_signed(input), input.dtype)
        if not input.is_floating_point():
            keys, own = keys.long(), own.long()
        present = padded.masked(torch.ones_like(keys, dtype=torch.int32), 0)
        counts = join_at_once(_counted, [0, 0], [keys, present], padded.windows, own=[own])
        below, equal, count, nans = (as_doubles(each) for each in counts)
        ties, is_ascending, is_fraction = pooling.parameters
        ranks = (below if is_ascending else count - below - equal) + 1 + ties * (equal - 1)
        exists = (nans == 0) & (equal > 0) & (True if mask is None else mask)
        return [torch.where(exists, ranks / count if is_fraction else ranks, math.nan)]


QUANTILE, MODE, OWN_RANK = Quantile("quantile"), Mode("mode"), OwnRank("rank")

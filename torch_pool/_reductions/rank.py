"""Reductions that select: quantiles, of which the median is one, and the mode."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torch_pool._base.dtypes import INTEGERS, identity, widened
from torch_pool._base.torch_private import assert_in_graph
from torch_pool._decompose import indexing
from torch_pool._decompose.gather import Fields, Join, join_at_once
from torch_pool._decompose.padded_input import PaddedInput, element_counts, padded_input
from torch_pool._decompose.precision import as_doubles
from torch_pool._geometry.pooling import Pooling
from torch_pool._reductions.reduction import Needs, Reduction, Selection
from torch_pool._reductions.sum import count_by_kernels

_ROUNDINGS = {"lower": torch.floor, "higher": torch.ceil, "nearest": torch.round}
_SIDES = ("lower", "higher")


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
    return [indexing.take(source, indices, padded.windows, math.nan if is_float else 0), indices]


def _weights(pooling: Pooling, counts: Tensor) -> Tensor:
    """The share of the higher of the two elements that a result lies between."""
    places = _times(pooling.q, (counts - 1).clamp(min=0))
    weights = places - places.floor()
    return weights if pooling.interpolation == "linear" else weights.ceil() / 2


def _side(pooling: Pooling, side: int) -> Pooling:
    return dataclasses.replace(pooling, interpolation=_SIDES[side])


class Quantile(Selection):
    """If it interpolates, it keeps the offsets of both neighbours, and is their weighted sum."""

    def result_dtype(self, pooling: Pooling, input: torch.dtype) -> torch.dtype:
        if input.is_floating_point or pooling.interpolation in _ROUNDINGS:
            return input
        return torch.float32 if input.itemsize < 4 else torch.float64

    def needs(self, pooling: Pooling) -> Needs:
        return Needs(mask=pooling.interpolation not in _ROUNDINGS, kept=True)

    def pool_and_keep(self, run: Callable[..., Any], pooling: Pooling, *tensors: Any) -> Any:
        if pooling.interpolation in _ROUNDINGS:
            return super().pool_and_keep(run, pooling, *tensors)
        offsets = [run("pool_and_keep", _side(pooling, side), *tensors)[1] for side in (0, 1)]
        return run("pool", pooling, *tensors), torch.stack(offsets)

    def backward(self, pooling: Pooling, grad_output: Tensor, *saved: Any) -> Tensor:
        if pooling.interpolation in _ROUNDINGS:
            return super().backward(pooling, grad_output, *saved)
        (_, mask, offsets), wide = saved, widened(grad_output)
        weights = _weights(pooling, count_by_kernels(pooling, mask, wide)).to(wide.dtype)
        shares = (wide * (1 - weights), torch.where(weights > 0, wide * weights, 0))
        lower, higher = (
            self.backward(_side(pooling, i), shares[i], None, None, offsets[i]) for i in (0, 1)
        )
        return (lower + higher).to(grad_output.dtype)

    def jvp(self, pooling: Pooling, tangent: Tensor, *saved: Any) -> Tensor:
        if pooling.interpolation in _ROUNDINGS:
            return super().jvp(pooling, tangent, *saved)
        (_, mask, offsets), wide = saved, widened(tangent)
        weights = _weights(pooling, count_by_kernels(pooling, mask, wide)).to(wide.dtype)
        lower, higher = (self.jvp(_side(pooling, i), wide, None, None, offsets[i]) for i in (0, 1))
        return (lower * (1 - weights) + torch.where(weights > 0, higher * weights, 0)).to(
            tangent.dtype
        )

    def decomposed(
        self, pooling: Pooling, input: Tensor, mask: Tensor | None, with_indices: bool
    ) -> list[Tensor]:
        padded = padded_input(input.shape, pooling.windows, pooling.padding_mode, mask)
        if isinstance(pooling.q, Tensor):
            assert_in_graph((pooling.q >= 0) & (pooling.q <= 1), "q must be from 0 to 1")
        if pooling.interpolation in _ROUNDINGS:
            pick = functools.partial(_of_rank, pooling.q, pooling.interpolation)
            values, indices = _selected(pick, padded, input)
            return [values, padded.input_indices(indices)] if with_indices else [values]
        lower, higher = (
            as_doubles(_selected(functools.partial(_of_rank, pooling.q, side), padded, input)[0])
            for side in _SIDES
        )
        counts = element_counts(pooling, mask, input.device)
        weights = _weights(pooling, counts)
        return [torch.where(counts > 0, _between(lower, higher, weights), math.nan)]


class Mode(Reduction):
    dtypes = INTEGERS

    def decomposed(
        self, pooling: Pooling, input: Tensor, mask: Tensor | None, with_indices: bool
    ) -> list[Tensor]:
        padded = padded_input(input.shape, pooling.windows, pooling.padding_mode, mask)
        return _selected(_most_frequent, padded, input)[:1]


QUANTILE, MODE = Quantile("quantile"), Mode("mode")

"""Maximum and minimum, under each tie rule."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from torch_pool._base.dtypes import from_signed_order, identity, widened
from torch_pool._base.torch_private import may_be_differentiated
from torch_pool._decompose import indexing, stock
from torch_pool._decompose.fold import fold, fold_backward
from torch_pool._decompose.gather import Fields
from torch_pool._decompose.padded_input import PaddedInput, padded_input
from torch_pool._decompose.precision import for_summing
from torch_pool._geometry.pooling import Pooling
from torch_pool._reductions.reduction import Needs, Selection


def _reversed(keys: Tensor) -> Tensor:
    return -keys if keys.is_floating_point() else -1 - keys


def _lowest(keys: Tensor) -> float:
    return identity(keys.dtype, minimum=False)


def _join_winners(keys: Tensor, indices: Tensor) -> Fields:
    """The last NaN, or else the first of the greatest. Index -1 is no element."""
    present, taps = indices >= 0, keys.shape[-1]
    is_nan = present & (keys != keys)
    greatest = torch.where(present & ~is_nan, keys, _lowest(keys)).amax(-1, keepdim=True)
    tap = torch.arange(taps, device=keys.device)
    rating = torch.where(
        is_nan, tap, torch.where(present & (keys == greatest), -1 - tap, -1 - taps)
    )
    winner = rating.argmax(-1, keepdim=True)
    return [field.gather(-1, winner).squeeze(-1) for field in (keys, indices)]


def _join_ties(nan_wins: bool, keys: Tensor, *terms: Tensor) -> Fields:
    """The greatest key, and the sums of the terms that have it."""
    is_nan = keys != keys
    greatest = torch.where(is_nan, _lowest(keys), keys).amax(-1, keepdim=True)
    if keys.is_floating_point():
        gives_nan = is_nan.any(-1, keepdim=True) if nan_wins else is_nan.all(-1, keepdim=True)
        greatest = torch.where(gives_nan, math.nan, greatest)
    tied = _are_equal(keys, greatest)
    return [greatest.squeeze(-1), *[torch.where(tied, each, 0).sum(-1) for each in terms]]


def _are_equal(a: Tensor, b: Tensor) -> Tensor:
    return (a == b) | ((a != a) & (b != b))


class Extreme(Selection):
    def __init__(self, name: str, minimum: bool) -> None:
        super().__init__(name)
        self.minimum = minimum

    def needs(self, pooling: Pooling) -> Needs:
        """Ties are found again from the input, so that the result may be changed in place."""
        return super().needs(pooling) if pooling.ties == "first" else Needs(input=True, mask=True)

    def decomposed(
        self, pooling: Pooling, input: Tensor, mask: Tensor | None, with_indices: bool
    ) -> list[Tensor]:
        padded = padded_input(input.shape, pooling.windows, pooling.padding_mode, mask)
        differentiated, filler = may_be_differentiated(input), identity(input.dtype, self.minimum)
        source = padded.of(widened(input) if differentiated else input, filler)
        results = []
        if differentiated and pooling.ties != "first":
            results = [self._tied_values(source, padded, pooling.ties)]
            if with_indices:
                results.append(self._winners(source, padded))
        elif mask is None or not (differentiated or with_indices):  # or the filler might win
            results = stock.extreme(source, padded.windows, self.minimum, with_indices)
        if not results:
            indices = self._winners(source, padded)
            results = [indexing.take(source, indices, padded.windows, filler), indices]
        values = from_signed_order(results[0], input.dtype)
        return [values, padded.input_indices(results[1])] if with_indices else [values]

    def decomposed_backward(
        self, pooling: Pooling, grad_output: Tensor, input: Any, mask: Tensor | None
    ) -> Tensor:
        padded = padded_input(input.shape, pooling.windows, pooling.padding_mode, mask)
        source = padded.of(input.detach(), identity(input.dtype, self.minimum))
        gradient, windows = for_summing(grad_output, padded.windows), padded.windows
        if pooling.ties == "first":
            indices = self._winners(source, padded)
            return padded.input_gradient(indexing.add_at(gradient, indices, windows))
        keys = self._keys(source)
        extremes, counts = self._over_ties(
            keys, padded, torch.ones_like(keys, dtype=gradient.dtype)
        )
        if pooling.ties == "split":
            gradient = gradient / counts.clamp(min=1)
        # No window over an input has a lower maximum, so those that tie with it have the lowest.
        empty = [math.nan if keys.is_floating_point() else _lowest(keys), 0]
        join = functools.partial(_join_ties, False)
        lowest, sums = fold_backward(join, empty, [_reversed(extremes), gradient], windows)
        return padded.input_gradient(torch.where(_are_equal(_reversed(lowest), keys), sums, 0))

    def _keys(self, source: Tensor) -> Tensor:
        """Numbers of which the greatest wins."""
        keys = widened(source.detach()) if source.is_floating_point() else source.long()
        return _reversed(keys) if self.minimum else keys

    def _winners(self, source: Tensor, padded: PaddedInput) -> Tensor:
        if padded.mask is None and (
            results := stock.extreme(source.detach(), padded.windows, self.minimum, True)
        ):
            return results[1]
        indices = padded.masked(indexing.every_index(source, padded.windows), -1)
        return fold(_join_winners, [0, -1], [self._keys(source), indices], padded.windows)[1]

    def _over_ties(self, keys: Tensor, padded: PaddedInput, *terms: Tensor) -> Fields:
        fields = [keys, *[padded.masked(for_summing(each, padded.windows), 0) for each in terms]]
        empty = [_lowest(keys), *[0] * len(terms)]
        return fold(functools.partial(_join_ties, True), empty, fields, padded.windows)

    def _tied_values(self, source: Tensor, padded: PaddedInput, rule: str) -> Tensor:
        """The extremes, plus a term that changes no value and has the rule's derivatives."""
        # x - x.detach() is zero, with slope 1. An infinity or a NaN stays as it is: it ties only
        # with a result of the same value, which adding it does not change.
        zeros = source - torch.where(source.isfinite(), source, 0).detach()
        terms = [zeros, torch.ones_like(zeros)] if rule == "split" else [zeros]
        extremes, sums, *counts = self._over_ties(self._keys(source), padded, *terms)
        shares = sums / counts[0].clamp(min=1) if counts else sums
        return shares - extremes if self.minimum else shares + extremes


MAX, MIN = Extreme("max", minimum=False), Extreme("min", minimum=True)

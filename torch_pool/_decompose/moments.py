"""Each window's sums of products of deviations. See Note [Variance] in csrc/core/reductions."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from torch_pool._decompose.fold import fold
from torch_pool._decompose.gather import Fields
from torch_pool._decompose.padded_input import padded_input
from torch_pool._decompose.precision import as_doubles
from torch_pool._geometry.pooling import Pooling

_LOWER_BITS = 2**11


def _pairs(inputs: int) -> list[tuple[int, int]]:
    return [(i, j) for i in range(inputs) for j in range(i, inputs)]


def _join(inputs: int, counts: Tensor, *fields: Tensor) -> Fields:
    """After the counts come each input's anchors and rests, and then each pair's products."""
    count, first = counts.sum(-1, keepdim=True), counts.argmax(-1, keepdim=True)
    joined, deviations = [count], []
    for i in range(inputs):
        anchors, rests = fields[2 * i], fields[2 * i + 1]
        anchor = anchors.gather(-1, first)
        means = torch.where(counts > 0, (anchors - anchor) + rests, 0)
        rest = (counts * means).sum(-1, keepdim=True) / count.clamp(min=1)
        joined += [anchor, rest]
        deviations.append(torch.where(counts > 0, means - rest, 0))
    for number, (i, j) in enumerate(_pairs(inputs)):
        products = fields[2 * inputs + number] + counts * deviations[i] * deviations[j]
        joined.append(products.sum(-1, keepdim=True))
    return [field.squeeze(-1) for field in joined]


def window_moments(
    inputs: Sequence[Tensor], pooling: Pooling, mask: Tensor | None
) -> tuple[Tensor, dict[tuple[int, int], Tensor]]:
    """The counts, and the sums for each pair of inputs in either order, in float64."""
    padded = padded_input(inputs[0].shape, pooling.windows, pooling.padding_mode, mask)
    fields, flaws, pairs = [], [], _pairs(len(inputs))
    for input in inputs:
        # A double holds the square of every float32, but only the upper bits of 64.
        is_long = input.dtype in (torch.int64, torch.uint64)
        lower_bits = input.long() % _LOWER_BITS if is_long else None
        upper = input if lower_bits is None else (input.long() - lower_bits).to(input.dtype)
        source = padded.of(as_doubles(upper), 0)
        # What is not finite is set aside, lest it spoil the gradient of a window that gives none.
        flaws.append((source - source).detach())
        source = source.nan_to_num(0, 0, 0)
        anchors = source.detach()
        rests = source - anchors if lower_bits is None else padded.of(as_doubles(lower_bits), 0)
        fields += [anchors, rests]
    fields = [padded.masked(torch.ones_like(fields[0]), 0), *fields]
    fields += [flaws[i] + flaws[j] for i, j in pairs]
    join = functools.partial(_join, len(inputs))
    counts, *rest = fold(join, [0] * len(fields), fields, padded.windows)
    products = {}
    for number, (i, j) in enumerate(pairs):
        products[i, j] = products[j, i] = rest[2 * len(inputs) + number]
    return counts, products

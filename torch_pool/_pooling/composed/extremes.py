"""Maximum and minimum with all their options, composed from a back end's operators."""

from typing import Any

import torch
from torch import Tensor

from torch_pool._backends import Backend, Offsets, backend_for
from torch_pool._base.dtypes import identity, widened
from torch_pool._base.torch_private import may_be_differentiated
from torch_pool._geometry.options import Elements
from torch_pool._geometry.windows import Windows
from torch_pool._pooling.composed.padded_input import PaddedInput, padded_input


def _winners(
    backend: Backend, source: Tensor, padded: PaddedInput, minimum: bool
) -> tuple[Tensor, Offsets]:
    """The extremes and their offsets."""
    windows = padded.windows
    if padded.mask is None:
        return backend.extreme_offsets(source, windows, minimum)
    # The filler may have won where every element equals it. The first element is the winner there.
    filler = identity(source.dtype, minimum)
    values, offsets = backend.extreme_offsets(source.detach(), windows, minimum)
    occupied, first = backend.extreme_offsets(padded.mask.float(), windows, False)
    empty = occupied <= 0
    offsets = backend.replace_offsets(offsets, values == filler, first)
    offsets = backend.replace_offsets(offsets, empty, None)
    if may_be_differentiated(source):
        values = backend.gather(source, offsets, windows).masked_fill(empty, filler)
    return values, offsets


class _Ties:
    """Sums over the inputs that equal their window's extreme.

    An input equals its window's extreme exactly if it equals its row's, and that the window's. So
    the sums go one dimension at a time, and `keys[i]` holds the extremes over the first i.
    """

    def __init__(
        self, backend: Backend, source: Tensor, padded: PaddedInput, minimum: bool
    ) -> None:
        self.backend, self.padded = backend, padded
        self.steps = [padded.windows.with_axes([axis]) for axis in padded.windows.axes]
        self.keys = [widened(source.detach()) if source.is_floating_point() else source.long()]
        for step in self.steps:
            self.keys.append(backend.extreme(self.keys[-1], step, minimum))

    def sum(self, values: Tensor) -> Tensor:
        for i, step in enumerate(self.steps):
            values = self.backend.tied_sum(values, self.keys[i], self.keys[i + 1], step)
        return values

    def sum_backward(self, gradient: Tensor) -> Tensor:
        for i in reversed(range(len(self.steps))):
            keys = (self.keys[i], self.keys[i + 1])
            gradient = self.backend.tied_sum_backward(gradient, *keys, self.steps[i])
        return gradient

    def weighted(self, values: Tensor, rule: str) -> Tensor:
        """Under "split", each window's value over its number of ties."""
        if rule == "all":
            return values
        return values / self.sum(self.padded.masked(torch.ones_like(self.keys[0]), 0)).clamp(min=1)

    def extremes(self, source: Tensor, rule: str) -> Tensor:
        """The extremes, plus a term that changes no value and has the rule's derivatives."""
        # x - x.detach() is zero, with slope 1. An infinity or a NaN stays as it is: it ties only
        # with a result of the same value, which adding it does not change.
        zeros = source - torch.where(source.isfinite(), source, 0).detach()
        return self.keys[-1] + self.weighted(self.sum(self.padded.masked(zeros, 0)), rule)


def extreme(
    input: Tensor,
    windows: Windows,
    elements: Elements,
    minimum: bool,
    ties: str,
    return_indices: bool,
) -> Any:
    backend = backend_for(input)
    if return_indices and ties == "first" and elements.are_inputs():
        values, offsets = backend.extreme_offsets(input, windows, minimum)
        return values, backend.indices(offsets, windows)
    padded = padded_input(input.shape, windows, elements)
    differentiated = may_be_differentiated(input)
    source = padded.of(widened(input) if differentiated else input, identity(input.dtype, minimum))
    if differentiated and ties != "first":
        values = _Ties(backend, source, padded, minimum).extremes(source, ties)
        if return_indices:
            offsets = _winners(backend, source.detach(), padded, minimum)[1]
    elif return_indices or (differentiated and padded.mask is not None):
        values, offsets = _winners(backend, source, padded, minimum)
    else:
        values = backend.extreme(source, padded.windows, minimum)
    values = padded.result(values, input.dtype)
    if return_indices:
        return values, padded.input_indices(backend.indices(offsets, padded.windows))
    return values


def _backward(
    gradient: Tensor | None, input: Tensor, padded: PaddedInput, minimum: bool, ties: str
) -> Tensor:
    """The gradient of the padded input. None stands for an incoming gradient of ones."""
    backend = backend_for(input)
    source = padded.of(input.detach(), identity(input.dtype, minimum))
    if ties == "first":
        values, offsets = _winners(backend, source, padded, minimum)
        if gradient is None:
            gradient = torch.ones_like(values, dtype=torch.float32)
        return backend.max_backward(
            widened(gradient) if padded.pads() else gradient, offsets, padded.windows
        )
    tied = _Ties(backend, source, padded, minimum)
    if gradient is None:
        return tied.sum_backward(torch.ones_like(tied.keys[-1]))
    return tied.sum_backward(tied.weighted(widened(gradient), ties))


def extreme_backward(
    grad_output: Tensor,
    input: Tensor,
    windows: Windows,
    elements: Elements,
    minimum: bool,
    ties: str,
) -> Tensor:
    padded = padded_input(input.shape, windows, elements)
    return padded.input_gradient(_backward(grad_output, input, padded, minimum, ties), input.dtype)


def switches(input: Tensor, windows: Windows, elements: Elements, ties: str) -> Tensor:
    padded = padded_input(input.shape, windows, elements)
    return padded.input_gradient(_backward(None, input, padded, False, ties), torch.bool)

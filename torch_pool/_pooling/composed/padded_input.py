"""Masks and padding modes, reduced to what the back ends know: a tensor, and windows over it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torch_pool._backends.portable.elementwise import kept_where
from torch_pool._geometry.memory_order import in_order
from torch_pool._geometry.options import Elements
from torch_pool._geometry.windows import Windows, input_shape_of
from torch_pool._pooling.composed import padding


class PaddedInput(NamedTuple):
    """The way from an input to the tensor that is pooled, and back.

    That tensor is padded if the mode makes elements, and has a filler where the mask is false.
    """

    given: Windows  # over the input
    windows: Windows  # over the padded input
    mode: str
    mask: Tensor | None  # padded too, and expanded in the pooled dimensions

    def pads(self) -> bool:
        return self.mode != "ignore"

    def of(self, input: Tensor, filler: float) -> Tensor:
        padded = padding.pad(input, self.given, self.mode) if self.pads() else input
        return self.masked(padded, filler)

    def masked(self, padded: Tensor, filler: float) -> Tensor:
        if self.mask is None:
            return padded
        return kept_where(self.mask, padded, filler)

    def input_gradient(self, gradient: Tensor, dtype: torch.dtype) -> Tensor:
        """The transpose of `of`."""
        gradient = self.masked(gradient, 0)
        if self.pads():
            gradient = padding.unpad(gradient, self.given, self.mode)
        return self.result(gradient, dtype)

    def input_indices(self, indices: Tensor) -> Tensor:
        if self.pads():
            indices = padding.source_indices(indices, self.given, self.mode)
        return self.result(indices, torch.int64)

    def result(self, tensor: Tensor, dtype: torch.dtype) -> Tensor:
        return in_order(tensor.to(dtype), self.given.order)


def padded_input(shape: Sequence[int], windows: Windows, elements: Elements) -> PaddedInput:
    mode, mask = elements
    padded = windows if mode == "ignore" else padding.padded_windows(list(shape), windows, mode)
    if mask is not None:
        mask = mask.expand(input_shape_of(mask.shape, windows))
        if mode != "ignore":
            mask = padding.pad(mask, windows, mode, zero=True)
    return PaddedInput(windows, padded, mode, mask)

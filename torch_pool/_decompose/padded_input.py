"""Masks and padding modes, reduced to a tensor and windows that ignore their padding."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torch_pool._base.dtypes import as_signed, in_signed_order
from torch_pool._base.symbolic import statically_known
from torch_pool._decompose import padding
from torch_pool._decompose.elementwise import kept_where
from torch_pool._decompose.sums import sums, tap_counts
from torch_pool._geometry.pooling import Pooling
from torch_pool._geometry.windows import Windows, input_shape_of, taps_in


class PaddedInput(NamedTuple):
    """The way from an input to the tensor that is pooled, and back.

    That tensor is padded if the mode makes elements, and has a filler where the mask is false.
    """

    given: Windows  # over the input
    windows: Windows  # over the padded input
    mode: str
    mask: Tensor | None  # padded too, and expanded in the pooled dimensions

    def of(self, input: Tensor, filler: float) -> Tensor:
        """Unsigned integers of more than a byte come in signed order."""
        padded = as_signed(input)
        if self.mode != "ignore":
            padded = padding.pad(padded, self.given, self.mode)
        return self.masked(in_signed_order(padded, input.dtype), filler)

    def masked(self, padded: Tensor, filler: float) -> Tensor:
        return padded if self.mask is None else kept_where(self.mask, padded, filler)

    def input_gradient(self, gradient: Tensor) -> Tensor:
        """The transpose of `of`."""
        gradient = self.masked(gradient, 0)
        return gradient if self.mode == "ignore" else padding.unpad(gradient, self.given, self.mode)

    def input_indices(self, indices: Tensor) -> Tensor:
        if self.mode == "ignore":
            return indices
        return padding.source_indices(indices, self.given, self.mode)


def padded_input(
    shape: Sequence[int], windows: Windows, mode: str, mask: Tensor | None
) -> PaddedInput:
    padded = windows if mode == "ignore" else padding.padded_windows(list(shape), windows, mode)
    if mask is not None:
        mask = mask.expand(input_shape_of(mask.shape, windows))
        if mode != "ignore":
            mask = padding.pad(mask, windows, mode, zero=True)
    return PaddedInput(windows, padded, mode, mask)


def element_counts(pooling: Pooling, mask: Tensor | None, device: torch.device) -> Tensor:
    """How many elements each window has, exactly. It broadcasts wherever the mask does."""
    windows, mode = pooling.windows, pooling.padding_mode
    is_small = statically_known(taps_in(windows.axes) <= 2**24)
    if mask is None:
        dtype = torch.float32 if is_small else torch.float64
        return tap_counts(windows, mode != "ignore", device, dtype)
    padded = padded_input(input_shape_of(mask.shape, windows), windows, mode, mask)
    assert padded.mask is not None
    if is_small:  # ONNX's sums are averages times their counts
        return sums(padded.mask.float(), padded.windows).round()
    return sums(padded.mask.long(), padded.windows)

"""Masks and padding modes, reduced to what the back ends know: cells, and windows over them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_pool import _arguments as check
from torch_pool import _padding
from torch_pool._layout import in_order
from torch_pool._symbolic import surely
from torch_pool._windows import Windows, cell_shape


class Field(NamedTuple):
    """The elements that a pooling sees."""

    given: Windows  # over the input
    windows: Windows  # over the cells: the input, padded if the mode makes elements
    mode: str
    valid: Tensor | None  # which cells are elements; whole in the pooled dimensions

    def pads(self) -> bool:
        return self.mode != "ignore"

    def cells(self, input: Tensor, absent: float) -> Tensor:
        """The cells, with `absent` where there is no element."""
        cells = _padding.pad(input, self.given, self.mode) if self.pads() else input
        return self.masked(cells, absent)

    def masked(self, cells: Tensor, absent: float) -> Tensor:
        if self.valid is None:
            return cells
        return torch.where(self.valid, cells, cells.new_full((), absent))

    def gradient(self, of_cells: Tensor, dtype: torch.dtype) -> Tensor:
        """The transpose of `cells`."""
        gradient = self.masked(of_cells, 0)
        if self.pads():
            gradient = _padding.unpad(gradient, self.given, self.mode)
        return self.result(gradient, dtype)

    def indices(self, of_cells: Tensor) -> Tensor:
        if self.pads():
            of_cells = _padding.source_indices(of_cells, self.given, self.mode)
        return self.result(of_cells, torch.int64)

    def result(self, tensor: Tensor, dtype: torch.dtype) -> Tensor:
        return in_order(tensor.to(dtype), self.given.order)


def field(shape: Sequence[int], windows: Windows, mode: Any, mask: Any, beside: Tensor) -> Field:
    mode = check.choice("padding_mode", mode, check.PADDING_MODES)
    if all(surely(axis.before + axis.after == 0) for axis in windows.axes):
        mode = "ignore"
    padded = windows if mode == "ignore" else _padding.padded_windows(list(shape), windows, mode)
    if mask is not None:
        check.mask(mask, shape, beside)
        mask = mask.expand(cell_shape([1] * (len(shape) - mask.dim()) + list(mask.shape), windows))
        if mode != "ignore":
            mask = _padding.pad(mask, windows, mode, zero=True)
    return Field(windows, padded, mode, mask)

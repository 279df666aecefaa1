"""Maximum and minimum with all their options, composed from a back end's operators."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from torch_pool import _arguments as check
from torch_pool._backends import backend_for
from torch_pool._distributed import is_distributed, on_shards
from torch_pool._elements import widened, worst
from torch_pool._field import Field, field
from torch_pool._internals import may_be_differentiated
from torch_pool._windows import Windows


def _winners(
    backend: ModuleType, cells: Tensor, where: Field, minimum: bool
) -> tuple[Tensor, Tensor]:
    """The extremes and their offsets."""
    if where.valid is None:
        return backend.extreme_offsets(cells, where.windows, minimum)
    # An absent cell holds the worst value, so it may have won a window whose elements all do.
    values, offsets = backend.extreme_offsets(cells.detach(), where.windows, minimum)
    occupied, first = backend.extreme_offsets(where.valid.float(), where.windows, False)
    empty, absent = occupied <= 0, worst(cells.dtype, minimum)
    offsets = torch.where(values == absent, first, offsets)
    offsets = offsets.masked_fill(empty, 255 if offsets.dtype == torch.uint8 else -1)
    if may_be_differentiated(cells):
        values = backend.gather(cells, offsets, where.windows).masked_fill(empty, absent)
    return values, offsets


class _Ties:
    """Linear maps that join each window to the cells equal to its extreme.

    A cell ties with its window exactly if it ties with its row's extreme, and that with the
    window's, so the maps go one dimension at a time.
    """

    def __init__(self, backend: ModuleType, cells: Tensor, where: Field, minimum: bool) -> None:
        self.backend, self.where = backend, where
        self.steps = [where.windows.with_axes([axis]) for axis in where.windows.axes]
        self.keys = [widened(cells.detach()) if cells.is_floating_point() else cells.long()]
        for step in self.steps:
            self.keys.append(backend.extreme(self.keys[-1], step, minimum))

    def total(self, cells: Tensor) -> Tensor:
        for i, step in enumerate(self.steps):
            cells = self.backend.tied_total(cells, self.keys[i], self.keys[i + 1], step)
        return cells

    def spread(self, values: Tensor) -> Tensor:
        for i in reversed(range(len(self.steps))):
            values = self.backend.tied_spread(values, self.keys[i], self.keys[i + 1], self.steps[i])
        return values

    def shared(self, values: Tensor, rule: str) -> Tensor:
        if rule == "all":
            return values
        return values / self.total(self.where.masked(torch.ones_like(self.keys[0]), 0)).clamp(min=1)

    def extremes(self, cells: Tensor, rule: str) -> Tensor:
        """The extremes plus a term that changes no value and carries the rule's derivatives."""
        # Zero where the cell is finite. Elsewhere the cell itself, which only joins its like.
        carrier = cells - torch.where(cells.isfinite(), cells, 0).detach()
        return self.keys[-1] + self.shared(self.total(self.where.masked(carrier, 0)), rule)


def pool(
    input: Tensor,
    mask: Tensor | None,
    windows: Windows,
    minimum: bool,
    padding_mode: str = "ignore",
    ties: str = "first",
    return_indices: bool = False,
) -> Any:
    if type(input) is not Tensor and is_distributed(input):
        return on_shards(pool, [input, mask], windows, minimum, padding_mode, ties, return_indices)
    backend = backend_for(input)
    if mask is None and padding_mode == "ignore" and ties == "first":
        if not return_indices:
            return backend.extreme(input, windows, minimum)
        values, offsets = backend.extreme_offsets(input, windows, minimum)
        return values, backend.indices(offsets, windows)

    check.choice("ties", ties, check.TIES)
    where = field(input.shape, windows, padding_mode, mask, input)
    differentiated = may_be_differentiated(input)
    cells = where.cells(widened(input) if differentiated else input, worst(input.dtype, minimum))
    if differentiated and ties != "first":
        values = _Ties(backend, cells, where, minimum).extremes(cells, ties)
        offsets = _winners(backend, cells.detach(), where, minimum)[1] if return_indices else None
    elif return_indices or (differentiated and mask is not None):
        values, offsets = _winners(backend, cells, where, minimum)
    else:
        values = backend.extreme(cells, where.windows, minimum)
    values = where.result(values, input.dtype)
    if return_indices:
        return values, where.indices(backend.indices(offsets, where.windows))
    return values


def _route(
    gradient: Tensor | None, input: Tensor, where: Field, minimum: bool, ties: str
) -> Tensor:
    """The gradient of the cells. None stands for ones."""
    backend = backend_for(input)
    cells = where.cells(input.detach(), worst(input.dtype, minimum))
    if check.choice("ties", ties, check.TIES) == "first":
        values, offsets = _winners(backend, cells, where, minimum)
        if gradient is None:
            gradient = torch.ones_like(values, dtype=torch.float32)
        return backend.scatter(
            widened(gradient) if where.pads() else gradient, offsets, where.windows
        )
    tied = _Ties(backend, cells, where, minimum)
    if gradient is None:
        return tied.spread(torch.ones_like(tied.keys[-1]))
    return tied.spread(tied.shared(widened(gradient), ties))


def gradient(
    input: Tensor,
    grad_output: Tensor,
    mask: Tensor | None,
    windows: Windows,
    minimum: bool,
    padding_mode: str,
    ties: str,
) -> Tensor:
    if is_distributed(input):
        return on_shards(gradient, [input, grad_output, mask], windows, minimum, padding_mode, ties)
    where = field(input.shape, windows, padding_mode, mask, input)
    return where.gradient(_route(grad_output, input, where, minimum, ties), input.dtype)


def switches(
    input: Tensor, mask: Tensor | None, windows: Windows, padding_mode: str, ties: str
) -> Tensor:
    if is_distributed(input):
        return on_shards(switches, [input, mask], windows, padding_mode, ties)
    where = field(input.shape, windows, padding_mode, mask, input)
    return where.gradient(_route(None, input, where, False, ties), torch.bool)


def unpool(input: Tensor, indices: Tensor, windows: Windows) -> Tensor:
    if is_distributed(input):
        return on_shards(unpool, [input, indices], windows)
    return backend_for(input).put(input, indices, windows)

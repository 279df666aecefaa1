"""Folds windows one dimension at a time, in memory that does not grow with the window.

A reduction describes a group of elements by a few fields, each a tensor. It gives the fields of an
empty group, and a function that joins the groups along its tensors' last dimension, in their order.
"""

from collections.abc import Sequence

import torch

from torch_pool._decompose.gather import Fields, Join, join_at_once, taken
from torch_pool._decompose.taps import Taps, inputs_of_windows, windows_of_inputs
from torch_pool._geometry.windows import Windows


def _joined(join: Join, earlier: Fields, later: Fields) -> Fields:
    # The pair lies outermost in memory, where torch reduces it fastest.
    return join(*[torch.stack([field, later[i]]).movedim(0, -1) for i, field in enumerate(earlier)])


def _by_doubling(join: Join, empty: Sequence[float], fields: Fields, taps: Taps) -> Fields:
    """From the folds of 1, 2, 4, ... taps at every position: 7 taps are 1 + 2 + 4."""
    size = fields[0].shape[-1]
    everywhere = torch.arange(size, device=taps.first.device)
    first, left, width = taps.first, taps.counts, 1
    total: Fields = []
    while True:
        left, is_odd = left // 2, left % 2 == 1
        part = taken(fields, empty, first, is_odd)
        total = _joined(join, total, part) if total else part
        if 2 * width > taps.longest:
            return total
        first = first + is_odd * (width * taps.step)
        later = (everywhere + width * taps.step).clamp(max=size - 1)  # no window reads past the end
        fields, width = _joined(join, fields, [field[..., later] for field in fields]), 2 * width


def fold_along(join: Join, empty: Sequence[float], fields: Fields, taps: Taps) -> Fields:
    fields = [field.movedim(taps.dim, -1) for field in fields]
    if taps.overlap_little:
        tap = torch.arange(taps.longest, device=taps.first.device)
        positions = taps.first[:, None] + tap * taps.step
        fields = join(*taken(fields, empty, positions, tap < taps.counts[:, None]))
    else:
        fields = _by_doubling(join, empty, fields, taps)
    return [field.movedim(-1, taps.dim) for field in fields]


def fold(join: Join, empty: Sequence[float], fields: Fields, windows: Windows) -> Fields:
    """Each window's elements. The last dimension goes first, to keep their row-major order."""
    if windows.footprint is not None:
        return join_at_once(join, empty, fields, windows)
    for axis in reversed(windows.axes):
        fields = fold_along(join, empty, fields, inputs_of_windows(axis, fields[0].device))
    return fields


def fold_backward(join: Join, empty: Sequence[float], fields: Fields, windows: Windows) -> Fields:
    """For each input, the windows that hold it."""
    if windows.footprint is not None:
        return join_at_once(join, empty, fields, windows, backward=True)
    for axis in windows.axes:
        fields = fold_along(join, empty, fields, windows_of_inputs(axis, fields[0].device))
    return fields

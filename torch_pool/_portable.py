"""The back end made of stock torch operators, for exported graphs and devices without our kernels.

"Cells" are shaped like the pooling's input and "values" like its result. Offsets name each window's
winner in a form that only their own back end knows; here they are the indices themselves. Autograd
differentiates all of this as it stands.
"""

import math

import torch
from torch import Tensor
from torch.compiler import is_compiling

from torch_pool import _stock_pooling
from torch_pool._elements import widened, worst
from torch_pool._errors import PoolError
from torch_pool._layout import in_order
from torch_pool._symbolic import ceil_div, surely
from torch_pool._windows import CONSTANT, ELEMENTS, PADDED, Axis, Windows


def _bounds(axis: Axis, device: torch.device) -> tuple[Tensor, Tensor]:
    window = torch.arange(axis.length, device=device)
    if axis.adaptive():
        length = torch.sym_max(axis.length, 1)
        return window * axis.size // length, ((window + 1) * axis.size + length - 1) // length
    start = window * axis.stride - axis.before
    return start, start + axis.span()


def _taps_within(lengths: Tensor, axis: Axis) -> Tensor:
    return (lengths.clamp(min=0) + axis.dilation - 1) // axis.dilation


def _taps(axis: Axis, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each window's cells as [window, tap], and which of those exist."""
    start, stop = _bounds(axis, device)
    most = ceil_div(axis.size, axis.dilation)
    tap = torch.arange(most if surely(most < axis.kernel) else axis.kernel, device=device)
    cells = start[:, None] + (_taps_within(-start, axis)[:, None] + tap) * axis.dilation
    exists = (cells < stop[:, None]) & (cells < axis.size)
    return torch.where(exists, cells, 0), exists


def _along(vector: Tensor, axis: Axis) -> Tensor:
    return vector[(..., *[None] * (-1 - axis.dim))]


def _by_tap(tensor: Tensor, axis: Axis, cells: Tensor) -> Tensor:
    """[..., window, tap], with the pooled dimension taken from its place."""
    return tensor.movedim(axis.dim, -1)[..., cells]


def _from_taps(taps: Tensor, axis: Axis, cells: Tensor) -> Tensor:
    """The transpose of `_by_tap`."""
    zeros = taps.new_zeros([*taps.shape[:-2], axis.size])
    return zeros.index_add(-1, cells.flatten(), taps.flatten(-2)).movedim(-1, axis.dim)


def _flattened(tensor: Tensor, windows: Windows) -> Tensor:
    rank = len(windows.axes)
    moved = tensor.movedim([axis.dim for axis in windows.axes], list(range(-rank, 0)))
    return moved.reshape([*moved.shape[:-rank], math.prod(moved.shape[-rank:])])


def _unflattened(tensor: Tensor, sizes: list[int], windows: Windows) -> Tensor:
    tensor = tensor.reshape([*tensor.shape[:-1], *sizes])
    tensor = tensor.movedim(list(range(-len(sizes), 0)), [axis.dim for axis in windows.axes])
    return in_order(tensor, windows.order)


def divisors(windows: Windows, counting: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Each window's divisor, at least 1, ready to broadcast."""
    product = torch.ones((), dtype=dtype, device=device)
    for axis in windows.axes:
        start, stop = _bounds(axis, device)
        end = axis.size + (axis.after if counting == PADDED else 0)
        taps = _taps_within(stop.clamp(max=end) - start, axis)
        if counting == ELEMENTS:
            taps = taps - _taps_within(-start, axis)
        product = product * _along(taps.clamp(min=1), axis).to(dtype)
    return product


def _divided(values: Tensor, windows: Windows, counting: int, divisor: int) -> Tensor:
    if counting != CONSTANT:
        return values / divisors(windows, counting, values.device, values.dtype)
    return values if surely(divisor == 1) else values / divisor


def _winners(cells: Tensor, windows: Windows, minimum: bool) -> Tensor:
    """Reduces the innermost dimension first, which keeps the row-major order of ties."""
    keys = widened(cells.detach()) if cells.is_floating_point() else cells.long()
    if minimum:
        keys = -keys if cells.is_floating_point() else -1 - keys
    index = torch.zeros_like(keys, dtype=torch.int64)
    found, weight = torch.ones((), dtype=torch.bool, device=cells.device), 1
    for axis in reversed(windows.axes):
        positions, exists = _taps(axis, cells.device)
        taps = _by_tap(keys, axis, positions)
        is_nan = exists & (taps != taps)
        numbers = torch.where(exists & ~is_nan, taps, worst(keys.dtype, minimum=False))
        is_best = exists & (taps == numbers.amax(-1, keepdim=True))
        tap = torch.arange(positions.shape[1], device=cells.device)
        # The last NaN, or else the first of the best.
        rating = torch.where(is_nan, tap, torch.where(is_best, -1 - tap, -1 - positions.shape[1]))
        choice = rating.argmax(-1, keepdim=True)
        candidates = _by_tap(index, axis, positions) + positions * weight
        keys = taps.gather(-1, choice).squeeze(-1).movedim(-1, axis.dim)
        index = candidates.gather(-1, choice).squeeze(-1).movedim(-1, axis.dim)
        found, weight = found & _along(exists[:, 0], axis), weight * axis.size
    return in_order(torch.where(found, index, -1), windows.order)


def extreme(cells: Tensor, windows: Windows, minimum: bool) -> Tensor:
    """Each window's maximum or minimum."""
    values = _stock_pooling.extreme(cells, windows, minimum)
    return extreme_offsets(cells, windows, minimum)[0] if values is None else values


def extreme_offsets(cells: Tensor, windows: Windows, minimum: bool) -> tuple[Tensor, Tensor]:
    """`extreme`, and the offsets of the winners."""
    both = _stock_pooling.extreme_indices(cells, windows, minimum)
    if both is not None:
        return both
    index = _winners(cells, windows, minimum)
    return _select(cells, index, windows, worst(cells.dtype, minimum)), index


def indices(offsets: Tensor, windows: Windows) -> Tensor:
    """The winners' positions among the pooled dimensions, -1 for none."""
    return offsets


def _select(cells: Tensor, index: Tensor, windows: Windows, missing: float) -> Tensor:
    index = _flattened(index, windows)
    values = _flattened(widened(cells), windows).gather(-1, index.clamp(min=0))
    values = values.masked_fill(index < 0, missing).to(cells.dtype)
    return _unflattened(values, [axis.length for axis in windows.axes], windows)


def gather(cells: Tensor, offsets: Tensor, windows: Windows) -> Tensor:
    """The cell at each window's winner, zero for none."""
    return _select(cells, offsets, windows, 0)


def scatter(values: Tensor, offsets: Tensor, windows: Windows) -> Tensor:
    """The transpose of `gather`."""
    sizes = [axis.size for axis in windows.axes]
    source = _flattened(widened(values), windows)
    padded = source.new_zeros([*source.shape[:-1], math.prod(sizes) + 1])  # the first is for -1
    cells = padded.scatter_add(-1, _flattened(offsets, windows) + 1, source)[..., 1:]
    return _unflattened(cells.to(values.dtype), sizes, windows)


def total(cells: Tensor, windows: Windows, counting: int, divisor: int) -> Tensor:
    """Each window's sum, over `divisor` or over what `counting` counts."""
    values = widened(cells)
    average = None
    if counting != CONSTANT or _stock_pooling.exports_onnx():
        average = _stock_pooling.average(values, windows, counting != ELEMENTS)
    if average is not None and counting != CONSTANT:
        return in_order(average.to(cells.dtype), windows.order)
    if average is not None:  # ONNX pools no sums
        values = average * divisors(windows, PADDED, values.device, values.dtype)
    for axis in windows.axes if average is None else ():
        if axis.adaptive() and surely(axis.length == 1):
            values = values.sum(axis.dim, keepdim=True)
        else:
            positions, exists = _taps(axis, cells.device)
            values = torch.where(exists, _by_tap(values, axis, positions), 0).sum(-1)
            values = values.movedim(-1, axis.dim)
    return in_order(_divided(values, windows, counting, divisor).to(cells.dtype), windows.order)


def spread(values: Tensor, windows: Windows, counting: int, divisor: int) -> Tensor:
    """The transpose of `total`."""
    cells = _divided(widened(values), windows, counting, divisor)
    for axis in windows.axes:
        positions, exists = _taps(axis, values.device)
        taps = torch.where(exists, cells.movedim(axis.dim, -1)[..., None], 0)
        cells = _from_taps(taps, axis, positions)
    return in_order(cells.to(values.dtype), windows.order)


def _ties(cell_keys: Tensor, window_keys: Tensor, axis: Axis) -> tuple[Tensor, Tensor]:
    positions, exists = _taps(axis, cell_keys.device)
    a, b = _by_tap(cell_keys, axis, positions), window_keys.movedim(axis.dim, -1)[..., None]
    return positions, exists & ((a == b) | ((a != a) & (b != b)))


def tied_total(cells: Tensor, cell_keys: Tensor, window_keys: Tensor, windows: Windows) -> Tensor:
    """Along one dimension, the sum of the cells whose key equals their window's, NaN included."""
    (axis,) = windows.axes
    positions, tied = _ties(cell_keys, window_keys, axis)
    return torch.where(tied, _by_tap(cells, axis, positions), 0).sum(-1).movedim(-1, axis.dim)


def tied_spread(values: Tensor, cell_keys: Tensor, window_keys: Tensor, windows: Windows) -> Tensor:
    """The transpose of `tied_total`."""
    (axis,) = windows.axes
    positions, tied = _ties(cell_keys, window_keys, axis)
    return _from_taps(
        torch.where(tied, values.movedim(axis.dim, -1)[..., None], 0), axis, positions
    )


def put(values: Tensor, positions: Tensor, windows: Windows) -> Tensor:
    """Zeros with `values` at `positions`, skipping -1."""
    sizes = [axis.size for axis in windows.axes]
    source, cells = _flattened(values, windows), math.prod(sizes)
    padded = source.new_zeros([*source.shape[:-1], cells + 1])
    try:
        padded = padded.scatter(-1, _flattened(positions, windows) + 1, source)
    except RuntimeError as error:
        if is_compiling() or "out of bounds" not in str(error):
            raise
        wrong = positions[(positions < -1) | (positions >= cells)][0]
        raise PoolError(f"indices must be -1 or from 0 to {cells - 1}, got {wrong}") from None
    return _unflattened(padded[..., 1:], sizes, windows)

"""The padding modes, as a padded copy that is then pooled without padding.

Built from indexing and `cat`, because `F.pad` keeps its input for backward and refuses bool, more
than three dimensions, and padding wider than the input.
"""

import torch
from torch import Tensor

from torch_pool._base.symbolic import statically_known, sym_max
from torch_pool._decompose.precision import MAX_SUMMED, in_doubles
from torch_pool._geometry.pooling import check_padded_size
from torch_pool._geometry.windows import Axis, Windows


def padded_windows(shape: list[int], windows: Windows, mode: str) -> Windows:
    """The same windows over the padded copy."""
    sizes = [axis.before + axis.input_size + axis.after for axis in windows.axes]
    check_padded_size(shape, windows, mode, sizes)
    return windows.with_axes([Axis(a.dim, sizes[i], *a[2:6]) for i, a in enumerate(windows.axes)])


def _remainders(numbers: Tensor, divisor: int) -> Tensor:
    return numbers % numbers.new_full((), divisor)  # ONNX's exporter fails on a symbolic scalar


def _sources(positions: Tensor, size: int, mode: str) -> Tensor:
    """The inputs that lie at these positions, which count from the first input."""
    if mode == "replicate":
        return positions.clamp(0, size - 1)
    if mode == "circular":
        return _remainders(positions, size)
    inset = int(mode == "reflect")  # which leaves out the edge
    period = sym_max(2 * (size - inset), 1)
    phases = _remainders(positions, period)
    return torch.minimum(phases, period - 1 + inset - phases)


def _sides(axis: Axis) -> list[tuple[int, int]]:
    """The first position and the length of the padding before and after."""
    return [(-axis.before, axis.before), (axis.input_size, axis.after)]


def _for_copies(tensor: Tensor, amount: int) -> Tensor:
    """In a type in which that many copies add up precisely, beside a window's own sum."""
    return tensor if statically_known(amount <= MAX_SUMMED // 4) else in_doubles(tensor)


def _side(tensor: Tensor, axis: Axis, mode: str, zero: float, first: int, amount: int) -> Tensor:
    if mode == "zeros":
        shape = list(tensor.shape)
        shape[axis.dim] = amount
        return tensor.new_full(shape, zero)
    sources = _sources(torch.arange(amount, device=tensor.device) + first, axis.input_size, mode)
    copies = _for_copies(tensor, amount).movedim(axis.dim, 0)[sources]
    return copies.movedim(0, axis.dim).to(tensor.dtype)


def pad(tensor: Tensor, windows: Windows, mode: str, zero: float = 0) -> Tensor:
    """`tensor` with the padding of `windows`; mode "zeros" pads with `zero`."""
    for axis in windows.axes:
        before, after = (
            []
            if statically_known(amount == 0)
            else [_side(tensor, axis, mode, zero, first, amount)]
            for first, amount in _sides(axis)
        )
        if before or after:
            tensor = torch.cat([*before, tensor, *after], axis.dim)
    return tensor


def unpad(padded: Tensor, windows: Windows, mode: str) -> Tensor:
    """The transpose of `pad`: adds each copy to its source."""
    for axis in windows.axes:
        lines = _for_copies(padded, axis.before + axis.after).movedim(axis.dim, 0)
        inside = lines.narrow(0, axis.before, axis.input_size)
        for first, amount in [] if mode == "zeros" else _sides(axis):
            if not statically_known(amount == 0):
                positions = torch.arange(amount, device=padded.device) + first
                sources = _sources(positions, axis.input_size, mode)
                # Unlike `index_add`, this gives the same bits on every run on a GPU.
                copies = lines.narrow(0, axis.before + first, amount)
                inside = inside.index_put((sources,), copies, accumulate=True)
        padded = inside.movedim(0, axis.dim).to(padded.dtype)
    return padded


def source_indices(indices: Tensor, windows: Windows, mode: str) -> Tensor:
    """Indices into the padded copy as indices into the input; -1 for a padded zero."""
    rest, sources, weight, missing = indices, torch.zeros_like(indices), 1, indices < 0
    for axis in reversed(windows.axes):
        length = axis.before + axis.input_size + axis.after
        at, rest = _remainders(rest, length) - axis.before, rest // length
        if mode == "zeros":
            missing = missing | (at < 0) | (at >= axis.input_size)
        else:
            at = _sources(at, axis.input_size, mode)
        sources, weight = sources + at * weight, weight * axis.input_size
    return sources.masked_fill(missing, -1)

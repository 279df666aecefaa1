"""The padding modes, as a padded copy that is then pooled without padding.

Built from slices, `flip` and `cat`, because `F.pad` keeps its input for backward and refuses bool
and more than three dimensions.
"""

import math

import torch
from torch import Tensor

from torch_pool._base.check import PoolError
from torch_pool._base.symbolic import statically_known
from torch_pool._geometry.windows import Axis, Windows, input_shape_of, output_shape_of

# A padded copy is refused if it is both this large and this many times the input and the result.
_LARGE_COPY = 2**26
_MAX_GROWTH = 64
_INSETS = {"reflect": 1, "symmetric": 0}  # of the modes that mirror; the former leaves out the edge


def _size(tensor: Tensor, dim: int, size: int) -> list[int]:
    shape = list(tensor.shape)
    shape[dim] = size
    return shape


def padded_windows(shape: list[int], windows: Windows, mode: str) -> Windows:
    """The same windows over the padded copy."""
    padded = windows.with_axes(
        [Axis(a.dim, a.before + a.input_size + a.after, *a[2:6]) for a in windows.axes]
    )
    copy = math.prod(input_shape_of(shape, padded))
    needed = math.prod(shape) + math.prod(output_shape_of(shape, windows))
    if statically_known(copy > _LARGE_COPY) and statically_known(copy > _MAX_GROWTH * needed):
        raise PoolError(
            f"padding {[(a.before, a.after) for a in windows.axes]} with padding_mode={mode!r} "
            f"needs a copy of {copy} elements; only padding_mode='ignore' needs none"
        )
    return padded


def _source(axis: Axis, mode: str, at_end: bool) -> tuple[int, int]:
    """Start and length of the inputs that one side's padding copies."""
    amount = axis.after if at_end else axis.before
    if mode == "replicate":
        return (axis.input_size - 1 if at_end else 0), 1
    if mode in _INSETS:
        return (axis.input_size - _INSETS[mode] - amount if at_end else _INSETS[mode]), amount
    return (0 if at_end else axis.input_size - amount), amount


def _side(tensor: Tensor, axis: Axis, mode: str, at_end: bool, zero: float) -> list[Tensor]:
    amount = axis.after if at_end else axis.before
    if statically_known(amount == 0):
        return []
    if mode == "zeros":
        return [tensor.new_full(_size(tensor, axis.dim, amount), zero)]
    source = tensor.narrow(axis.dim, *_source(axis, mode, at_end))
    return [
        source.flip(axis.dim) if mode in _INSETS else source.expand(_size(tensor, axis.dim, amount))
    ]


def pad(tensor: Tensor, windows: Windows, mode: str, zero: float = 0) -> Tensor:
    """`tensor` with the padding of `windows`; mode "zeros" pads with `zero`."""
    for axis in windows.axes:
        before, after = (_side(tensor, axis, mode, at_end, zero) for at_end in (False, True))
        if before or after:
            tensor = torch.cat([*before, tensor, *after], axis.dim)
    return tensor


def unpad(padded: Tensor, windows: Windows, mode: str) -> Tensor:
    """The transpose of `pad`: adds each copy to its source."""
    for axis in windows.axes:
        inside = padded.narrow(axis.dim, axis.before, axis.input_size)
        for at_end in () if mode == "zeros" else (False, True):
            amount = axis.after if at_end else axis.before
            if statically_known(amount == 0):
                continue
            copies = padded.narrow(axis.dim, axis.before + axis.input_size if at_end else 0, amount)
            if mode != "circular":
                copies = copies.flip(axis.dim) if mode in _INSETS else copies.sum(axis.dim, True)
            start, length = _source(axis, mode, at_end)
            margins = [0, 0] * (-1 - axis.dim) + [start, axis.input_size - start - length]
            inside = inside + torch.constant_pad_nd(copies, margins)
        padded = inside
    return padded


def source_indices(indices: Tensor, windows: Windows, mode: str) -> Tensor:
    """Indices into the padded copy as indices into the input; -1 for a padded zero."""
    rest, sources, weight, missing = indices, torch.zeros_like(indices), 1, indices < 0
    for axis in reversed(windows.axes):
        length = axis.before + axis.input_size + axis.after
        at, rest = rest % length - axis.before, rest // length
        if mode == "zeros":
            missing = missing | (at < 0) | (at >= axis.input_size)
        elif mode == "replicate":
            at = at.clamp(0, axis.input_size - 1)
        elif mode in _INSETS:
            at = torch.maximum(at, _INSETS[mode] - 1 - at)
            at = torch.minimum(at, 2 * axis.input_size - _INSETS[mode] - 1 - at)
        else:
            at = at % axis.input_size
        sources, weight = sources + at * weight, weight * axis.input_size
    return sources.masked_fill(missing, -1)

"""From SciPy's arguments for a window to those of a pooling at stride 1."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy
import torch
from torch import Tensor
from torch.compiler import is_compiling

from torch_pool._base import check
from torch_pool._base.check import PoolError
from torch_pool._base.torch_private import is_plain
from torch_pool._decompose.precision import as_doubles
from torch_pool._filters.arrays import as_tensor

_PADDING_MODES = {
    "reflect": "symmetric",
    "grid-mirror": "symmetric",
    "mirror": "reflect",
    "nearest": "replicate",
    "wrap": "circular",
    "grid-wrap": "circular",
    "constant": "zeros",
    "grid-constant": "zeros",
}


class Axis(NamedTuple):
    dim: int
    size: int
    before: int  # the taps before the element itself
    padding_mode: str  # "zeros" stands for any constant


class Window(NamedTuple):
    axes: list[Axis]
    cval: Any
    footprint: Tensor | None = None
    structure: Tensor | None = None  # the height of each tap

    def passes(self) -> list[Window]:
        """A box whose axes differ in their modes takes one pass for each."""
        if all(axis.padding_mode == self.axes[0].padding_mode for axis in self.axes):
            return [self]
        return [Window([axis], self.cval) for axis in self.axes]

    def without_cval(self) -> Window:
        """The same, but with no element in place of that constant."""
        axes = [
            Axis(a.dim, a.size, a.before, "ignore") if a.padding_mode == "zeros" else a
            for a in self.axes
        ]
        return Window(axes, 0, self.footprint, self.structure)


def dims_of(axes: Any, rank: int) -> list[int]:
    if axes is None:
        return list(range(rank))
    entries = list(axes) if _is_several(axes) else [axes]
    dims = [check.bounded("axes", entry, -rank, rank - 1) % rank for entry in entries]
    if any(dim in dims[:i] for i, dim in enumerate(dims)):
        raise PoolError(f"axes must not repeat, got {axes!r}")
    return dims


def _is_several(value: Any) -> bool:
    if isinstance(value, (Tensor, numpy.ndarray)):
        return value.ndim > 0
    return isinstance(value, Iterable) and not isinstance(value, str)


def _per_axis(name: str, value: Any, count: int) -> list[Any]:
    entries = list(value) if _is_several(value) else [value] * count
    if len(entries) != count:
        raise PoolError(f"{name} must be one value, or one for each of {count} axes, got {value!r}")
    return entries


def _axes(dims: Sequence[int], sizes: Sequence[int], origins: Any, modes: Any) -> list[Axis]:
    axes = []
    for dim, size, origin, mode in zip(dims, sizes, origins, modes, strict=True):
        if not 0 <= size // 2 + origin < size:
            raise PoolError(f"origin must lie within a window of size {size}, got {origin}")
        if not isinstance(mode, str) or mode not in _PADDING_MODES:
            raise PoolError(f"mode must be one of {tuple(_PADDING_MODES)}, got {mode!r}")
        axes.append(Axis(dim, size, size // 2 + origin, _PADDING_MODES[mode]))
    return axes


def _origins(origin: Any, sizes: Sequence[int], flips: bool) -> list[int]:
    origins = [check.integer("origin", entry) for entry in _per_axis("origin", origin, len(sizes))]
    if flips:
        return [size % 2 - 1 - entry for entry, size in zip(origins, sizes, strict=True)]
    return origins


def _cval(value: Any) -> Any:
    value = value.item() if isinstance(value, (numpy.generic, numpy.ndarray, Tensor)) else value
    if not isinstance(value, (int, float, complex)):
        raise TypeError(f"cval must be a number, got {value!r}")
    return value


def box(dims: list[int], size: Any, mode: Any, cval: Any, origin: Any, flips: bool) -> Window:
    """As in SciPy, a size is rounded down, and one of 1 or less leaves its axis alone."""
    sizes = [check.number("size", entry) for entry in _per_axis("size", size, len(dims))]
    sizes = [int(entry) if isinstance(entry, (float, numpy.floating)) else entry for entry in sizes]
    columns = (dims, sizes, _origins(origin, sizes, flips), _per_axis("mode", mode, len(dims)))
    kept = [i for i, entry in enumerate(sizes) if entry > 1]
    return Window(_axes(*([column[i] for i in kept] for column in columns)), _cval(cval))


def line(input: Tensor, size: Any, axis: Any, mode: Any, cval: Any, origin: Any) -> Window:
    if not -input.dim() <= check.integer("axis", axis) < input.dim():
        raise numpy.exceptions.AxisError(axis, input.dim())
    sizes = [check.bounded("size", size, 1)]
    axes = _axes([axis % input.dim()], sizes, _origins([origin], sizes, False), [mode])
    return Window(axes, _cval(cval))


def joint(
    input: Tensor, dims: list[int], sizes: list[int], mode: Any, origin: Any, flips: bool
) -> list[Axis]:
    """For a window that cannot be taken axis by axis. It lies along the sorted `dims`."""
    if _is_several(mode):
        raise PoolError(
            f"mode must be a single str, unless a box is taken axis by axis, got {mode!r}"
        )
    origins = _origins(origin, sizes, flips)
    places = [sum(other < dim for other in dims) for dim in dims]
    order = [places.index(place) for place in range(len(dims))]
    if len(dims) < input.dim():  # only then does SciPy sort the origins too
        origins = [origins[i] for i in order]
    return _axes([dims[i] for i in order], sizes, origins, [mode] * len(dims))


def taps_of(name: str, value: Any, rank: int, flips: bool) -> Tensor:
    """A footprint or a structure. A dilation flips it."""
    taps = as_tensor(name, value)
    if taps.dim() != rank or taps.numel() == 0:
        raise PoolError(
            f"{name} must have an entry, and a dimension for each of {rank} axes, got shape "
            f"{tuple(taps.shape)}"
        )
    return as_doubles(taps).flip(list(range(rank))) if flips else taps


def flags_of(taps: Tensor) -> Tensor:
    return taps.detach().bool().cpu()


def is_known(flags: Tensor, value: bool) -> bool:
    """Whether all have this value. In a graph, only the operator sees them."""
    return is_plain(flags) and bool((flags == value).all())


def footprint_of(size: Any, footprint: Any, rank: int, flips: bool) -> Tensor:
    if size is not None and not is_compiling():
        warnings.warn("ignoring size because footprint is set", UserWarning, stacklevel=4)
    flags = flags_of(taps_of("footprint", footprint, rank, flips))
    if is_known(flags, False):
        raise PoolError(f"footprint must have a true entry, got none in {tuple(flags.shape)}")
    return flags


def for_extreme(input: Tensor, arguments: tuple[Any, ...], flips: bool = False) -> Window:
    size, footprint, structure, mode, cval, origin, axes = arguments
    dims = dims_of(axes, input.dim())
    flags = None if footprint is None else footprint_of(size, footprint, len(dims), flips)
    if structure is not None:
        structure = taps_of("structure", structure, len(dims), flips)
        structure = structure.to(as_doubles(input.new_empty(0)))
        if flags is not None and flags.shape != structure.shape:
            raise PoolError(
                f"structure must have the footprint's shape, {tuple(flags.shape)}, got "
                f"{tuple(structure.shape)}"
            )
        sizes = list(structure.shape)
    elif flags is not None:
        sizes = list(flags.shape)
        if is_known(flags, True):
            return box(dims, sizes, mode, cval, origin, flips)
    elif size is not None:
        return box(dims, size, mode, cval, origin, flips)
    else:
        raise PoolError("size or footprint must be given, got None for both")
    return Window(joint(input, dims, sizes, mode, origin, flips), _cval(cval), flags, structure)


def for_rank(input: Tensor, arguments: tuple[Any, ...]) -> Window:
    size, footprint, mode, cval, origin, axes = arguments
    dims = dims_of(axes, input.dim())
    flags = None if footprint is None else footprint_of(size, footprint, len(dims), False)
    if flags is not None:
        sizes = list(flags.shape)
    elif size is not None:
        sizes = [check.bounded("size", entry, 1) for entry in _per_axis("size", size, len(dims))]
    else:
        raise PoolError("size or footprint must be given, got None for both")
    flags = None if flags is None or is_known(flags, True) else flags
    return Window(joint(input, dims, sizes, mode, origin, False), _cval(cval), flags)


def holds(dtype: torch.dtype, value: Any) -> bool:
    if dtype.is_floating_point:
        return not torch.finfo(dtype).max < abs(value) < torch.inf
    if dtype == torch.bool:
        return value in (0, 1)
    return bool(torch.iinfo(dtype).min <= value <= torch.iinfo(dtype).max and value % 1 == 0)


def pool(
    function: Callable[..., Any], input: Tensor, window: Window, *first: Any, **options: Any
) -> Tensor:
    """One pooling for a window of one mode. A `cval` that the dtype cannot hold gives float64.

    `first` precedes the kernel's size among the arguments.
    """
    axes = [axis for dim in range(input.dim()) for axis in window.axes if axis.dim == dim]
    if not axes or input.numel() == 0:
        return input
    padding = [(axis.before, axis.size - 1 - axis.before) for axis in axes]
    mode, cval = axes[0].padding_mode, window.cval
    if mode == "zeros" and cval != 0:
        widths = [0, 0] * input.dim()
        for axis, (before, after) in zip(axes, padding, strict=True):
            widths[2 * axis.dim], widths[2 * axis.dim + 1] = after, before
        input = input if holds(input.dtype, cval) else as_doubles(input)
        cval = cval if input.is_floating_point() else int(cval)
        input, padding = torch.constant_pad_nd(input, widths[::-1], cval), [(0, 0)] * len(axes)
    sizes, dims = [axis.size for axis in axes], [axis.dim for axis in axes]
    options.update(dims=dims, padding_mode=mode, footprint=window.footprint)
    return function(input, *first, sizes, 1, padding, **options)

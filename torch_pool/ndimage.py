"""The window filters and the morphology of `scipy.ndimage`, with its signatures and answers.

A tensor gives a tensor on the same device, with gradients. Anything else goes through
`numpy.asarray` and gives an array. A window that holds a NaN gives NaN.
"""

from __future__ import annotations as _annotations  # so that `help` shows the short names

from collections.abc import Sequence as _Sequence
from typing import Any as _Any

import numpy as _numpy

from torch_pool._base import check as _check
from torch_pool._base.check import Ints as _Ints
from torch_pool._filters import binary as _binary
from torch_pool._filters import grey as _grey
from torch_pool._filters import window as _window
from torch_pool._filters.arrays import Array as _Array
from torch_pool._filters.arrays import Ends as _Ends
from torch_pool._filters.arrays import Output as _Output
from torch_pool._filters.arrays import is_array as _is_array

__all__ = [
    "binary_closing",
    "binary_dilation",
    "binary_erosion",
    "binary_opening",
    "black_tophat",
    "generate_binary_structure",
    "grey_closing",
    "grey_dilation",
    "grey_erosion",
    "grey_opening",
    "maximum_filter",
    "maximum_filter1d",
    "median_filter",
    "minimum_filter",
    "minimum_filter1d",
    "morphological_gradient",
    "percentile_filter",
    "rank_filter",
    "uniform_filter",
    "uniform_filter1d",
    "white_tophat",
]

_Modes = str | _Sequence[str]


def minimum_filter(
    input: _Array,
    size: _Ints | None = None,
    footprint: _Array | None = None,
    output: _Output = None,
    mode: _Modes = "reflect",
    cval: float = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """The least element of the window around each element.

    The window is a box of `size` or the true entries of `footprint`, along `axes` or else all axes.
    Beyond the edge, `mode` is "reflect", "mirror", "nearest", "wrap", or "constant" for `cval`. A
    positive `origin` moves the window back. `output` is an array to fill, or a dtype.

    >>> ndimage.minimum_filter([3, 1, 4, 1, 5, 9], 3)
    array([1, 1, 1, 1, 1, 5])
    """
    ends = _Ends(input, output)
    window = _window.for_extreme(ends.input, (size, footprint, None, mode, cval, origin, axes))
    return ends.finish(_grey.extreme(ends.input, window, True))


def minimum_filter1d(
    input: _Array,
    size: int,
    axis: int = -1,
    output: _Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> _Any:
    """The least element of the window around each element, along one axis.

    The window has `size` elements along `axis`. Beyond the edge, `mode` is "reflect", "mirror",
    "nearest", "wrap", or "constant" for `cval`. A positive `origin` moves the window back. `output`
    is an array to fill, or a dtype.

    >>> ndimage.minimum_filter1d([3, 1, 4, 1, 5, 9], 3)
    array([1, 1, 1, 1, 1, 5])
    """
    ends = _Ends(input, output)
    window = _window.line(ends.input, size, axis, mode, cval, origin)
    return ends.finish(_grey.extreme(ends.input, window, True))


def maximum_filter(
    input: _Array,
    size: _Ints | None = None,
    footprint: _Array | None = None,
    output: _Output = None,
    mode: _Modes = "reflect",
    cval: float = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """The greatest element of the window around each element.

    The window is a box of `size` or the true entries of `footprint`, along `axes` or else all axes.
    Beyond the edge, `mode` is "reflect", "mirror", "nearest", "wrap", or "constant" for `cval`. A
    positive `origin` moves the window back. `output` is an array to fill, or a dtype.

    >>> ndimage.maximum_filter([3, 1, 4, 1, 5, 9], 3)
    array([3, 4, 4, 5, 9, 9])
    """
    ends = _Ends(input, output)
    window = _window.for_extreme(ends.input, (size, footprint, None, mode, cval, origin, axes))
    return ends.finish(_grey.extreme(ends.input, window, False))


def maximum_filter1d(
    input: _Array,
    size: int,
    axis: int = -1,
    output: _Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> _Any:
    """The greatest element of the window around each element, along one axis.

    The window has `size` elements along `axis`. Beyond the edge, `mode` is "reflect", "mirror",
    "nearest", "wrap", or "constant" for `cval`. A positive `origin` moves the window back. `output`
    is an array to fill, or a dtype.

    >>> ndimage.maximum_filter1d([3, 1, 4, 1, 5, 9], 3)
    array([3, 4, 4, 5, 9, 9])
    """
    ends = _Ends(input, output)
    window = _window.line(ends.input, size, axis, mode, cval, origin)
    return ends.finish(_grey.extreme(ends.input, window, False))


def uniform_filter(
    input: _Array,
    size: _Ints = 3,
    output: _Output = None,
    mode: _Modes = "reflect",
    cval: float = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """The mean of the box around each element. Integers round toward zero after each axis.

    The box has `size` elements along `axes`, or else along all axes. Beyond the edge, `mode` is
    "reflect", "mirror", "nearest", "wrap", or "constant" for `cval`. A positive `origin` moves the
    window back. `output` is an array to fill, or a dtype.

    >>> ndimage.uniform_filter([3.0, 0.0, 6.0, 3.0], 3)
    array([2., 3., 3., 4.])
    """
    ends = _Ends(input, output, takes_complex=True)
    window = _window.box(_window.dims_of(axes, ends.input.dim()), size, mode, cval, origin, False)
    return ends.finish(_grey.mean(ends.input, window, ends.dtype))


def uniform_filter1d(
    input: _Array,
    size: int,
    axis: int = -1,
    output: _Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> _Any:
    """The mean of the window around each element, along one axis. Integers round toward zero.

    The window has `size` elements along `axis`. Beyond the edge, `mode` is "reflect", "mirror",
    "nearest", "wrap", or "constant" for `cval`. A positive `origin` moves the window back. `output`
    is an array to fill, or a dtype.

    >>> ndimage.uniform_filter1d([3.0, 0.0, 6.0, 3.0], 3)
    array([2., 3., 3., 4.])
    """
    ends = _Ends(input, output, takes_complex=True)
    window = _window.line(ends.input, size, axis, mode, cval, origin)
    return ends.finish(_grey.mean(ends.input, window, ends.dtype))


def median_filter(
    input: _Array,
    size: _Ints | None = None,
    footprint: _Array | None = None,
    output: _Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """The median of the window around each element. Of an even number, it is the upper one.

    The window is a box of `size` or the true entries of `footprint`, along `axes` or else all axes.
    Beyond the edge, `mode` is "reflect", "mirror", "nearest", "wrap", or "constant" for `cval`. A
    positive `origin` moves the window back. `output` is an array to fill, or a dtype.

    >>> ndimage.median_filter([3, 1, 4, 1, 5, 9], 3)
    array([3, 3, 1, 4, 5, 9])
    """
    ends = _Ends(input, output)
    window = _window.for_rank(ends.input, (size, footprint, mode, cval, origin, axes))
    count = _grey.count_of(window)
    return ends.finish(_grey.at_rank(ends.input, window, count // 2, count))


def rank_filter(
    input: _Array,
    rank: int,
    size: _Ints | None = None,
    footprint: _Array | None = None,
    output: _Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """The element of this `rank` in each window: 0 is the least, and -1 the greatest.

    The window is a box of `size` or the true entries of `footprint`, along `axes` or else all axes.
    Beyond the edge, `mode` is "reflect", "mirror", "nearest", "wrap", or "constant" for `cval`. A
    positive `origin` moves the window back. `output` is an array to fill, or a dtype.

    >>> ndimage.rank_filter([3, 1, 4, 1, 5, 9], -2, 5)
    array([3, 3, 4, 5, 9, 9])
    """
    ends = _Ends(input, output)
    window = _window.for_rank(ends.input, (size, footprint, mode, cval, origin, axes))
    count = _grey.count_of(window)
    return ends.finish(_grey.at_rank(ends.input, window, _check.integer("rank", rank), count))


def percentile_filter(
    input: _Array,
    percentile: float,
    size: _Ints | None = None,
    footprint: _Array | None = None,
    output: _Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """The element at this `percentile` of each window. A negative one counts down from 100.

    The window is a box of `size` or the true entries of `footprint`, along `axes` or else all axes.
    Beyond the edge, `mode` is "reflect", "mirror", "nearest", "wrap", or "constant" for `cval`. A
    positive `origin` moves the window back. `output` is an array to fill, or a dtype.

    >>> ndimage.percentile_filter([3, 1, 4, 1, 5, 9], 75, 5)
    array([3, 3, 4, 5, 9, 9])
    """
    ends = _Ends(input, output)
    window = _window.for_rank(ends.input, (size, footprint, mode, cval, origin, axes))
    count = _grey.count_of(window)
    rank = _grey.rank_of_percentile(percentile, count)
    return ends.finish(_grey.at_rank(ends.input, window, rank, count))


def grey_erosion(
    input: _Array,
    size: _Ints | None = None,
    footprint: _Array | None = None,
    structure: _Array | None = None,
    output: _Output = None,
    mode: _Modes = "reflect",
    cval: float = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """The least of each window's elements, each less its height in `structure`, if that is given.

    The element is a box of `size`, the true entries of `footprint`, or the heights in `structure`,
    along `axes` or else all axes. Beyond the edge, `mode` is "reflect", "mirror", "nearest",
    "wrap", or "constant" for `cval`. A positive `origin` moves the window back. `output` is an
    array to fill, or a dtype.

    >>> ndimage.grey_erosion([2, 2, 7, 2, 0, 2, 2], 3)
    array([2, 2, 2, 0, 0, 0, 2])
    """
    ends, arguments = _Ends(input, output), (size, footprint, structure, mode, cval, origin, axes)
    return ends.finish(_grey.morphology(ends.input, arguments, "erode"))


def grey_dilation(
    input: _Array,
    size: _Ints | None = None,
    footprint: _Array | None = None,
    structure: _Array | None = None,
    output: _Output = None,
    mode: _Modes = "reflect",
    cval: float = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """The greatest of each flipped window's elements, each plus its height in `structure`.

    The element is a box of `size`, the true entries of `footprint`, or the heights in `structure`,
    along `axes` or else all axes. Beyond the edge, `mode` is "reflect", "mirror", "nearest",
    "wrap", or "constant" for `cval`. A positive `origin` moves the window back. `output` is an
    array to fill, or a dtype.

    >>> ndimage.grey_dilation([2, 2, 7, 2, 0, 2, 2], 3)
    array([2, 7, 7, 7, 2, 2, 2])
    """
    ends, arguments = _Ends(input, output), (size, footprint, structure, mode, cval, origin, axes)
    return ends.finish(_grey.morphology(ends.input, arguments, "dilate"))


def grey_opening(
    input: _Array,
    size: _Ints | None = None,
    footprint: _Array | None = None,
    structure: _Array | None = None,
    output: _Output = None,
    mode: _Modes = "reflect",
    cval: float = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """An erosion and then a dilation, which removes peaks that are smaller than the element.

    The element is a box of `size`, the true entries of `footprint`, or the heights in `structure`,
    along `axes` or else all axes. Beyond the edge, `mode` is "reflect", "mirror", "nearest",
    "wrap", or "constant" for `cval`. A positive `origin` moves the window back. `output` is an
    array to fill, or a dtype.

    >>> ndimage.grey_opening([2, 2, 7, 2, 0, 2, 2], 3)
    array([2, 2, 2, 2, 0, 2, 2])
    """
    ends, arguments = _Ends(input, output), (size, footprint, structure, mode, cval, origin, axes)
    return ends.finish(_grey.morphology(ends.input, arguments, "erode", "dilate"))


def grey_closing(
    input: _Array,
    size: _Ints | None = None,
    footprint: _Array | None = None,
    structure: _Array | None = None,
    output: _Output = None,
    mode: _Modes = "reflect",
    cval: float = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """A dilation and then an erosion, which fills pits that are smaller than the element.

    The element is a box of `size`, the true entries of `footprint`, or the heights in `structure`,
    along `axes` or else all axes. Beyond the edge, `mode` is "reflect", "mirror", "nearest",
    "wrap", or "constant" for `cval`. A positive `origin` moves the window back. `output` is an
    array to fill, or a dtype.

    >>> ndimage.grey_closing([2, 2, 7, 2, 0, 2, 2], 3)
    array([2, 2, 7, 2, 2, 2, 2])
    """
    ends, arguments = _Ends(input, output), (size, footprint, structure, mode, cval, origin, axes)
    return ends.finish(_grey.morphology(ends.input, arguments, "dilate", "erode"))


def morphological_gradient(
    input: _Array,
    size: _Ints | None = None,
    footprint: _Array | None = None,
    structure: _Array | None = None,
    output: _Output = None,
    mode: _Modes = "reflect",
    cval: float = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """A dilation less an erosion, which is large at edges.

    The element is a box of `size`, the true entries of `footprint`, or the heights in `structure`,
    along `axes` or else all axes. Beyond the edge, `mode` is "reflect", "mirror", "nearest",
    "wrap", or "constant" for `cval`. A positive `origin` moves the window back. `output` is an
    array to fill.

    >>> ndimage.morphological_gradient([2, 2, 7, 2, 0, 2, 2], 3)
    array([0, 5, 5, 7, 2, 2, 0])
    """
    ends = _Ends(input, output if _is_array(output) else None)
    arguments = (size, footprint, structure, mode, cval, origin, axes)
    dilated = _grey.morphology(ends.input, arguments, "dilate")
    return _grey.difference(ends, dilated, _grey.morphology(ends.input, arguments, "erode"))


def white_tophat(
    input: _Array,
    size: _Ints | None = None,
    footprint: _Array | None = None,
    structure: _Array | None = None,
    output: _Output = None,
    mode: _Modes = "reflect",
    cval: float = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """The input less its opening: the peaks that are smaller than the element.

    The element is a box of `size`, the true entries of `footprint`, or the heights in `structure`,
    along `axes` or else all axes. Beyond the edge, `mode` is "reflect", "mirror", "nearest",
    "wrap", or "constant" for `cval`. A positive `origin` moves the window back. `output` is an
    array to fill, or a dtype.

    >>> ndimage.white_tophat([2, 2, 7, 2, 0, 2, 2], 3)
    array([0, 0, 5, 0, 0, 0, 0])
    """
    ends, arguments = _Ends(input, output), (size, footprint, structure, mode, cval, origin, axes)
    opened = _grey.morphology(ends.input, arguments, "erode", "dilate")
    return _grey.difference(ends, ends.input, opened)


def black_tophat(
    input: _Array,
    size: _Ints | None = None,
    footprint: _Array | None = None,
    structure: _Array | None = None,
    output: _Output = None,
    mode: _Modes = "reflect",
    cval: float = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """The input's closing less the input: the pits that are smaller than the element.

    The element is a box of `size`, the true entries of `footprint`, or the heights in `structure`,
    along `axes` or else all axes. Beyond the edge, `mode` is "reflect", "mirror", "nearest",
    "wrap", or "constant" for `cval`. A positive `origin` moves the window back. `output` is an
    array to fill, or a dtype.

    >>> ndimage.black_tophat([2, 2, 7, 2, 0, 2, 2], 3)
    array([0, 0, 0, 0, 2, 0, 0])
    """
    ends, arguments = _Ends(input, output), (size, footprint, structure, mode, cval, origin, axes)
    closed = _grey.morphology(ends.input, arguments, "dilate", "erode")
    return _grey.difference(ends, closed, ends.input)


def binary_erosion(
    input: _Array,
    structure: _Array | None = None,
    iterations: int = 1,
    mask: _Array | None = None,
    output: _Output = None,
    border_value: int = 0,
    origin: _Ints = 0,
    brute_force: bool = False,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """True where the whole neighbourhood is not zero.

    `structure` is the neighbourhood, by default a cross, along `axes` or else all axes. Each step
    is done `iterations` times, or until nothing changes if that is below 1. Only elements where
    `mask` is true change, and those beyond the edge are `border_value`. `origin` moves the
    structure, `output` is an array to fill, and `brute_force` has no effect.

    >>> ndimage.binary_erosion([0, 1, 1, 1, 0, 1, 0, 0, 0]).astype(int)
    array([0, 0, 1, 0, 0, 0, 0, 0, 0])
    """
    arguments = (structure, iterations, mask, border_value, origin, axes)
    return _binary.morphology(input, output, arguments, "erode")


def binary_dilation(
    input: _Array,
    structure: _Array | None = None,
    iterations: int = 1,
    mask: _Array | None = None,
    output: _Output = None,
    border_value: int = 0,
    origin: _Ints = 0,
    brute_force: bool = False,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """True where any of the flipped neighbourhood is not zero.

    `structure` is the neighbourhood, by default a cross, along `axes` or else all axes. Each step
    is done `iterations` times, or until nothing changes if that is below 1. Only elements where
    `mask` is true change, and those beyond the edge are `border_value`. `origin` moves the
    structure, `output` is an array to fill, and `brute_force` has no effect.

    >>> ndimage.binary_dilation([0, 1, 1, 1, 0, 1, 0, 0, 0]).astype(int)
    array([1, 1, 1, 1, 1, 1, 1, 0, 0])
    """
    arguments = (structure, iterations, mask, border_value, origin, axes)
    return _binary.morphology(input, output, arguments, "dilate")


def binary_opening(
    input: _Array,
    structure: _Array | None = None,
    iterations: int = 1,
    output: _Output = None,
    origin: _Ints = 0,
    mask: _Array | None = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """An erosion and then a dilation, which removes specks.

    `structure` is the neighbourhood, by default a cross, along `axes` or else all axes. Each step
    is done `iterations` times, or until nothing changes if that is below 1. Only elements where
    `mask` is true change, and those beyond the edge are `border_value`. `origin` moves the
    structure, `output` is an array to fill, and `brute_force` has no effect.

    >>> ndimage.binary_opening([0, 1, 1, 1, 0, 1, 0, 0, 0]).astype(int)
    array([0, 1, 1, 1, 0, 0, 0, 0, 0])
    """
    arguments = (structure, iterations, mask, border_value, origin, axes)
    return _binary.morphology(input, output, arguments, "erode", "dilate")


def binary_closing(
    input: _Array,
    structure: _Array | None = None,
    iterations: int = 1,
    output: _Output = None,
    origin: _Ints = 0,
    mask: _Array | None = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: _Ints | None = None,
) -> _Any:
    """A dilation and then an erosion, which fills holes.

    `structure` is the neighbourhood, by default a cross, along `axes` or else all axes. Each step
    is done `iterations` times, or until nothing changes if that is below 1. Only elements where
    `mask` is true change, and those beyond the edge are `border_value`. `origin` moves the
    structure, `output` is an array to fill, and `brute_force` has no effect.

    >>> ndimage.binary_closing([0, 1, 1, 1, 0, 1, 0, 0, 0]).astype(int)
    array([0, 1, 1, 1, 1, 1, 0, 0, 0])
    """
    arguments = (structure, iterations, mask, border_value, origin, axes)
    return _binary.morphology(input, output, arguments, "dilate", "erode")


def generate_binary_structure(rank: int, connectivity: int) -> _numpy.ndarray:
    """The neighbours that differ in at most `connectivity` of `rank` coordinates, as bools.

    >>> ndimage.generate_binary_structure(2, 1).astype(int).tolist()
    [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
    """
    return _binary.neighbours(rank, connectivity)

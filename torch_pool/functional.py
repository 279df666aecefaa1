"""Pooling functions: torch's own under their own names, and general ones for any dimensions."""

from __future__ import annotations as _annotations  # so that `help` shows the short names

from collections.abc import Sequence as _Sequence
from typing import Literal as _Literal
from typing import overload as _overload

from torch import Tensor as _Tensor

from torch_pool._base.check import Footprint as _Footprint
from torch_pool._base.check import Interpolation as _Interpolation
from torch_pool._base.check import Ints as _Ints
from torch_pool._base.check import Padding as _Padding
from torch_pool._base.check import PaddingMode as _PaddingMode
from torch_pool._base.check import Ties as _Ties
from torch_pool._frontend import general as _general
from torch_pool._frontend import quantile as _quantile
from torch_pool._frontend.drop_in_names import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    fractional_max_pool2d,
    fractional_max_pool3d,
    lp_pool1d,
    lp_pool2d,
    lp_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    max_unpool1d,
    max_unpool2d,
    max_unpool3d,
)
from torch_pool._frontend.entry import public as _public
from torch_pool._reductions import covariance as _covariance
from torch_pool._reductions import extreme as _extreme
from torch_pool._reductions import rank as _rank
from torch_pool._reductions import sum as _sum
from torch_pool._reductions import variance as _variance

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "corr_pool",
    "cov_pool",
    "fractional_max_pool2d",
    "fractional_max_pool3d",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_switches",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "median_pool",
    "min_pool",
    "mode_pool",
    "quantile_pool",
    "std_pool",
    "sum_pool",
    "var_mean_pool",
    "var_pool",
]


@_overload
def max_pool(
    input: _Tensor, kernel_size: _Ints | None = ..., stride: _Ints | None = ...,
    padding: _Padding = ..., *, dilation: _Ints = ..., ceil_mode: bool = ...,
    dims: _Ints | None = ..., footprint: _Footprint | None = ...,
    padding_mode: _PaddingMode = ..., mask: _Tensor | None = ..., ties: _Ties = ...,
    return_indices: _Literal[False] = ..., min_count: int | None = ...,
) -> _Tensor: ...  # fmt: skip
@_overload
def max_pool(
    input: _Tensor, kernel_size: _Ints | None = ..., stride: _Ints | None = ...,
    padding: _Padding = ..., *, dilation: _Ints = ..., ceil_mode: bool = ...,
    dims: _Ints | None = ..., footprint: _Footprint | None = ...,
    padding_mode: _PaddingMode = ..., mask: _Tensor | None = ..., ties: _Ties = ...,
    return_indices: _Literal[True] = ..., min_count: int | None = ...,
) -> tuple[_Tensor, _Tensor]: ...  # fmt: skip
@_overload
def max_pool(
    input: _Tensor, kernel_size: _Ints | None = ..., stride: _Ints | None = ...,
    padding: _Padding = ..., *, dilation: _Ints = ..., ceil_mode: bool = ...,
    dims: _Ints | None = ..., footprint: _Footprint | None = ...,
    padding_mode: _PaddingMode = ..., mask: _Tensor | None = ..., ties: _Ties = ...,
    return_indices: bool = ..., min_count: int | None = ...,
) -> _Tensor | tuple[_Tensor, _Tensor]: ...  # fmt: skip
@_public
def max_pool(
    input: _Tensor,
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    ties: _Ties = "first",
    return_indices: bool = False,
    min_count: int | None = None,
) -> _Tensor | tuple[_Tensor, _Tensor]:
    """The greatest element of each window, or NaN if it holds one.

    Args:
        input: A tensor of floats, integers or bool.
        kernel_size: Taps per window. Here and below, one entry per pooled dimension or one for all.
            None is the footprint's shape, or else the whole of each dimension in `dims`.
        stride: The step between windows; by default the kernel size.
        padding: Ints or `(before, after)` pairs, or "valid", "same", "same_lower" or "causal".
        dilation: The step between taps.
        ceil_mode: Keep a last, partial window if it starts before the input's end.
        dims: The pooled dimensions, in increasing order; by default the last `len(kernel_size)`.
        padding_mode: Under "ignore" the padding holds no elements. "zeros", "replicate", "reflect",
            "symmetric" and "circular" fill it with elements.
        mask: A bool tensor that broadcasts to `input`; where it is false there is no element.
        footprint: Bools shaped like the kernel; where it is false a window has no tap.
        ties: Who gets the gradient: the "first" of the greatest elements, "all" of them, or each
            an equal share ("split").
        return_indices: Also return each winner's row-major position among the pooled dimensions.
        min_count: A window with fewer elements gives NaN, index -1 and no gradient. For floats.

    A window with no element gives `-inf` or the type's least value, and index -1.

    >>> x = torch.tensor([3.0, 1.0, 4.0, 2.0])
    >>> P.max_pool(x, (3,), 1, "same")
    tensor([3., 4., 4., 4.])
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    call = (input, mask, window, padding_mode, min_count)
    return _general.pool(_extreme.MAX, *call, ties=ties, return_indices=return_indices)


@_overload
def min_pool(
    input: _Tensor, kernel_size: _Ints | None = ..., stride: _Ints | None = ...,
    padding: _Padding = ..., *, dilation: _Ints = ..., ceil_mode: bool = ...,
    dims: _Ints | None = ..., footprint: _Footprint | None = ...,
    padding_mode: _PaddingMode = ..., mask: _Tensor | None = ..., ties: _Ties = ...,
    return_indices: _Literal[False] = ..., min_count: int | None = ...,
) -> _Tensor: ...  # fmt: skip
@_overload
def min_pool(
    input: _Tensor, kernel_size: _Ints | None = ..., stride: _Ints | None = ...,
    padding: _Padding = ..., *, dilation: _Ints = ..., ceil_mode: bool = ...,
    dims: _Ints | None = ..., footprint: _Footprint | None = ...,
    padding_mode: _PaddingMode = ..., mask: _Tensor | None = ..., ties: _Ties = ...,
    return_indices: _Literal[True] = ..., min_count: int | None = ...,
) -> tuple[_Tensor, _Tensor]: ...  # fmt: skip
@_overload
def min_pool(
    input: _Tensor, kernel_size: _Ints | None = ..., stride: _Ints | None = ...,
    padding: _Padding = ..., *, dilation: _Ints = ..., ceil_mode: bool = ...,
    dims: _Ints | None = ..., footprint: _Footprint | None = ...,
    padding_mode: _PaddingMode = ..., mask: _Tensor | None = ..., ties: _Ties = ...,
    return_indices: bool = ..., min_count: int | None = ...,
) -> _Tensor | tuple[_Tensor, _Tensor]: ...  # fmt: skip
@_public
def min_pool(
    input: _Tensor,
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    ties: _Ties = "first",
    return_indices: bool = False,
    min_count: int | None = None,
) -> _Tensor | tuple[_Tensor, _Tensor]:
    """The least element of each window, or NaN if it holds one.

    Under `ties`, the "first" of the least elements gets the gradient, "all" do, or they "split" it.
    `return_indices` adds each winner's position. An empty window gives `inf` or the type's greatest
    value, and index -1.

    Windows of `kernel_size`, or of the true entries of `footprint`, lie along `dims` (by default
    the last) and step by `stride` (by default their size). `padding` may be "same" or "causal", and
    `padding_mode` fills it. Elements under a false `mask` are left out, and a window with fewer
    than `min_count` gives NaN.

    >>> x = torch.tensor([3.0, 1.0, 4.0, 2.0])
    >>> P.min_pool(x, (2,))
    tensor([1., 2.])
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    call = (input, mask, window, padding_mode, min_count)
    return _general.pool(_extreme.MIN, *call, ties=ties, return_indices=return_indices)


@_public
def sum_pool(
    input: _Tensor,
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    min_count: int | None = None,
) -> _Tensor:
    """The sum of each window. Integers and bool give int64, but uint64 stays uint64. Both wrap.

    Windows of `kernel_size`, or of the true entries of `footprint`, lie along `dims` (by default
    the last) and step by `stride` (by default their size). `padding` may be "same" or "causal", and
    `padding_mode` fills it. Elements under a false `mask` are left out, and a window with fewer
    than `min_count` gives NaN.

    >>> x = torch.tensor([3.0, 1.0, 4.0, 2.0])
    >>> P.sum_pool(x, (2,), 1, "causal")
    tensor([3., 4., 5., 6.])
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    return _general.pool(_sum.SUM, input, mask, window, padding_mode, min_count)


@_public
def avg_pool(
    input: _Tensor,
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    min_count: int | None = None,
) -> _Tensor:
    """The average of each window.

    The divisor is `divisor_override` if given; else the number of elements if there is a mask or a
    `min_count`, or `count_include_pad` is false; else the number of taps inside the padded input.
    So TensorFlow's "same" average needs `count_include_pad=False`.

    int64 gives int64, rounded toward zero; uint64 gives float64, and other integers and bool give
    float32.

    Windows of `kernel_size`, or of the true entries of `footprint`, lie along `dims` (by default
    the last) and step by `stride` (by default their size). `padding` may be "same" or "causal", and
    `padding_mode` fills it. Elements under a false `mask` are left out, and a window with fewer
    than `min_count` gives NaN.

    >>> x = torch.tensor([3.0, 1.0, 4.0, 2.0])
    >>> P.avg_pool(x, (2,), 1, "same", count_include_pad=False)
    tensor([2.0000, 2.5000, 3.0000, 2.0000])
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    call = (input, mask, window, padding_mode, min_count)
    return _general.pool(
        _sum.MEAN, *call, count_include_pad=count_include_pad, divisor_override=divisor_override
    )


@_public
def var_pool(
    input: _Tensor,
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    correction: float = 1,
    min_count: int | None = None,
) -> _Tensor:
    """`torch.var` of each window's elements; float32 for integers.

    The squared deviations are divided by the number of elements less `correction`. Unless that is
    positive, the result is NaN and there is no gradient. It is never negative, exactly 0 where the
    elements are equal, and accurate however far their mean is from zero.

    Windows of `kernel_size`, or of the true entries of `footprint`, lie along `dims` (by default
    the last) and step by `stride` (by default their size). `padding` may be "same" or "causal", and
    `padding_mode` fills it. Elements under a false `mask` are left out, and a window with fewer
    than `min_count` gives NaN.

    >>> x = torch.tensor([3.0, 1.0, 4.0, 2.0])
    >>> P.var_pool(x, (2,), 1)
    tensor([2.0000, 4.5000, 2.0000])
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    call = (input, mask, window, padding_mode, min_count)
    return _general.pool(_variance.VAR, *call, correction=correction)


@_public
def std_pool(
    input: _Tensor,
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    correction: float = 1,
    min_count: int | None = None,
) -> _Tensor:
    """The standard deviation of each window; float32 for integers.

    The squared deviations are divided by the number of elements less `correction`. Where the result
    is 0, so is its gradient.

    Windows of `kernel_size`, or of the true entries of `footprint`, lie along `dims` (by default
    the last) and step by `stride` (by default their size). `padding` may be "same" or "causal", and
    `padding_mode` fills it. Elements under a false `mask` are left out, and a window with fewer
    than `min_count` gives NaN.

    >>> x = torch.tensor([3.0, 1.0, 4.0, 2.0])
    >>> P.std_pool(x, (2,), 1, correction=0)
    tensor([1.0000, 1.5000, 1.0000])
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    call = (input, mask, window, padding_mode, min_count)
    return _general.pool(_variance.STD, *call, correction=correction)


@_public
def var_mean_pool(
    input: _Tensor,
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    correction: float = 1,
    min_count: int | None = None,
) -> tuple[_Tensor, _Tensor]:
    """The variance and the mean of each window's elements, in one pass; float32 for integers.

    The squared deviations are divided by the number of elements less `correction`.

    Windows of `kernel_size`, or of the true entries of `footprint`, lie along `dims` (by default
    the last) and step by `stride` (by default their size). `padding` may be "same" or "causal", and
    `padding_mode` fills it. Elements under a false `mask` are left out, and a window with fewer
    than `min_count` gives NaN.

    >>> x = torch.tensor([3.0, 1.0, 4.0, 2.0])
    >>> P.var_mean_pool(x, (2,), 1)
    (tensor([2.0000, 4.5000, 2.0000]), tensor([2.0000, 2.5000, 3.0000]))
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    call = (input, mask, window, padding_mode, min_count)
    return _general.pool(_variance.VAR_MEAN, *call, correction=correction)


@_public
def cov_pool(
    input: _Tensor,
    other: _Tensor,
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    correction: float = 1,
    min_count: int | None = None,
) -> _Tensor:
    """The covariance of two tensors in each window.

    The two broadcast to one shape, and a mask leaves out the pair. The products of their deviations
    are divided by the number of elements less `correction`. Unless that is positive, the result is
    NaN and there is no gradient. It is as precise as `var_pool`, and float32 for integers.

    Windows of `kernel_size`, or of the true entries of `footprint`, lie along `dims` (by default
    the last) and step by `stride` (by default their size). `padding` may be "same" or "causal", and
    `padding_mode` fills it. Elements under a false `mask` are left out, and a window with fewer
    than `min_count` gives NaN.

    >>> x = torch.tensor([3.0, 1.0, 4.0, 2.0])
    >>> P.cov_pool(x, torch.tensor([0.0, 1.0, 2.0, 5.0]), (2,), 1)
    tensor([-1.0000,  1.5000, -3.0000])
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    call = (input, other, mask, window, padding_mode, min_count)
    return _general.pool_two(_covariance.COV, *call, correction=correction)


@_public
def corr_pool(
    input: _Tensor,
    other: _Tensor,
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    eps: float = 0.0,
    min_count: int | None = None,
) -> _Tensor:
    """Pearson's correlation of two tensors, which broadcast to one shape, in each window.

    It is `cov / sqrt(var_x * var_y + eps)`, each taken with no correction, and never leaves [-1,
    1]. Where either tensor is constant, it is NaN with no gradient if `eps` is 0, and otherwise
    exactly 0, with a finite gradient. So a loss should have an `eps`.

    Windows of `kernel_size`, or of the true entries of `footprint`, lie along `dims` (by default
    the last) and step by `stride` (by default their size). `padding` may be "same" or "causal", and
    `padding_mode` fills it. Elements under a false `mask` are left out, and a window with fewer
    than `min_count` gives NaN.

    >>> x = torch.tensor([3.0, 1.0, 4.0, 2.0])
    >>> P.corr_pool(x, torch.tensor([0.0, 1.0, 2.0, 5.0]), (2,), 1)
    tensor([-1.,  1., -1.])
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    call = (input, other, mask, window, padding_mode, min_count)
    return _general.pool_two(_covariance.CORR, *call, eps=eps)


@_overload
def median_pool(
    input: _Tensor, kernel_size: _Ints | None = ..., stride: _Ints | None = ...,
    padding: _Padding = ..., *, dilation: _Ints = ..., ceil_mode: bool = ...,
    dims: _Ints | None = ..., footprint: _Footprint | None = ...,
    padding_mode: _PaddingMode = ..., mask: _Tensor | None = ...,
    return_indices: _Literal[False] = ..., min_count: int | None = ...,
) -> _Tensor: ...  # fmt: skip
@_overload
def median_pool(
    input: _Tensor, kernel_size: _Ints | None = ..., stride: _Ints | None = ...,
    padding: _Padding = ..., *, dilation: _Ints = ..., ceil_mode: bool = ...,
    dims: _Ints | None = ..., footprint: _Footprint | None = ...,
    padding_mode: _PaddingMode = ..., mask: _Tensor | None = ...,
    return_indices: _Literal[True] = ..., min_count: int | None = ...,
) -> tuple[_Tensor, _Tensor]: ...  # fmt: skip
@_overload
def median_pool(
    input: _Tensor, kernel_size: _Ints | None = ..., stride: _Ints | None = ...,
    padding: _Padding = ..., *, dilation: _Ints = ..., ceil_mode: bool = ...,
    dims: _Ints | None = ..., footprint: _Footprint | None = ...,
    padding_mode: _PaddingMode = ..., mask: _Tensor | None = ...,
    return_indices: bool = ..., min_count: int | None = ...,
) -> _Tensor | tuple[_Tensor, _Tensor]: ...  # fmt: skip
@_public
def median_pool(
    input: _Tensor,
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    return_indices: bool = False,
    min_count: int | None = None,
) -> _Tensor | tuple[_Tensor, _Tensor]:
    """The lower median of each window, or NaN if it holds one.

    The gradient goes to the first element that equals it. A window with no element gives NaN, or 0
    for integers, and index -1. `return_indices` adds its position.

    Windows of `kernel_size`, or of the true entries of `footprint`, lie along `dims` (by default
    the last) and step by `stride` (by default their size). `padding` may be "same" or "causal", and
    `padding_mode` fills it. Elements under a false `mask` are left out, and a window with fewer
    than `min_count` gives NaN.

    >>> x = torch.tensor([3.0, 1.0, 4.0, 2.0])
    >>> P.median_pool(x, (3,), 1, "same", padding_mode="replicate")
    tensor([3., 3., 2., 2.])
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    call = (input, mask, window, padding_mode, min_count)
    return _general.pool(_rank.QUANTILE, *call, return_indices=return_indices)


@_public
def quantile_pool(
    input: _Tensor,
    q: float | _Sequence[float] | _Tensor,
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    interpolation: _Interpolation = "linear",
    min_count: int | None = None,
) -> _Tensor:
    """`torch.quantile` of each window's elements, or NaN if it holds one.

    `q` is from 0 to 1, and a sequence of them adds a first dimension to the result. Between two
    elements, `interpolation` gives the "lower", the "higher" or the "nearest" one, their
    "midpoint", or a "linear" blend. The last two make float32 of integers, or float64 from int32
    up. An empty window gives NaN, or 0 for integers. Two elements share the gradient by their
    weights. Under "linear", a `q` that is a tensor gets a gradient too.

    Windows of `kernel_size`, or of the true entries of `footprint`, lie along `dims` (by default
    the last) and step by `stride` (by default their size). `padding` may be "same" or "causal", and
    `padding_mode` fills it. Elements under a false `mask` are left out, and a window with fewer
    than `min_count` gives NaN.

    >>> x = torch.tensor([3.0, 1.0, 4.0, 2.0])
    >>> P.quantile_pool(x, 0.25, (3,), 1)
    tensor([2.0000, 1.5000])
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    return _quantile.pool(q, interpolation, input, mask, window, padding_mode, min_count)


@_public
def mode_pool(
    input: _Tensor,
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    min_count: int | None = None,
) -> _Tensor:
    """The most frequent element of each window, and the least of several such.

    It is for labels, and has no gradient. A window that holds a NaN gives NaN. One with no element
    gives NaN too, or 0 for integers.

    Windows of `kernel_size`, or of the true entries of `footprint`, lie along `dims` (by default
    the last) and step by `stride` (by default their size). `padding` may be "same" or "causal", and
    `padding_mode` fills it. Elements under a false `mask` are left out, and a window with fewer
    than `min_count` gives NaN.

    >>> P.mode_pool(torch.tensor([7, 2, 7, 1, 5, 5]), (3,))
    tensor([7, 5])
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    return _general.pool(_rank.MODE, input, mask, window, padding_mode, min_count)


@_public
def max_switches(
    input: _Tensor,
    kernel_size: _Ints | None = None,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    *,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    dims: _Ints | None = None,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
    footprint: _Footprint | None = None,
    ties: _Ties = "first",
) -> _Tensor:
    """A bool tensor shaped like `input`: true where an element is the greatest of a window.

    Of equal elements, only the "first" is true, unless `ties` is "all" or "split".

    Windows of `kernel_size`, or of the true entries of `footprint`, lie along `dims` (by default
    the last) and step by `stride` (by default their size). `padding` may be "same" or "causal", and
    `padding_mode` fills it. Elements under a false `mask` are left out.

    >>> x = torch.tensor([3.0, 1.0, 4.0, 2.0])
    >>> P.max_switches(x, (2,))
    tensor([ True, False,  True, False])
    """
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    call = (input, mask, window, padding_mode, None)
    return _general.pool(_extreme.MAX, *call, operator="max_switches", ties=ties)

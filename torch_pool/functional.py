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
from torch_pool._frontend import drop_in as _drop_in
from torch_pool._frontend import fractional as _fractional
from torch_pool._frontend import general as _general
from torch_pool._frontend import lp as _lp
from torch_pool._frontend import overloads as _overloads
from torch_pool._frontend import quantile as _quantile
from torch_pool._frontend.entry import of_rank as _of_rank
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
    """The least element of each window, or NaN if it holds one. Arguments as for `max_pool`."""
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
    """The sum of each window. Arguments as for `max_pool`.

    Integers and bool give int64, but uint64 stays uint64. Both wrap.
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
    """The average of each window. The window's arguments are as for `max_pool`.

    The divisor is `divisor_override` if given; else the number of elements if there is a mask or a
    `min_count`, or `count_include_pad` is false; else the number of taps inside the padded input.
    So TensorFlow's "same" average needs `count_include_pad=False`.

    int64 gives int64, rounded toward zero; uint64 gives float64, and other integers and bool
    give float32.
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
    """`torch.var` of each window's elements; float32 for integers. The rest is as for `max_pool`.

    The squared deviations are divided by the number of elements less `correction`. Unless that is
    positive, the result is NaN and there is no gradient. It is never negative, exactly 0 where the
    elements are equal, and accurate however far their mean is from zero.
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
    """The square root of `var_pool`. Where it is 0, so is its gradient."""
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
    """`var_pool`, and the mean of each window's elements, which has the same dtype."""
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
    """The covariance of two tensors in each window. The window's arguments are as for `max_pool`.

    The two broadcast to one shape, and a mask leaves out the pair. The products of their deviations
    are divided by the number of elements less `correction`. Unless that is positive, the result is
    NaN and there is no gradient. It is as precise as `var_pool`, and float32 for integers.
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
    """Pearson's correlation of two tensors in each window. The arguments are as for `cov_pool`.

    It is `cov / sqrt(var_x * var_y + eps)`, each taken with no correction, and never leaves
    [-1, 1]. Where either tensor is constant, it is NaN with no gradient if `eps` is 0, and
    otherwise exactly 0, with a finite gradient. So a loss should have an `eps`.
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
    """The lower median of each window, or NaN if it holds one. Arguments as for `max_pool`.

    The gradient goes to the first element that equals it. A window with no element gives NaN, or 0
    for integers, and index -1.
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
    """`torch.quantile` of each window's elements. The other arguments are as for `max_pool`.

    `q` is from 0 to 1, and a sequence of them adds a first dimension to the result. Between two
    elements, `interpolation` gives the "lower", the "higher" or the "nearest" one, their
    "midpoint", or a "linear" blend. The last two make float32 of integers, or float64 from int32
    up. NaNs, empty windows and the gradient are as for `median_pool`; two elements share the
    gradient by their weights. Under "linear", a `q` that is a tensor gets a gradient too.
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
    gives NaN too, or 0 for integers. The arguments are as for `max_pool`.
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
    """A bool tensor shaped like `input`: true where `max_pool` would send a window's gradient."""
    window = (footprint, kernel_size, stride, padding, dilation, ceil_mode, dims)
    call = (input, mask, window, padding_mode, None)
    return _general.pool(_extreme.MAX, *call, operator="max_switches", ties=ties)


@_public
def avg_pool1d(
    input: _Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    divisor_override: int | None = None,  # by keyword, since torch lacks it in 1-D
    dilation: _Ints = 1,
    padding_mode: _PaddingMode = "ignore",
    mask: _Tensor | None = None,
) -> _Tensor:
    """`torch.nn.functional.avg_pool1d`, with the padding and options of `avg_pool`.

    TensorFlow's "same" average needs `count_include_pad=False`.
    """
    torchs = (kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)
    return _drop_in.avg_pool(
        1, input, *torchs, dilation=dilation, padding_mode=padding_mode, mask=mask
    )


avg_pool2d = _of_rank(2, _drop_in.avg_pool)
avg_pool3d = _of_rank(3, _drop_in.avg_pool)
max_pool1d: _overloads.Max = _of_rank(1, _drop_in.max_pool)
max_pool2d: _overloads.Max = _of_rank(2, _drop_in.max_pool)
max_pool3d: _overloads.Max = _of_rank(3, _drop_in.max_pool)
adaptive_avg_pool1d = _of_rank(1, _drop_in.adaptive_avg_pool)
adaptive_avg_pool2d = _of_rank(2, _drop_in.adaptive_avg_pool)
adaptive_avg_pool3d = _of_rank(3, _drop_in.adaptive_avg_pool)
adaptive_max_pool1d: _overloads.AdaptiveMax = _of_rank(1, _drop_in.adaptive_max_pool)
adaptive_max_pool2d: _overloads.AdaptiveMax = _of_rank(2, _drop_in.adaptive_max_pool)
adaptive_max_pool3d: _overloads.AdaptiveMax = _of_rank(3, _drop_in.adaptive_max_pool)
max_unpool1d = _of_rank(1, _drop_in.max_unpool)
max_unpool2d = _of_rank(2, _drop_in.max_unpool)
max_unpool3d = _of_rank(3, _drop_in.max_unpool)
lp_pool1d = _of_rank(1, _lp.lp_pool)
lp_pool2d = _of_rank(2, _lp.lp_pool)
lp_pool3d = _of_rank(3, _lp.lp_pool)
fractional_max_pool2d: _overloads.FractionalMax = _of_rank(2, _fractional.fractional_max_pool)
fractional_max_pool3d: _overloads.FractionalMax = _of_rank(3, _fractional.fractional_max_pool)

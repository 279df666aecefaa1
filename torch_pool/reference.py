"""The general poolings and their gradients on NumPy arrays: the definition, not the fast way.

Arguments are those of `torch_pool.functional` and `torch_pool.grad`. Nothing here is shared with
the kernels or their geometry, so each checks the other. It pads in full and checks little.
"""

import operator as _operator
from typing import Any as _Any

import numpy as _np
from numpy.lib.stride_tricks import sliding_window_view as _sliding_window_view

from torch_pool._base.check import PoolError as _PoolError

__all__ = [
    "avg_pool",
    "avg_pool_grad",
    "corr_pool",
    "cov_pool",
    "max_pool",
    "max_pool_grad",
    "median_pool",
    "min_pool",
    "min_pool_grad",
    "mode_pool",
    "quantile_pool",
    "std_pool",
    "sum_pool",
    "sum_pool_grad",
    "var_mean_pool",
    "var_pool",
]

_Array = _np.ndarray
# What a tap holds if not a position in the input.
_ZERO, _NOTHING, _OVERHANG = -1, -2, -3
_NUMPY_MODES = {
    "replicate": "edge",
    "reflect": "reflect",
    "circular": "wrap",
    "symmetric": "symmetric",
}


def _each(name: str, value: _Any, rank: int) -> list[_Any]:
    entries = list(value) if isinstance(value, (list, tuple)) or _np.ndim(value) else [value]
    if len(entries) not in (1, rank):
        raise _PoolError(f"{name} must have 1 or {rank} entries, got {value!r}")
    return entries * (rank // len(entries))


def _padding(padding: _Any, n: int, span: int, stride: int) -> tuple[int, int]:
    if not isinstance(padding, str):
        before, after = _each("padding", padding, 2)
        return int(before), int(after)
    total = max(0, (-(-n // stride) - 1) * stride + span - n)
    half = total // 2
    named = {"valid": (0, 0), "same": (half, total - half), "same_lower": (total - half, half)}
    named["causal"] = (span - 1, 0)
    if padding not in named:
        raise _PoolError(f"padding must be one of {tuple(named)}, got {padding!r}")
    return named[padding]


class _Windows:
    """`position[*result_index, tap]` is the flat position in the input that each tap reads."""

    def __init__(
        self,
        shape: _Any,
        kernel_size: _Any,
        stride: _Any,
        padding: _Any,
        dilation: _Any = 1,
        ceil_mode: bool = False,
        dims: _Any = None,
        padding_mode: str = "ignore",
        mask: _Any = None,
        min_count: int | None = None,
        footprint: _Any = None,
    ) -> None:
        self.shape = shape = tuple(shape)
        if kernel_size is None and footprint is not None:
            kernel_size = _np.shape(footprint)
        if kernel_size is None and dims is not None:
            kernel_size = [shape[d] for d in _np.atleast_1d(dims)]
        if dims is None and not _np.ndim(kernel_size):
            raise _PoolError(f"kernel_size={kernel_size} needs dims, or an entry per dimension")
        if padding_mode not in ("ignore", "zeros", *_NUMPY_MODES):
            raise _PoolError(f"padding_mode {padding_mode!r} is unknown")
        dims = range(-len(kernel_size), 0) if dims is None else _np.atleast_1d(dims)
        self.dims = [range(len(shape))[d] for d in dims]
        stride = kernel_size if stride is None or _np.size(stride) == 0 else stride
        given = {"kernel_size": kernel_size, "stride": stride, "dilation": dilation}
        sizes = [map(_operator.index, _each(k, v, len(dims))) for k, v in given.items()]

        position = _np.arange(_np.prod(shape, dtype=int)).reshape(shape)
        if mask is not None:
            position = _np.where(_np.broadcast_to(mask, shape), position, _NOTHING)
        pads, overhangs, spans, steps = [(0, 0)] * len(shape), [(0, 0)] * len(shape), [], []
        starts = [slice(None)] * len(shape)
        paddings = _each("padding", padding, len(dims))
        for dim, k, s, d, p in zip(self.dims, *sizes, paddings, strict=True):
            n, span = shape[dim], d * (k - 1) + 1
            before, after = pads[dim] = _padding(p, n, span, s)
            is_empty = n == 0 and isinstance(p, str) and p != "valid"
            if is_empty:  # room for one window, which is then dropped
                before, after = pads[dim] = (0, span)
                padding_mode = "ignore"
            room = before + n + after - span
            if room < 0 and not ceil_mode:
                raise _PoolError(f"kernel_size {k} with dilation {d} is larger than the input, {n}")
            count = max(room, 0) // s + 1
            if ceil_mode and room > 0 and room % s and count * s < before + n:
                count += 1
            overhangs[dim] = (0, max((count - 1) * s - room, 0))
            starts[dim] = slice(0, 0 if is_empty else count * s, s)
            spans.append(span)
            steps.append(slice(None, None, d))
        if padding_mode in _NUMPY_MODES:
            position = _np.pad(position, pads, _NUMPY_MODES[padding_mode])  # type: ignore[call-overload]
        else:
            position = _np.pad(
                position, pads, constant_values=_ZERO if padding_mode == "zeros" else _NOTHING
            )
        position = _np.pad(position, overhangs, constant_values=_OVERHANG)
        position = _sliding_window_view(position, spans, self.dims)[(*starts, *steps)]  # type: ignore[call-overload]
        taps = _np.prod(position.shape[len(shape) :], dtype=int)
        self.position = position.reshape(*position.shape[: len(shape)], taps)
        if footprint is not None:
            self.position = self.position[..., _np.asarray(footprint, bool).reshape(taps)]
        self.is_element = self.position >= _ZERO
        self.counts_elements = mask is not None or min_count is not None
        self.too_few = self.is_element.sum(-1) < (min_count or 0)
        self.is_element &= ~self.too_few[..., None]

    def required(self, result: _Array) -> _Array:
        """With NaN in the windows that have too few elements."""
        if not self.too_few.any():
            return result
        if result.dtype.kind != "f":
            raise _PoolError(f"min_count needs a result that can be NaN, got {result.dtype}")
        return _np.where(self.too_few, result.dtype.type("nan"), result)

    def read(self, input: _Array) -> _Array:
        """Each tap's value; zero if it reads no input."""
        if input.dtype == bool:  # any byte but 0 is true
            input = input.view(_np.uint8) != 0
        return _np.append(input.ravel(), _np.zeros(1, input.dtype))[_np.maximum(self.position, -1)]

    def backward(self, grad_output: _Array, receives: _Array, divisor: _Any) -> _Array:
        """Gives `grad_output / divisor` to the input of each tap that `receives`."""
        if grad_output.shape != self.position.shape[:-1]:
            raise _PoolError(
                f"grad_output must be {self.position.shape[:-1]}, got {grad_output.shape}"
            )
        gradients = _np.broadcast_to(
            (grad_output.astype(float) / divisor)[..., None], self.position.shape
        )
        receives = receives & (self.position >= 0)
        sums = _np.bincount(
            self.position[receives], gradients[receives], _np.prod(self.shape, dtype=int)
        )
        return sums.reshape(self.shape).astype(grad_output.dtype)

    def divisor(self, count_include_pad: bool, divisor_override: int | None) -> _Any:
        if divisor_override == 0:
            raise _PoolError("divisor_override must not be 0")
        counts_taps = count_include_pad and not self.counts_elements
        counted = self.position != _OVERHANG if counts_taps else self.is_element
        return divisor_override or _np.maximum(counted.sum(-1), 1)

    def extremes(self, input: _Array, pick: _np.ufunc) -> tuple[_Array, _Array, _Array]:
        """The extremes, the taps that equal them, and the one tap that wins."""
        if input.dtype.kind == "f":
            limits = [-_np.inf, _np.inf]
        else:
            info = None if input.dtype.kind == "b" else _np.iinfo(input.dtype)
            limits = [False, True] if info is None else [info.min, info.max]
        values = self.read(input)
        result = pick.reduce(values, -1, where=self.is_element, initial=limits[pick is _np.minimum])
        return result, *self.winners(values, result)

    def winners(self, values: _Array, result: _Array) -> tuple[_Array, _Array]:
        """The taps that equal the result or are NaN, and the one tap that wins."""
        is_nan = self.is_element & (values != values)
        tied = is_nan | (self.is_element & (values == result[..., None]))
        first = tied & (tied.cumsum(-1) == 1)
        last = tied & (tied.cumsum(-1) == tied.sum(-1, keepdims=True))
        return tied, _np.where(is_nan.any(-1, keepdims=True), last, first)

    def indices(self, wins: _Array) -> _Array:
        position = _np.where(wins, self.position, -1).max(-1)
        place = _np.unravel_index(_np.maximum(position, 0), [max(n, 1) for n in self.shape])
        pooled = [place[d] for d in self.dims], [max(self.shape[d], 1) for d in self.dims]
        return _np.where(position < 0, -1, _np.ravel_multi_index(*pooled)).astype(_np.int64)


def _check_ties(ties: str) -> None:
    if ties not in ("first", "all", "split"):
        raise _PoolError(f"ties must be 'first', 'all' or 'split', got {ties!r}")


def _extreme(
    pick: _np.ufunc,
    input: _Any,
    *window: _Any,
    ties: str = "first",
    return_indices: bool = False,
    **options: _Any,
) -> _Any:
    _check_ties(ties)
    input = _np.asarray(input)
    windows = _Windows(input.shape, *window, **options)
    result, _, wins = windows.extremes(input, pick)
    result = windows.required(result)
    return (result, windows.indices(wins)) if return_indices else result


def _extreme_grad(
    pick: _np.ufunc,
    grad_output: _Any,
    input: _Any,
    *window: _Any,
    ties: str = "first",
    **options: _Any,
) -> _Array:
    _check_ties(ties)
    windows = _Windows(_np.shape(input), *window, **options)
    _, tied, wins = windows.extremes(_np.asarray(input), pick)
    tie_counts = _np.maximum(tied.sum(-1), 1) if ties == "split" else 1
    return windows.backward(_np.asarray(grad_output), wins if ties == "first" else tied, tie_counts)


def max_pool(
    input: _Any, kernel_size: _Any = None, stride: _Any = None, padding: _Any = 0, **options: _Any
) -> _Any:
    """The greatest element of each window.

    It takes the arguments of `torch_pool.functional.max_pool`, and computes in plain NumPy.

    >>> reference.max_pool([3.0, 1.0, 4.0, 2.0], (2,))
    array([3., 4.])
    """
    return _extreme(_np.maximum, input, kernel_size, stride, padding, **options)


def min_pool(
    input: _Any, kernel_size: _Any = None, stride: _Any = None, padding: _Any = 0, **options: _Any
) -> _Any:
    """The least element of each window.

    It takes the arguments of `torch_pool.functional.min_pool`, and computes in plain NumPy.

    >>> reference.min_pool([3.0, 1.0, 4.0, 2.0], (2,))
    array([1., 2.])
    """
    return _extreme(_np.minimum, input, kernel_size, stride, padding, **options)


def sum_pool(
    input: _Any, kernel_size: _Any = None, stride: _Any = None, padding: _Any = 0, **options: _Any
) -> _Array:
    """The sum of each window's elements.

    It takes the arguments of `torch_pool.functional.sum_pool`, and computes in plain NumPy.

    >>> reference.sum_pool([3.0, 1.0, 4.0, 2.0], (2,))
    array([4., 6.])
    """
    input = _np.asarray(input)
    windows = _Windows(input.shape, kernel_size, stride, padding, **options)
    if input.dtype.kind == "f":
        return windows.required(windows.read(input).sum(-1, dtype=float).astype(input.dtype))
    dtype = _np.uint64 if input.dtype == _np.uint64 else _np.int64
    return windows.required(windows.read(input).sum(-1, dtype=dtype))


def avg_pool(
    input: _Any,
    kernel_size: _Any = None,
    stride: _Any = None,
    padding: _Any = 0,
    *,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    **options: _Any,
) -> _Array:
    """The sum of each window's elements over its divisor.

    It takes the arguments of `torch_pool.functional.avg_pool`, and computes in plain NumPy.

    >>> reference.avg_pool([3.0, 1.0, 4.0, 2.0], (2,))
    array([2., 3.])
    """
    input = _np.asarray(input)
    windows = _Windows(input.shape, kernel_size, stride, padding, **options)
    divisor = windows.divisor(count_include_pad, divisor_override)
    if input.dtype == _np.int64:
        sums = windows.read(input).astype(object).sum(-1)  # Python's ints do not wrap
        sizes = abs(sums) // abs(_np.asarray(divisor, object))
        means = _np.where((sums < 0) == (divisor < 0), sizes, -sizes)
        return windows.required((means % 2**64).astype(_np.uint64).astype(_np.int64))
    means = windows.read(input).sum(-1, dtype=float) / divisor
    return windows.required(means if input.dtype == _np.uint64 else _as_float(means, input))


def _deviations(windows: _Windows, input: _Array) -> tuple[_Array, _Array]:
    """In float64: each tap's deviation from its window's mean, or 0; and those means."""
    values, counts = windows.read(input), _np.maximum(windows.is_element.sum(-1), 1)
    is_long = input.dtype.kind in "iu" and input.itemsize == 8
    values = values.astype(object if is_long else float)  # Python's ints stay exact
    means = _np.asarray(values.sum(-1), float) / counts
    # From one of the elements, so that equal ones give exactly 0.
    anchors = _np.take_along_axis(values, windows.is_element.argmax(-1)[..., None], -1)
    values = (values - anchors).astype(float)
    rests = values.sum(-1, where=windows.is_element) / counts
    return _np.where(windows.is_element, values - rests[..., None], 0), means


def _covariances(windows: _Windows, first: _Array, second: _Array, correction: float) -> _Array:
    """Of two inputs' deviations."""
    counts = windows.is_element.sum(-1)
    return (first * second).sum(-1) / _np.where(counts > correction, counts - correction, _np.nan)


def _moments(
    input: _Array, *window: _Any, correction: float = 1, **options: _Any
) -> tuple[_Array, _Array]:
    """Variances and means in float64."""
    windows = _Windows(input.shape, *window, **options)
    deviations, means = _deviations(windows, input)
    return _covariances(windows, deviations, deviations, correction), windows.required(means)


def _as_float(result: _Array, input: _Array) -> _Array:
    return result.astype(input.dtype if input.dtype.kind == "f" else _np.float32)


def var_mean_pool(
    input: _Any, kernel_size: _Any = None, stride: _Any = None, padding: _Any = 0, **options: _Any
) -> tuple[_Array, _Array]:
    """The variance and the mean of each window's elements.

    It takes the arguments of `torch_pool.functional.var_mean_pool`, and computes in plain NumPy.

    >>> reference.var_mean_pool([3.0, 1.0, 4.0, 2.0], (2,))
    (array([2., 2.]), array([2., 3.]))
    """
    input = _np.asarray(input)
    variances, means = _moments(input, kernel_size, stride, padding, **options)
    return _as_float(variances, input), _as_float(means, input)


def var_pool(
    input: _Any, kernel_size: _Any = None, stride: _Any = None, padding: _Any = 0, **options: _Any
) -> _Array:
    """The squared deviations of each window's elements, over their number less `correction`.

    It takes the arguments of `torch_pool.functional.var_pool`, and computes in plain NumPy.

    >>> reference.var_pool([3.0, 1.0, 4.0, 2.0], (2,))
    array([2., 2.])
    """
    return var_mean_pool(input, kernel_size, stride, padding, **options)[0]


def std_pool(
    input: _Any, kernel_size: _Any = None, stride: _Any = None, padding: _Any = 0, **options: _Any
) -> _Array:
    """The square root of `var_pool`.

    It takes the arguments of `torch_pool.functional.std_pool`, and computes in plain NumPy.

    >>> reference.std_pool([3.0, 1.0, 4.0, 2.0], (2,))
    array([1.41421356, 1.41421356])
    """
    input = _np.asarray(input)
    return _as_float(_np.sqrt(_moments(input, kernel_size, stride, padding, **options)[0]), input)


def _of_two(input: _Any, other: _Any, *window: _Any, **options: _Any) -> tuple[_Any, ...]:
    """The windows, both inputs' deviations, and the type of the result."""
    both = _np.broadcast_arrays(input, other)
    windows = _Windows(both[0].shape, *window, **options)
    floats = [each.dtype for each in both if each.dtype.kind == "f"]
    dtype = _np.result_type(*floats) if floats else _np.float32
    return windows, *[_deviations(windows, each)[0] for each in both], dtype


def cov_pool(
    input: _Any,
    other: _Any,
    kernel_size: _Any = None,
    stride: _Any = None,
    padding: _Any = 0,
    *,
    correction: float = 1,
    **options: _Any,
) -> _Array:
    """Each window's products of two inputs' deviations, over their number less `correction`.

    It takes the arguments of `torch_pool.functional.cov_pool`, and computes in plain NumPy.

    >>> reference.cov_pool([3.0, 1.0, 4.0, 2.0], [0.0, 1.0, 2.0, 5.0], (2,))
    array([-1., -3.])
    """
    windows, x, y, dtype = _of_two(input, other, kernel_size, stride, padding, **options)
    return _covariances(windows, x, y, correction).astype(dtype)


def corr_pool(
    input: _Any,
    other: _Any,
    kernel_size: _Any = None,
    stride: _Any = None,
    padding: _Any = 0,
    *,
    eps: float = 0.0,
    **options: _Any,
) -> _Array:
    """The covariance in each window, over the root of `eps` plus the product of the variances.

    It takes the arguments of `torch_pool.functional.corr_pool`, and computes in plain NumPy.

    >>> reference.corr_pool([3.0, 1.0, 4.0, 2.0], [0.0, 1.0, 2.0, 5.0], (2,))
    array([-1., -1.])
    """
    windows, x, y, dtype = _of_two(input, other, kernel_size, stride, padding, **options)
    xx, xy, yy = (_covariances(windows, *pair, 0) for pair in ((x, x), (x, y), (y, y)))
    divisor = _np.hypot(_np.sqrt(xx) * _np.sqrt(yy), _np.sqrt(eps))
    return (xy / _np.where(divisor > 0, divisor, _np.nan)).clip(-1, 1).astype(dtype)


def median_pool(
    input: _Any,
    kernel_size: _Any = None,
    stride: _Any = None,
    padding: _Any = 0,
    *,
    return_indices: bool = False,
    **options: _Any,
) -> _Any:
    """The lower median of each window's elements.

    It takes the arguments of `torch_pool.functional.median_pool`, and computes in plain NumPy.

    >>> reference.median_pool([3.0, 1.0, 4.0, 2.0], (2,))
    array([1., 2.])
    """
    input = _np.asarray(input)
    windows = _Windows(input.shape, kernel_size, stride, padding, **options)
    values, counts = windows.read(input), windows.is_element.sum(-1, keepdims=True)
    ordered = _np.take_along_axis(values, _np.lexsort((values, ~windows.is_element)), -1)
    result = _np.take_along_axis(ordered, _np.maximum(counts - 1, 0) // 2, -1)[..., 0]
    if input.dtype.kind == "f":
        result[(counts[..., 0] == 0) | _np.isnan(values).any(-1)] = _np.nan
    result = windows.required(result)
    return (
        (result, windows.indices(windows.winners(values, result)[1])) if return_indices else result
    )


def quantile_pool(
    input: _Any,
    q: _Any,
    kernel_size: _Any = None,
    stride: _Any = None,
    padding: _Any = 0,
    *,
    interpolation: str = "linear",
    **options: _Any,
) -> _Array:
    """The value that lies `q` of the way through each window's sorted elements.

    It takes the arguments of `torch_pool.functional.quantile_pool`, and computes in plain NumPy.

    >>> reference.quantile_pool([3.0, 1.0, 4.0, 2.0], 0.25, (2,))
    array([1.5, 2.5])
    """
    input, q = _np.asarray(input), _np.asarray(q)
    if not ((q >= 0) & (q <= 1)).all():
        raise _PoolError(f"q must be from 0 to 1, got {q}")
    windows = _Windows(input.shape, kernel_size, stride, padding, **options)
    values, counts = windows.read(input), windows.is_element.sum(-1)
    ordered = _np.take_along_axis(values, _np.lexsort((values, ~windows.is_element)), -1)
    precision = q.dtype if q.dtype == _np.float32 and counts.max(initial=0) <= 2**24 else float
    places = _np.multiply.outer(q, _np.maximum(counts - 1, 0), dtype=precision).astype(float)

    def at(ranks: _Array) -> _Array:
        return _np.take_along_axis(ordered[(None,) * q.ndim], ranks.astype(int)[..., None], -1)[
            ..., 0
        ]

    roundings: dict[str, _Any] = {"lower": _np.floor, "higher": _np.ceil, "nearest": _np.round}
    if interpolation in roundings:
        result = at(roundings[interpolation](places))
    elif interpolation in ("linear", "midpoint"):
        low, high = at(_np.floor(places)).astype(float), at(_np.ceil(places)).astype(float)
        weight = places % 1 if interpolation == "linear" else 0.5
        with _np.errstate(invalid="ignore", over="ignore"):
            near = _np.minimum(low + weight * (high - low), high)
            far = _np.where(low == high, low, (1 - weight) * low + weight * high)
            result = _np.where(_np.isfinite(high - low), near, far)
        small = _np.float32 if input.itemsize < 4 else _np.float64
        result = result.astype(input.dtype if input.dtype.kind == "f" else small)
    else:
        raise _PoolError(f"interpolation {interpolation!r} is unknown")
    if result.dtype.kind == "f":
        result[..., (counts == 0) | (values != values).any(-1, where=windows.is_element)] = _np.nan
    return windows.required(result)


def mode_pool(
    input: _Any, kernel_size: _Any = None, stride: _Any = None, padding: _Any = 0, **options: _Any
) -> _Array:
    """The most frequent of each window's elements, and the least of several such.

    It takes the arguments of `torch_pool.functional.mode_pool`, and computes in plain NumPy.

    >>> reference.mode_pool([7, 7, 2, 5], (2,))
    array([7, 2])
    """
    input = _np.asarray(input)
    windows = _Windows(input.shape, kernel_size, stride, padding, **options)
    values = windows.read(input)
    result, most = _np.zeros(values.shape[:-1], input.dtype), _np.zeros(values.shape[:-1], int)
    for label in _np.unique(values):
        votes = (windows.is_element & (values == label)).sum(-1)
        result, most = _np.where(votes > most, label, result), _np.maximum(votes, most)
    if input.dtype.kind == "f":
        result[(most == 0) | _np.isnan(values).any(-1, where=windows.is_element)] = _np.nan
    return windows.required(result)


def max_pool_grad(
    grad_output: _Any,
    input: _Any,
    kernel_size: _Any = None,
    stride: _Any = None,
    padding: _Any = 0,
    **options: _Any,
) -> _Array:
    """The gradient of `max_pool` at `input`.

    It takes the arguments of `torch_pool.grad.max_pool`, and computes in plain NumPy.

    >>> reference.max_pool_grad([1.0, 10.0], [3.0, 1.0, 4.0, 2.0], (2,))
    array([ 1.,  0., 10.,  0.])
    """
    return _extreme_grad(_np.maximum, grad_output, input, kernel_size, stride, padding, **options)


def min_pool_grad(
    grad_output: _Any,
    input: _Any,
    kernel_size: _Any = None,
    stride: _Any = None,
    padding: _Any = 0,
    **options: _Any,
) -> _Array:
    """The gradient of `min_pool` at `input`.

    It takes the arguments of `torch_pool.grad.min_pool`, and computes in plain NumPy.

    >>> reference.min_pool_grad([1.0, 10.0], [3.0, 1.0, 4.0, 2.0], (2,))
    array([ 0.,  1.,  0., 10.])
    """
    return _extreme_grad(_np.minimum, grad_output, input, kernel_size, stride, padding, **options)


def sum_pool_grad(
    grad_output: _Any,
    input_size: _Any,
    kernel_size: _Any = None,
    stride: _Any = None,
    padding: _Any = 0,
    **options: _Any,
) -> _Array:
    """The gradient of `sum_pool` for an input of shape `input_size`.

    It takes the arguments of `torch_pool.grad.sum_pool`, and computes in plain NumPy.

    >>> reference.sum_pool_grad([1.0, 10.0], [4], (2,))
    array([ 1.,  1., 10., 10.])
    """
    windows = _Windows(input_size, kernel_size, stride, padding, **options)
    return windows.backward(_np.asarray(grad_output), windows.is_element, 1)


def avg_pool_grad(
    grad_output: _Any,
    input_size: _Any,
    kernel_size: _Any = None,
    stride: _Any = None,
    padding: _Any = 0,
    *,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    **options: _Any,
) -> _Array:
    """The gradient of `avg_pool` for an input of shape `input_size`.

    It takes the arguments of `torch_pool.grad.avg_pool`, and computes in plain NumPy.

    >>> reference.avg_pool_grad([1.0, 10.0], [4], (2,))
    array([0.5, 0.5, 5. , 5. ])
    """
    windows = _Windows(input_size, kernel_size, stride, padding, **options)
    divisor = windows.divisor(count_include_pad, divisor_override)
    return windows.backward(_np.asarray(grad_output), windows.is_element, divisor)

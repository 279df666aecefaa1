"""Rolling statistics with pandas's methods and answers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy
import torch
from torch import Tensor
from torch.compiler import is_compiling

from torch_pool import functional
from torch_pool._base import check
from torch_pool._base.check import Interpolation, PoolError
from torch_pool._base.torch_private import is_plain
from torch_pool._decompose.precision import as_doubles
from torch_pool._filters.arrays import Array, as_array, as_tensor
from torch_pool._frontend.rank import rank_pool


def _as_floats(name: str, value: Any) -> Tensor:
    tensor = as_tensor(name, value)
    return tensor if tensor.is_floating_point() else as_doubles(tensor)


def _whole(name: str, value: Any, most: int) -> int:
    try:
        return check.bounded(name, value, 0, most)
    except TypeError as error:  # pandas raises a ValueError
        raise PoolError(str(error)) from None


def _may_have_gaps(tensor: Tensor) -> bool:
    """A sum finds out sooner than a mask is made. On a GPU, asking would stall."""
    values = tensor.detach()
    return not (is_plain(values) and values.is_cpu) or bool(values.sum().isnan())


class Rolling:
    """The windows that `torch_pool.rolling` describes. Each method gives one statistic of them."""

    def __init__(self, input: Any, window: Any, dim: Any, min_periods: Any, center: Any) -> None:
        self._input, self._gives_tensor = _as_floats("input", input), isinstance(input, Tensor)
        rank = self._input.dim()
        if rank == 0 or (dim is None and rank > 1):
            raise PoolError(
                f"dim must name the dimension to roll along, got {dim} for an input of shape "
                f"{tuple(self._input.shape)}"
            )
        self._dim = 0 if dim is None else check.bounded("dim", dim, -rank, rank - 1) % rank
        self._window = _whole("window", window, 2**53)
        least = self._window if min_periods is None else min_periods
        self._least = _whole("min_periods", least, self._window)
        if not isinstance(center, (bool, numpy.bool_)):
            raise PoolError(f"center must be a bool, got {center!r}")
        self._after = max(self._window - 1, 0) // 2 if center else 0

    def _pool(
        self, function: Callable[..., Any], *first: Any, after: int | None = None, **options: Any
    ) -> Tensor:
        """`first` is the input and whatever precedes the kernel's size."""
        after = self._after if after is None else after
        before, length = max(self._window - 1 - after, 0), first[0].shape[self._dim]
        if length == 0:
            return first[0].clone()
        if not is_compiling():  # taps beyond the series would only cost time
            before, after = min(before, length - 1), min(after, length - 1)
        if self._window == 0:
            options["mask"] = first[0].new_zeros((), dtype=torch.bool)
        options.update(padding=[(before, after)], dims=self._dim)
        if function is not rank_pool:
            options["stride"] = 1
        return function(*first, before + 1 + after, **options)

    def _present(self) -> Tensor | None:
        return self._input == self._input if _may_have_gaps(self._input) else None

    def _finish(self, result: Tensor) -> Any:
        return result if self._gives_tensor else as_array(result)

    def _of_elements(self, function: Callable[..., Any], *first: Any, **options: Any) -> Any:
        options = {"mask": self._present(), "min_count": max(self._least, 1), **options}
        return self._finish(self._pool(function, self._input, *first, **options))

    def _of_pairs(self, function: Callable[..., Any], other: Any, least: int, **own: Any) -> Any:
        input, dim = self._input, self._dim
        if other is None and input.dim() > 1:
            raise PoolError(f"other must be given for an input of shape {tuple(input.shape)}")
        given = input if other is None else _as_floats("other", other)
        if not isinstance(other, Tensor):
            given = given.to(input.device)
        rank, other = max(input.dim(), given.dim()), given
        if input.dim() == 1:  # one series goes with every series of a table
            input = input[(slice(None), *[None] * (rank - 1))]
        elif given.dim() == 1:
            other = given[(*[None] * dim, slice(None), *[None] * (rank - 1 - dim))]
        if other.dim() != input.dim() or other.shape[dim] != input.shape[dim]:
            raise PoolError(
                f"other must be one series of length {input.shape[dim]}, or be shaped like the "
                f"input, {tuple(self._input.shape)}, got {tuple(given.shape)}"
            )
        check.same_device("other", other, input)
        check.broadcasts("other", other, input)
        has_gaps = _may_have_gaps(input) or _may_have_gaps(other)
        own["mask"] = (input == input) & (other == other) if has_gaps else None
        result = self._pool(function, input, other, min_count=max(self._least, least), **own)
        return self._finish(result)

    def _counts(self, min_count: int) -> Tensor:
        ones = (self._input == self._input).to(self._input.dtype)
        return self._pool(functional.sum_pool, ones, min_count=min_count)

    def count(self) -> Any:
        """The number of elements that are not NaN. Here alone, `min_periods` counts gaps too.

        >>> torch_pool.rolling([1, math.nan, 3, 4], 2).count()
        array([nan,  1.,  1.,  2.])
        """
        return self._finish(self._counts(self._least))

    def sum(self) -> Any:
        """The sum of each window. An empty one gives 0, if `min_periods` allows it.

        >>> torch_pool.rolling([1, 2, 4, 8], 2).sum()
        array([nan,  3.,  6., 12.])
        """
        return self._of_elements(functional.sum_pool, min_count=self._least)

    def mean(self) -> Any:
        """The mean of each window.

        >>> torch_pool.rolling([1, 2, 4, 8], 2).mean()
        array([nan, 1.5, 3. , 6. ])
        """
        return self._of_elements(functional.avg_pool)

    def var(self, ddof: int = 1) -> Any:
        """The variance of each window: its squared deviations over their number less `ddof`.

        >>> torch_pool.rolling([1, 2, 4, 8], 2).var()
        array([nan, 0.5, 2. , 8. ])
        """
        return self._of_elements(functional.var_pool, correction=check.bounded("ddof", ddof, 0))

    def std(self, ddof: int = 1) -> Any:
        """The standard deviation of each window, which is the square root of `var(ddof)`.

        >>> torch_pool.rolling([1, 2, 4, 8], 2).std(ddof=0)
        array([nan, 0.5, 1. , 2. ])
        """
        return self._of_elements(functional.std_pool, correction=check.bounded("ddof", ddof, 0))

    def min(self) -> Any:
        """The least element of each window.

        >>> torch_pool.rolling([3, 1, 4, 2], 2).min()
        array([nan,  1.,  1.,  2.])
        """
        return self._of_elements(functional.min_pool)

    def max(self) -> Any:
        """The greatest element of each window.

        >>> torch_pool.rolling([3, 1, 4, 2], 2).max()
        array([nan,  3.,  4.,  4.])
        """
        return self._of_elements(functional.max_pool)

    def median(self) -> Any:
        """The median of each window. Of an even number, it is the mean of the middle two.

        >>> torch_pool.rolling([3, 1, 4, 2], 3, min_periods=2).median()
        array([nan,  2.,  3.,  2.])
        """
        return self.quantile(0.5)

    def quantile(self, q: float | Tensor, interpolation: Interpolation = "linear") -> Any:
        """The quantile `q` of each window, from 0 to 1.

        Between two elements it is the "lower", the "higher" or the "nearest" one, their "midpoint",
        or a "linear" blend.

        >>> torch_pool.rolling([3, 1, 4, 2], 3).quantile(0.75)
        array([nan, nan, 3.5, 3. ])
        """
        q = check.quantile(q)
        return self._of_elements(functional.quantile_pool, q, interpolation=interpolation)

    def rank(
        self,
        method: Literal["average", "min", "max"] = "average",
        ascending: bool = True,
        pct: bool = False,
    ) -> Any:
        """The rank of each window's last element, from 1. It has no gradient.

        Equal elements share the "average", the "min" or the "max" of their ranks. `pct` divides by
        the number of elements. As in pandas, a centred window ranks its last element too, and the
        windows that the series' end cuts short repeat the last rank.

        >>> torch_pool.rolling([3, 1, 4, 4], 3).rank()
        array([nan, nan, 3. , 2.5])
        """
        options: dict[str, Any] = {"method": method, "ascending": bool(ascending)}
        if self._after == 0:
            return self._of_elements(rank_pool, pct=bool(pct), **options)
        ranks = self._pool(rank_pool, self._input, after=0, mask=self._present(), **options)
        length, counts = ranks.shape[self._dim], self._counts(0)
        lasts = (torch.arange(length, device=ranks.device) + self._after).clamp(max=length - 1)
        ranks = ranks.index_select(self._dim, lasts).where(counts >= self._least, torch.nan)
        return self._finish(ranks / counts if pct else ranks)

    def cov(self, other: Array | None = None, *, ddof: int = 1) -> Any:
        """The covariance with `other` in each window. A gap in either leaves out the pair.

        `other` is shaped like the input, or is one series that goes with each of the input's.

        >>> torch_pool.rolling([1, 2, 4, 8], 2).cov([0, 2, 1, 2])
        array([nan,  1., -1.,  2.])
        """
        return self._of_pairs(
            functional.cov_pool, other, 1, correction=check.bounded("ddof", ddof, 0)
        )

    def corr(self, other: Array | None = None, *, ddof: int = 1) -> Any:
        """Pearson's correlation with `other` in each window, or NaN where either is constant.

        `other` is shaped like the input, or is one series that goes with each of the input's. A gap
        in either leaves out the pair, and a window needs more than `ddof` pairs.

        >>> torch_pool.rolling([1, 2, 4, 8], 2).corr([0, 2, 1, 2])
        array([nan,  1., -1.,  1.])
        """
        return self._of_pairs(functional.corr_pool, other, check.bounded("ddof", ddof, 0) + 1)


def rolling(
    input: Array,
    window: int,
    *,
    dim: int | None = None,
    min_periods: int | None = None,
    center: bool = False,
) -> Rolling:
    """Rolling windows with pandas's methods and answers, for tensors and NumPy arrays.

    The methods are `count`, `sum`, `mean`, `var`, `std`, `min`, `max`, `median`, `quantile`,
    `rank`, `cov` and `corr`. NaN is a gap, and an infinity is a value. Floats keep their type, and
    the others give float64.

    Args:
        input: A tensor, which gives tensors with gradients, or anything else that NumPy takes,
            which gives arrays.
        window: How many positions a window covers. It ends at its own position.
        dim: The dimension to roll along. Only a 1-D input may leave it out.
        min_periods: A window with fewer elements gives NaN. By default it is `window`.
        center: Put each position at the middle of its window instead.

    >>> prices = torch.tensor([1.0, 3.0, math.nan, 7.0])
    >>> torch_pool.rolling(prices, 2, min_periods=1).mean()
    tensor([1., 2., 3., 7.])
    """
    return Rolling(input, window, dim, min_periods, center)

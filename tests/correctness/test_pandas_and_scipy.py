"""Rolling windows against pandas, and filters against SciPy."""

import itertools
import math

import pandas
import pytest
import torch
from scipy import ndimage
from torch.testing import assert_close

from torch_pool import functional as P


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("name", ["max", "min", "sum", "mean", "var", "std", "median"])
def test_rolling_statistics_with_gaps(name, center, backend):
    series = torch.randn(300, 3, dtype=torch.float64)
    series[torch.rand(series.shape) < 0.3] = math.nan
    series[100:160, 0] = math.nan
    pool = getattr(P, f"{name.replace('mean', 'avg')}_pool")
    for size, least in [(1, 1), (2, 2), (5, 1), (8, 4), (50, 30)]:
        rolling = pandas.DataFrame(series.numpy()).rolling(size, least, center)
        # pandas's own median averages the middle two.
        theirs = rolling.quantile(0.5, "lower") if name == "median" else getattr(rolling, name)()
        padding = "same_lower" if center else "causal"
        ours = pool(series, size, 1, padding, dims=0, mask=~series.isnan(), min_count=least)
        assert_close(ours, torch.tensor(theirs.to_numpy()), equal_nan=True)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("reflect", "symmetric"),
        ("mirror", "reflect"),
        ("nearest", "replicate"),
        ("wrap", "circular"),
        ("constant", "zeros"),
    ],
)
def test_filters_and_their_edges(theirs, ours, backend):
    image = torch.randn(23, 37, dtype=torch.float64)
    filters = {
        P.max_pool: ndimage.maximum_filter,
        P.min_pool: ndimage.minimum_filter,
        P.avg_pool: ndimage.uniform_filter,
        P.var_pool: lambda x, **options: ndimage.generic_filter(
            x, lambda w: w.var(ddof=1), **options
        ),
        P.median_pool: lambda x, size, mode: ndimage.rank_filter(
            x, (math.prod(size) - 1) // 2, size, mode=mode
        ),
    }
    for (pool, filter), size in itertools.product(
        filters.items(), [(3, 3), (4, 5), (1, 9), (17, 19), (61, 2)]
    ):
        expected = torch.tensor(filter(image.numpy(), size=size, mode=theirs))
        assert_close(pool(image, size, 1, "same_lower", padding_mode=ours), expected)

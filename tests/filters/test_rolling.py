"""`torch_pool.rolling` against pandas, and what it adds for tensors."""

import math
import random

import numpy as np
import pandas as pd
import pytest
import torch
from torch.autograd import gradcheck

from torch_pool import rolling

import support
from support import described

METHODS = ["count", "sum", "mean", "var", "std", "min", "max", "median", "quantile", "rank"]
METHODS += ["cov", "corr"]


def random_table(rng, shape, has_ties):
    numbers = np.random.default_rng(rng.getrandbits(32))
    table = numbers.integers(0, 5, shape) * 1.0 if has_ties else numbers.normal(size=shape)
    return np.where(numbers.random(shape) < rng.choice([0, 0, 0.1, 0.6]), np.nan, table)


def random_options(rng, method):
    if method == "quantile":
        kinds = ["linear", "lower", "higher", "midpoint", "nearest"]
        return {
            "q": rng.choice([0, 0.25, 0.5, 1, rng.random()]),
            "interpolation": rng.choice(kinds),
        }
    if method == "rank":
        flags = {name: rng.random() < 0.5 for name in ("ascending", "pct")}
        return {"method": rng.choice(["average", "min", "max"]), **flags}
    if method in ("var", "std", "cov", "corr"):  # with fewer pairs than ddof, pandas's is noise
        return {"ddof": rng.randint(0, 2 if method in ("var", "std") else 1)}
    return {}


@pytest.mark.parametrize("method", METHODS)
def test_answers_are_pandass(method):
    rng, is_pair = random.Random(method), method in ("cov", "corr")
    for _ in range(200):
        shape = (rng.choice([0, 1, 2, 9, 40, 150]), rng.randint(1, 3))
        table = random_table(rng, shape, not is_pair and rng.random() < 0.4)
        window = rng.choice([0, 1, 2, 3, 4, 7, 20, 100, 10**6])
        least = rng.choice([None, 0, min(1, window), rng.randint(0, min(window, 30))])
        windows = {"window": window, "min_periods": least, "center": rng.random() < 0.4}
        options = random_options(rng, method)
        others = [random_table(rng, rng.choice([shape, shape[:1]]), False)][:is_pair]
        frames = [pd.DataFrame(each) if each.ndim == 2 else pd.Series(each) for each in others]
        with described(table=table, others=others, **windows, **options):
            expected = getattr(pd.DataFrame(table).rolling(**windows), method)(*frames, **options)
            expected = expected.to_numpy().reshape(shape)
            if method == "corr":  # pandas divides rounding errors by 0
                expected = np.where(np.isinf(expected), np.nan, expected)
            actual = getattr(rolling(table, dim=0, **windows), method)(*others, **options)
            np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-7, strict=True)
            tensors = [
                torch.tensor(each.T.copy(), device=support.DEVICE) for each in (table, *others)
            ]
            across = getattr(rolling(tensors[0], dim=-1, **windows), method)(
                *tensors[1:], **options
            )
            np.testing.assert_allclose(across.cpu().numpy().T, actual, rtol=1e-9, atol=1e-12)


def call(method, input, other, **windows):
    arguments = {"quantile": [0.3], "cov": [other], "corr": [other]}.get(method, [])
    return getattr(rolling(input, 4, dim=0, min_periods=3, **windows), method)(*arguments)


def with_gaps(*shape):
    input = torch.rand(shape, dtype=torch.float64, device=support.DEVICE)
    input[3] = math.nan
    return input.requires_grad_()


@pytest.mark.parametrize("method", METHODS)
def test_result_types(method):
    for given, wanted in [
        ("float32",) * 2,
        ("float16",) * 2,
        ("int8", "float64"),
        ("?", "float64"),
    ]:
        input = np.arange(6).astype(given)
        assert call(method, input, input).dtype == wanted
    series = pd.Series([1, 5, 2, 8, 3])  # whose array is read-only
    np.testing.assert_array_equal(
        call(method, series, series), call(method, *[series.tolist()] * 2)
    )


@pytest.mark.parametrize("method", METHODS)
def test_gradients_pass_the_gaps_by(method):
    both = with_gaps(9, 2), with_gaps(9, 2)
    if method in ("count", "rank"):
        assert not call(method, *both).requires_grad
    else:
        assert gradcheck(lambda *both: call(method, *both)[2:], both)


@pytest.mark.portable
@pytest.mark.parametrize("method", METHODS)
def test_it_compiles_whole(method):
    torch.compiler.reset()

    def both_ways(input, other):
        return call(method, input, other), call(method, input, other, center=True)

    compiled = torch.compile(both_ways, fullgraph=True, backend="aot_eager")
    for length in (9, 12):  # the second makes it symbolic
        both = with_gaps(length, 2), with_gaps(length, 2)
        torch.testing.assert_close(compiled(*both), both_ways(*both), equal_nan=True)


def test_an_infinity_is_a_value():
    windows = rolling([1, math.inf, -math.inf, 2, 3], 2)
    np.testing.assert_array_equal(windows.max(), [math.nan, math.inf, math.inf, 2, 3])
    np.testing.assert_array_equal(windows.sum(), [math.nan, math.inf, math.nan, -math.inf, 5])


def test_one_series_goes_with_each_of_a_table():
    series, table = np.random.default_rng(0).random(8), np.random.default_rng(1).random((8, 8))
    expected = pd.Series(series).rolling(3).corr(pd.DataFrame(table))
    np.testing.assert_allclose(rolling(series, 3).corr(table), expected)
    np.testing.assert_allclose(rolling(series, 3).cov(), pd.Series(series).rolling(3).cov())


@pytest.mark.parametrize(
    ("use", "word"),
    [
        (lambda windows: windows(-1).sum(), "window"),
        (lambda windows: windows(2.5).sum(), "window"),
        (lambda windows: windows(2, min_periods=3).sum(), "min_periods"),
        (lambda windows: windows(2, min_periods=1.5).sum(), "min_periods"),
        (lambda windows: windows(2, center="yes").sum(), "center"),
        (lambda windows: windows(2).quantile(1.5), "q"),
        (lambda windows: windows(2).quantile(0.5, "cubic"), "interpolation"),
        (lambda windows: windows(2).rank("dense"), "method"),
    ],
)
def test_bad_arguments_raise_what_pandas_raises(use, word):
    series = pd.Series([1.0, 2.0, 3.0])
    with pytest.raises(ValueError):
        use(series.rolling)
    with pytest.raises(ValueError, match=word):
        use(lambda *args, **kwargs: rolling(series, *args, **kwargs))


def test_a_table_needs_a_dimension_and_an_other_that_fits():
    table = np.ones((4, 3))
    with pytest.raises(ValueError, match="dim must name"):
        rolling(table, 2)
    for other in (None, np.ones(3), np.ones((4, 2)), np.ones((1, 3))):
        with pytest.raises(ValueError, match="other"):
            rolling(table, 2, dim=0).corr(other)

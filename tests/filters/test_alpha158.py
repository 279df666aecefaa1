"""The example's features are those that pandas and NumPy give."""

import runpy

import numpy as np
import pandas as pd
import pytest

from support import ROOT

EXAMPLE = runpy.run_path(str(ROOT / "examples" / "alpha158.py"))


def fit(window, part):
    days = np.flatnonzero(~np.isnan(window))
    if len(days) < 2:
        return np.nan
    line = np.polyfit(days, window[days], 1)
    rest = window - np.polyval(line, np.arange(len(window)))
    return [line[0], 1 - np.nanvar(rest) / np.nanvar(window), rest[-1]][part]


@pytest.mark.parametrize("days", [5, 30])
def test_features(days):
    market = EXAMPLE["random_market"](90, 3)
    close, high, low, volume = (pd.DataFrame(table.numpy()) for table in market)

    def over(frame):
        return frame.rolling(days, min_periods=1)

    ratio, step = close / close.shift(), volume.diff()
    weighted = over((ratio - 1).abs() * volume)
    places = [over(frame).apply(np.nanargmax, raw=True) + 1 for frame in (high, -low)]
    expected = {
        "ROC": close.shift(days) / close,
        "STD": over(close).std() / close,
        "BETA": over(close).apply(fit, raw=True, args=(0,)) / close,
        "RSQR": over(close).apply(fit, raw=True, args=(1,)),
        "RESI": over(close).apply(fit, raw=True, args=(2,)) / close,
        "QTLU": over(close).quantile(0.8) / close,
        "RANK": over(close).rank(pct=True),
        "RSV": (close - over(low).min()) / (over(high).max() - over(low).min()),
        "IMAX": places[0] / days,
        "IMXD": (places[0] - places[1]) / days,
        "CORD": over(ratio).corr(np.log1p(volume / volume.shift())),
        "CNTD": over(close > close.shift()).mean() - over(close < close.shift()).mean(),
        "WVMA": weighted.std() / weighted.mean(),
        "VSUMD": over(step).sum() / over(step.abs()).sum(),
    }
    actual = EXAMPLE["features"](*market, days)
    assert len(actual) == 29
    for name, frame in expected.items():
        np.testing.assert_allclose(actual[name], frame, rtol=1e-6, atol=1e-8, err_msg=name)

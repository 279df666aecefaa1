"""The 29 rolling features of Alpha158, the factor set of Microsoft's qlib, on a table of stocks.

Each table has a row for each day and a column for each stock, with NaN where one did not trade.
As in qlib, a window needs only one element.
"""

import time
from typing import Any

import torch
from torch import Tensor

import torch_pool
from torch_pool import functional as P

WINDOWS = (5, 10, 20, 30, 60)
EPS = 1e-12


def earlier(table: Tensor, days: int) -> Tensor:
    return torch.cat([torch.full_like(table[:days], torch.nan), table[:-days]])


def place_of_greatest(table: Tensor, days: int) -> Tensor:
    """Counted from 1 at the start of each window."""
    is_traded = ~table.isnan()
    _, day = P.max_pool(table, days, 1, "causal", dims=0, mask=is_traded, return_indices=True)
    starts = (torch.arange(len(table), device=table.device) - days + 1).clamp(min=0)
    return (day - starts[:, None] + 1).to(table.dtype).where(day >= 0, torch.nan)


def features(
    close: Tensor, high: Tensor, low: Tensor, volume: Tensor, days: int
) -> dict[str, Tensor]:
    def over(table: Tensor) -> Any:
        return torch_pool.rolling(table, days, dim=0, min_periods=1)

    def shares(table: Tensor, prefix: str) -> dict[str, Tensor]:
        """Of all the movement in a window, how much was up and how much down."""
        step = table - earlier(table, 1)
        total = over(step.abs()).sum() + EPS
        up, down = (over(each.clamp(min=0)).sum() / total for each in (step, -step))
        return {f"{prefix}P": up, f"{prefix}N": down, f"{prefix}D": up - down}

    closes, mean = over(close), over(close).mean()
    day = torch.arange(len(close), device=close.device)[:, None] + 0 * close  # with the same gaps
    slope = closes.cov(day) / over(day).var()
    highest, lowest = over(high).max(), over(low).min()
    at_high, at_low = place_of_greatest(high, days) / days, place_of_greatest(-low, days) / days
    ratio = close / earlier(close, 1)
    rises, falls = (over(each.to(close.dtype)).mean() for each in (ratio > 1, ratio < 1))
    weighted = over((ratio - 1).abs() * volume)
    return {
        "ROC": earlier(close, days) / close,
        "MA": mean / close,
        "STD": closes.std() / close,
        "BETA": slope / close,
        "RSQR": closes.corr(day).square(),
        "RESI": (close - mean - slope * (day - over(day).mean())) / close,
        "MAX": highest / close,
        "MIN": lowest / close,
        "QTLU": closes.quantile(0.8) / close,
        "QTLD": closes.quantile(0.2) / close,
        "RANK": closes.rank(pct=True),
        "RSV": (close - lowest) / (highest - lowest + EPS),
        "IMAX": at_high,
        "IMIN": at_low,
        "IMXD": at_high - at_low,
        "CORR": closes.corr(volume.log1p()),
        "CORD": over(ratio).corr((volume / earlier(volume, 1)).log1p()),
        "CNTP": rises,
        "CNTN": falls,
        "CNTD": rises - falls,
        **shares(close, "SUM"),
        "VMA": over(volume).mean() / (volume + EPS),
        "VSTD": over(volume).std() / (volume + EPS),
        "WVMA": weighted.std() / (weighted.mean() + EPS),
        **shares(volume, "VSUM"),
    }


def random_market(days: int, stocks: int) -> list[Tensor]:
    """Made-up closes, highs, lows and volumes."""
    walk, above, below, size = torch.randn(4, days, stocks, dtype=torch.float64)
    close = 100 * (0.02 * walk).cumsum(0).exp()
    tables = [close, close + above.abs(), close - below.abs(), (12 + size).exp()]
    is_halted = torch.rand(days, stocks) < 0.03
    return [table.masked_fill(is_halted, torch.nan) for table in tables]


def main() -> None:
    close, high, low, volume = random_market(2500, 300)
    start = time.perf_counter()
    count = sum(len(features(close, high, low, volume, days)) for days in WINDOWS)
    print(f"{count} features of 300 stocks over 2,500 days: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()

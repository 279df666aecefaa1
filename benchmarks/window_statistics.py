"""Correlations, ranks, several quantiles and modes, beside what people use for them today."""

import functools
from collections.abc import Callable
from typing import Any

import numpy
import torch
from torch import Tensor

from benchmarks.timing import Call, check, figures, heading, milliseconds, row, saved_bytes
from torch_pool import functional as P
from torch_pool._frontend.rank import rank_pool

_TABLES = {20: (2500, 500), 250: (2500, 500), 5000: (20_000, 64)}  # for each window; time is first
_FIVE = [0.05, 0.25, 0.5, 0.75, 0.95]
# Shapes, and the kernel, stride and padding.
_QUANTILE_WINDOWS: dict[str, tuple[Any, ...]] = {
    "3x3": ((768, 768), (3, 3), 1, "same"),
    "5x5": ((768, 768), (5, 5), 1, "same"),
    "9x9": ((768, 768), (9, 9), 1, "same"),
    "21x21": ((768, 768), (21, 21), 1, "same"),
    "4x4 blocks": ((8, 768, 768), (4, 4), None, 0),
    "rolling 20": ((32, 20_000), (20,), 1, "causal"),
    "rolling 250": ((32, 20_000), (250,), 1, "causal"),
    "rolling 5,000": ((32, 20_000), (5000,), 1, "causal"),
    "whole 56x56": ((256, 56, 56), (56, 56), None, 0),
    "whole 768x768": ((2, 768, 768), (768, 768), None, 0),
}


def _compare(name: str, ours: Call, peers: dict[str, Call]) -> None:
    times = milliseconds({"ours": ours, **peers})
    best = min(peers, key=times.__getitem__)
    theirs, gain = f"{figures([times[best]])} ({best})", times[best] / times["ours"]
    row(name, figures([times["ours"]]), theirs, figures([gain], "x"))


def _rolling(window: int, series_are_rows: bool) -> None:
    import bottleneck
    import polars

    rng, order = numpy.random.default_rng(0), "F" if series_are_rows else "C"
    x, y = (rng.normal(size=_TABLES[window]).copy(order) for _ in range(2))  # type: ignore[arg-type]
    columns = range(x.shape[1])
    frame = polars.DataFrame(
        numpy.hstack([x, y]), [f"{v}{i}" for v in "xy" for i in columns], orient="row"
    )
    pairs = [polars.rolling_corr(f"x{i}", f"y{i}", window_size=window) for i in columns]
    tensors = torch.from_numpy(x), torch.from_numpy(y)
    own: dict[str, Any] = {"dims": 0, "min_count": window}
    layout = "each series adjacent" if series_are_rows else "time first"

    correlate = functools.partial(P.corr_pool, *tensors, window, 1, "causal", **own)
    check(correlate()[window:], torch.from_numpy(frame.select(pairs).to_numpy()[window:]))
    _compare(
        f"correlation of {window}, {layout}", correlate, {"polars": lambda: frame.select(pairs)}
    )

    rank = functools.partial(rank_pool, tensors[0], window, **own)
    ranks = [polars.col(f"x{i}").rolling_rank(window) for i in columns]
    check(rank()[window:], torch.from_numpy(frame.select(ranks).to_numpy()[window:]))
    peers: dict[str, Call] = {"polars": lambda: frame.select(ranks)}
    if window < 1000:  # beyond that it takes seconds
        peers["bottleneck"] = lambda: bottleneck.move_rank(x, window, axis=0)
    _compare(f"rank of {window}, {layout}", rank, peers)


def _local_correlation(moving: Tensor, fixed: Tensor) -> Tensor:
    return (
        -P.corr_pool(moving, fixed, (9, 9, 9), 1, "same", padding_mode="zeros", eps=1e-9)
        .square()
        .mean()
    )


def _loss(name: str, shape: tuple[int, ...], theirs: Callable[..., Tensor], learned: int) -> None:
    images = [torch.rand(shape) for _ in range(2)]
    images[1] += images[0]
    leaves = [image.requires_grad_() for image in images[:learned]]
    check(_local_correlation(*images), theirs(*images))
    losses = {"ours": _local_correlation, "MONAI": theirs}
    steps = {key: lambda f=f: torch.autograd.grad(f(*images), leaves) for key, f in losses.items()}
    times = milliseconds(steps)
    kept = [saved_bytes(functools.partial(f, *images), images) / 2**20 for f in losses.values()]
    row(
        name, figures(times.values()), figures([times["MONAI"] / times["ours"]], "x"), figures(kept)
    )


def _losses() -> None:
    try:
        from monai.losses import LocalNormalizedCrossCorrelationLoss
    except (ImportError, AttributeError) as error:  # it needs TorchScript, which torch 2.16 lacks
        return print(f"\nThe local correlation loss is left out, since MONAI is missing: {error}")
    theirs = LocalNormalizedCrossCorrelationLoss(3, 9)
    heading(
        "A 9x9x9 local correlation loss with backward",
        "case",
        "ms, ours / MONAI",
        "speed-up",
        "MB kept",
    )
    _loss("64x64x64", (1, 1, 64, 64, 64), theirs, 1)
    _loss("64x64x64, both gradients", (1, 1, 64, 64, 64), theirs, 2)
    _loss("2 of 96x112x96", (2, 1, 96, 112, 96), theirs, 1)


def _quantiles(name: str, shape: tuple[int, ...], *window: Any) -> None:
    input = torch.rand(shape)
    leaf = input.clone().requires_grad_()
    calls = {
        "one": lambda: P.quantile_pool(input, 0.3, *window),
        "five": lambda: P.quantile_pool(input, _FIVE, *window),
        "tracked": lambda: P.quantile_pool(leaf, 0.3, *window),
    }
    check(calls["five"]()[1], P.quantile_pool(input, _FIVE[1], *window))
    times = milliseconds(calls)
    ratios = [figures([times[key] / times["one"]]) for key in ("five", "tracked")]
    row(name, figures([times["one"]]), *ratios)


def _mode(block: tuple[int, ...], dtype: torch.dtype, region: int) -> None:
    size = 512 if len(block) == 2 else 64
    labels = torch.randint(20, (4, *[-(size // -region)] * len(block)), dtype=dtype)
    for dim in range(1, labels.dim()):
        labels = labels.repeat_interleave(region, dim).narrow(dim, 0, size).contiguous()

    def by_reshaping() -> Tensor:
        blocks = labels.view(4, *[n for side in block for n in (size // side, side)])
        order = [0, *range(1, blocks.dim(), 2), *range(2, blocks.dim(), 2)]
        return blocks.permute(order).flatten(-len(block)).mode(-1).values

    ours = functools.partial(P.mode_pool, labels, block)
    check(ours(), by_reshaping())
    kind = "noise" if region == 1 else "regions"
    name = f"{'x'.join(map(str, block))}, {str(dtype).removeprefix('torch.')}, {kind}"
    _compare(name, ours, {"torch.mode": by_reshaping})


def run(device: str) -> None:
    heading("Rolling, in float64: ms", "case", "ours", "the best peer", "speed-up")
    for window in _TABLES:
        for series_are_rows in (False, True):
            _rolling(window, series_are_rows)
    _losses()
    heading(
        "Linear quantiles", "window", "one, ms", "five over one", "with a gradient over without"
    )
    for name, case in _QUANTILE_WINDOWS.items():
        _quantiles(name, *case)
    heading("The mode of blocks: ms", "case", "ours", "torch", "speed-up")
    for block in ((2, 2), (2, 2, 2), (4, 4)):
        for dtype in (torch.uint8, torch.int64, torch.float32):
            for region in (1, 21):
                _mode(block, dtype, region)

"""Ranks, footprints and rolling means, forward, beside the libraries that specialise in them."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy
import torch

from benchmarks.timing import Call, check, figures, heading, milliseconds, row, summary
from torch_pool import functional as P

_IMAGE, _VOLUME, _SERIES = (768, 768), (64, 96, 96), (32, 20_000)
_ROLLING_WINDOWS = (5, 21, 251, 5001)
_SCIPY_TAPS = 130  # beyond this it takes many seconds, and is never the fastest


class _Case(NamedTuple):
    name: str
    ours: Call
    peers: dict[str, Call]
    margin: int  # the peers treat the edges in their own ways


def _noise(shape: tuple[int, ...], dtype: str) -> numpy.ndarray:
    values = numpy.random.default_rng(0).random(shape)
    return (values if "float" in dtype else values * numpy.iinfo(dtype).max).astype(dtype)


def ball(radius: int, rank: int = 2) -> numpy.ndarray:
    return ((numpy.indices((2 * radius + 1,) * rank) - radius) ** 2).sum(0) <= radius**2


def _rolling(window: int, q: float) -> _Case:
    import bottleneck
    import polars

    series = _noise(_SERIES, "float64")
    frame = polars.DataFrame(series.T)
    peers: dict[str, Call] = {
        "polars": lambda: frame.select(polars.all().rolling_quantile(q, "linear", window))
    }
    if q == 0.5:
        peers["polars"] = lambda: frame.select(polars.all().rolling_median(window))
        peers["bottleneck"] = lambda: bottleneck.move_median(series, window)
    ours = functools.partial(P.quantile_pool, torch.from_numpy(series), q, (window,), 1, "causal")
    return _Case(f"rolling q={q} of {window}", ours, peers, window)


def _rolling_mean(window: int, dtype: str) -> _Case:
    import bottleneck

    series = _noise(_SERIES, dtype)
    peers: dict[str, Call] = {"bottleneck": lambda: bottleneck.move_mean(series, window)}
    ours = functools.partial(
        P.avg_pool, torch.from_numpy(series), (window,), 1, "causal", min_count=window
    )
    return _Case(f"rolling mean of {window}, {dtype}", ours, peers, window)


def _ours(
    pool: Callable[..., Any], image: numpy.ndarray, footprint: numpy.ndarray, mode: str
) -> Call:
    options = {"stride": 1, "padding": "same", "padding_mode": mode, "footprint": footprint}
    return functools.partial(pool, torch.from_numpy(image), **options)


def _median(name: str, footprint: numpy.ndarray, dtype: str) -> _Case:
    import cv2
    import diplib
    from scipy import ndimage

    image, size = _noise(_IMAGE if footprint.ndim == 2 else _VOLUME, dtype), len(footprint)
    kernel = (
        diplib.Kernel(size, "rectangular")
        if footprint.all()
        else diplib.Kernel(diplib.Image(footprint, None))
    )
    peers: dict[str, Call] = {
        "DIPlib": lambda: diplib.MedianFilter(diplib.Image(image, None), kernel)
    }
    if footprint.ndim == 2 and footprint.all() and (size <= 5 or dtype == "uint8"):
        peers["OpenCV"] = lambda: cv2.medianBlur(image, size)
        if size > 5:
            del peers["DIPlib"]  # which takes seconds
    elif footprint.sum() <= _SCIPY_TAPS:
        peers["SciPy"] = lambda: ndimage.median_filter(image, footprint=footprint)
    return _Case(
        f"median, {name}, {dtype}", _ours(P.median_pool, image, footprint, "replicate"), peers, size
    )


def _dilation(name: str, footprint: numpy.ndarray, dtype: str) -> _Case:
    import cv2
    import diplib

    image = _noise(_IMAGE if footprint.ndim == 2 else _VOLUME, dtype)
    element = diplib.SE(diplib.Image(footprint, None))
    peers: dict[str, Call] = {"DIPlib": lambda: diplib.Dilation(diplib.Image(image, None), element)}
    if footprint.ndim == 2:
        peers["OpenCV"] = functools.partial(cv2.dilate, image, footprint.astype("uint8"))
    return _Case(
        f"dilation, {name}, {dtype}",
        _ours(P.max_pool, image, footprint, "ignore"),
        peers,
        len(footprint),
    )


def _ranks() -> Iterator[_Case]:
    for window in _ROLLING_WINDOWS:
        yield from (_rolling(window, q) for q in (0.5, 0.9))
    for dtype in ("float32", "uint8", "uint16"):
        for size in (3, 5, 7, 15, 31, 63):
            yield _median(f"{size}x{size}", numpy.ones((size, size), bool), dtype)
    for size in (3, 5, 7):
        yield _median(f"{size}x{size}x{size}", numpy.ones((size,) * 3, bool), "float32")


def _footprints() -> Iterator[_Case]:
    middle = numpy.arange(15) == 7
    shapes = {f"disc of radius {radius}": ball(radius) for radius in (1, 3, 7, 15, 31)} | {
        "cross of 15": middle | middle[:, None],
        "ring of radius 10": ball(10) ^ numpy.pad(ball(7), 3),
        "diagonal line of 21": numpy.eye(21, dtype=bool),
        "ball of radius 4": ball(4, 3),
    }
    for dtype in ("float32", "uint8", "uint16"):
        yield from (_dilation(name, footprint, dtype) for name, footprint in shapes.items())
        yield from (_median(f"disc of radius {r}", ball(r), dtype) for r in (2, 7, 15))


def _means() -> Iterator[_Case]:
    for dtype in ("float32", "float64"):
        yield from (_rolling_mean(window, dtype) for window in _ROLLING_WINDOWS)


def _speed_up(case: _Case) -> float:
    ours = case.ours()
    is_series = ours.shape == _SERIES
    inside = (
        (..., slice(case.margin, None))
        if is_series
        else (slice(case.margin, -case.margin),) * ours.dim()
    )
    for name, peer in case.peers.items():
        theirs = numpy.array(peer(), dtype=float)
        check(
            ours.double()[inside],
            torch.from_numpy(theirs.T if name == "polars" else theirs)[inside],
        )
    times = milliseconds({"ours": case.ours, **case.peers})
    best = min(case.peers, key=times.__getitem__)
    gain = times[best] / times["ours"]
    row(
        case.name,
        figures([times["ours"]]),
        f"{figures([times[best]])} ({best})",
        figures([gain], "x"),
    )
    return gain


def run(device: str) -> None:
    for title, cases in (("Ranks", _ranks), ("Footprints", _footprints), ("Means", _means)):
        heading(f"{title}: ms", "case", "ours", "the best peer", "speed-up")
        summary(title, [_speed_up(case) for case in cases()])

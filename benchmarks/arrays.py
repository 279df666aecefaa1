"""`ndimage` beside SciPy and `rolling` beside pandas, from NumPy arrays to NumPy arrays."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy

import torch_pool
from benchmarks.ranks import ball
from benchmarks.timing import Call, figures, heading, milliseconds, row, summary

_IMAGES = {"uint8": (1024, 1024), "uint16": (48, 100, 110), "float32": (600, 700), "f8": (150_000,)}
_TABLES = {
    "one series": ((200_000,), "C"),
    "time first": ((2500, 200), "C"),
    "each series adjacent": ((2500, 200), "F"),
}
_METHODS = "count sum mean var std min max median quantile rank cov corr"


def _calls_on(input: numpy.ndarray) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each function with a small window and a large one."""
    large = {1: 101, 2: 11, 3: 5}[input.ndim]
    footprint = ball(large // 2, input.ndim)
    for name in torch_pool.ndimage.__all__:
        own = {"rank_filter": {"rank": 1}, "percentile_filter": {"percentile": 40}}.get(name, {})
        if name.startswith("binary"):
            yield name, "cross", {}
            yield name, "ball", {"structure": footprint}
        elif name != "generate_binary_structure":
            yield name, "3", {"size": 3, **own}
            if name.startswith(("grey", "white", "black", "morph")):
                yield name, "ball", {"footprint": footprint}
            else:
                yield name, "large", {"size": large, **own}
    yield "maximum_filter", "cval", {"size": 5, "mode": "constant", "cval": 7}
    for radius, label in ((1, "small"), (large // 2, "large")):
        yield "grey_dilation", f"{label} heights", {"structure": ball(radius, input.ndim) * 2.0}
    seeds = {"input": input > 199.9 - (input.dtype.kind != "f"), "mask": input > 50}
    yield "binary_dilation", "10 steps", {**seeds, "iterations": 10}
    yield "binary_dilation", "until stable", {**seeds, "iterations": 0}
    seed = numpy.zeros(input.shape, bool)
    seed[(slice(4),) * input.ndim] = True
    if input.ndim > 1:
        yield "binary_dilation", "from one seed", {**seeds, "input": seed, "iterations": 0}


def _speed_up(ours: Call, theirs: Call) -> float:
    numpy.testing.assert_allclose(ours(), numpy.asarray(theirs()), rtol=1e-4, atol=1e-6)
    times = milliseconds({"ours": ours, "theirs": theirs}, 2, 0.01)
    return times["theirs"] / times["ours"]


def run_ndimage(device: str) -> None:
    import scipy.ndimage

    gains: dict[tuple[str, str], list[float]] = {}
    for dtype, shape in _IMAGES.items():
        image = numpy.random.default_rng(0).uniform(0, 200, shape).astype(dtype)
        blobs = scipy.ndimage.uniform_filter(image, 9) > 100
        for name, label, options in _calls_on(image):
            call = {"input": blobs if name.startswith("binary") else image, **options}
            both = (getattr(module, name) for module in (torch_pool.ndimage, scipy.ndimage))
            gain = _speed_up(*(functools.partial(function, **call) for function in both))
            gains.setdefault((name, label), []).append(gain)
    columns = [f"{numpy.dtype(kind)} {'x'.join(map(str, size))}" for kind, size in _IMAGES.items()]
    heading("ndimage: speed-up over SciPy", "function", "window", *columns)
    for key, each in gains.items():
        row(*key, *(figures([gain], "x") for gain in each))
    summary("Against SciPy", [gain for each in gains.values() for gain in each])


def _statistic(windows: Call, method: str, other: Any) -> Call:
    arguments = {"quantile": [0.8], "cov": [other], "corr": [other]}.get(method, [])
    return lambda: getattr(windows(), method)(*arguments)


def run_rolling(device: str) -> None:
    import pandas

    windows, every = (5, 60, 1000), []
    cases = list(itertools.product(_TABLES, (0.0, 0.05)))
    columns = [f"{layout}{', gaps' if gaps else ''}" for layout, gaps in cases]
    heading(f"rolling: speed-up over pandas, at windows of {windows}", "method", *columns)
    for method in _METHODS.split():
        cells = []
        for layout, gaps in cases:
            (shape, order), rng = _TABLES[layout], numpy.random.default_rng(0)
            arrays: list[Any] = [rng.normal(size=shape).copy(order) for _ in range(2)]  # type: ignore[arg-type]
            arrays[0][rng.random(shape) < gaps] = numpy.nan
            frames = [(pandas.DataFrame if len(shape) > 1 else pandas.Series)(a) for a in arrays]
            gains = []
            for window in windows:
                ours = functools.partial(
                    torch_pool.rolling, arrays[0], window, dim=0, min_periods=3
                )
                theirs = functools.partial(frames[0].rolling, window, min_periods=3)
                calls = _statistic(ours, method, arrays[1]), _statistic(theirs, method, frames[1])
                gains.append(_speed_up(*calls))
            cells.append(figures(gains, "x"))
            every += gains
        row(method, *cells)
    summary("Against pandas", every)

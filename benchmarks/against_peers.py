"""Ours, from either layout, beside the best peer for each figure."""

import statistics
from collections.abc import Collection
from typing import NamedTuple

import torch
import torch.nn.functional as F

from benchmarks import peers
from benchmarks.against_torch import copy_of
from benchmarks.timing import Call, check, figures, heading, milliseconds, passes, row
from benchmarks.workloads import LAYOUTS, Workload
from torch_pool import functional

PASSES = ("forward", "forward + backward")


class Figure(NamedTuple):
    """One workload from one layout, through one of PASSES. Times are in milliseconds."""

    workload: Workload
    layout: str
    passes: str
    ours: float
    peer: str
    best: float
    stock: float  # torch in the same layout
    copy: float

    @property
    def gain(self) -> float:
        return self.best / self.ours


def _time_all(workload: Workload, chosen: Collection[str]) -> dict[tuple[str, int], float]:
    """By contender and index in PASSES."""
    input = torch.randn(workload.shape)
    expected = [call() for call in passes(workload.function(F), input)]

    def right(name: str, both: tuple[Call, ...]) -> dict[tuple[str, int], Call]:
        return {
            (name, i): call
            for i, call in enumerate(both)
            if peers.is_right(f"{name} on {workload.name}", call, expected[i])
        }

    calls = {("copy", 0): copy_of(input, expected[0])}
    for layout, lay_out in LAYOUTS.items():
        for i, call in enumerate(passes(workload.function(functional), lay_out(input))):
            check(call(), expected[i])
            calls[layout, i] = call
    for key, peer in peers.IN_TORCH.items():
        for contender in peer(workload, input) if key in chosen or key == "torch" else ():
            calls |= right(*contender)
    times = milliseconds(calls)
    for key, peer in peers.OUTSIDE.items():
        for contender in peer(workload, input) if key in chosen else ():
            times |= milliseconds(right(*contender))
    return times


def _measure(workload: Workload, chosen: Collection[str]) -> list[Figure]:
    times = _time_all(workload, chosen)
    copy = times.pop(("copy", 0))
    result = []
    for layout in LAYOUTS:
        for i, name in enumerate(PASSES):
            rivals = [(t, peer) for (peer, j), t in times.items() if j == i and peer not in LAYOUTS]
            best, peer = min(rivals)
            ours, stock = times[layout, i], times[f"torch, {layout}", i]
            result.append(Figure(workload, layout, name, ours, peer, best, stock, copy * (i + 1)))
    return result


def _summarise(results: list[Figure]) -> None:
    heading(
        "Geometric means, and the tail of the figures with 1 MB of input or more",
        *("our layout", "against the best peer", "against torch", "times a copy"),
        *("below 0.9x", "least", "least against torch"),
    )
    mean = statistics.geometric_mean
    for layout in LAYOUTS:
        own = [f for f in results if f.layout == layout]
        large = [f for f in own if f.workload.megabytes >= 1] or own
        row(
            layout,
            figures([mean(f.gain for f in own)], "x"),
            figures([mean(f.stock / f.ours for f in own)], "x"),
            figures([mean(f.ours / f.copy for f in own)]),
            f"{sum(f.gain < 0.9 for f in large)} of {len(large)}",
            figures([min(f.gain for f in large)], "x"),
            figures([min(f.stock / f.ours for f in large)], "x"),
        )


def run(workloads: list[Workload], chosen: Collection[str]) -> list[Figure]:
    heading(
        "Against the best peer: ms, forward / forward + backward",
        *("workload", "best peer", "its time", "copy"),
        *[column for layout in LAYOUTS for column in (f"ours, {layout}", "speed-up")],
    )
    results = []
    for workload in workloads:
        measured = _measure(workload, chosen)
        results += measured
        first, cells = measured[: len(PASSES)], []
        for layout in LAYOUTS:
            both = [f for f in measured if f.layout == layout]
            cells += [figures(f.ours for f in both), figures((f.gain for f in both), "x")]
        row(
            workload.name,
            " / ".join(dict.fromkeys(f.peer for f in first)),
            figures(f.best for f in first),
            figures(f.copy for f in first),
            *cells,
        )
    _summarise(results)
    return results

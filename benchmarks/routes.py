"""What each route of the CPU back end is worth: how much longer its calls take without it."""

import itertools
import statistics

import torch

from benchmarks.timing import Call, figures, heading, milliseconds, passes, row
from benchmarks.workloads import LAYOUTS, Workload
from torch_pool import functional

_NOTICED = 1.15  # a smaller change may be noise


def _without(route: int, call: Call) -> Call:
    def switched() -> None:
        torch.ops.torch_pool._switch_off_route(route)
        call()

    return switched


def run(workloads: list[Workload]) -> None:
    switch_off = torch.ops.torch_pool._switch_off_route
    names = list(itertools.takewhile(bool, map(switch_off, itertools.count())))
    losses: dict[str, list[tuple[float, str]]] = {name: [] for name in names}
    for workload, (layout, lay_out) in itertools.product(workloads, LAYOUTS.items()):
        input = lay_out(torch.randn(workload.shape))
        for call in passes(workload.function(functional), input):
            times = milliseconds({r: _without(r, call) for r in range(-1, len(names))}, 3, 0.003)
            usual = statistics.median(times.values())  # a call takes few of the routes
            for route, name in enumerate(names):
                losses[name].append((times[route] / usual, f"{workload.name}, {layout}"))
    switch_off(-1)

    heading(
        "Time without each route, over the time with it",
        *("route", f"figures above {_NOTICED}x", "their geometric mean", "the largest"),
    )
    for name, each in losses.items():
        noticed = [ratio for ratio, _ in each if ratio > _NOTICED]
        mean, (largest, where) = statistics.geometric_mean(noticed or [1]), max(each)
        row(name, len(noticed), figures([mean], "x"), f"{figures([largest], 'x')} ({where})")

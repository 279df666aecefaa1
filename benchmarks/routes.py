"""What each route of the CPU back end is worth: how much longer its calls take without it."""

import itertools
import os
import pickle
import re
import statistics
import subprocess
import sys
from collections.abc import Iterator

import torch

from benchmarks.layers import BY_NAME
from benchmarks.timing import Call, figures, heading, milliseconds, passes, row
from benchmarks.workloads import LAYOUTS, Workload, sliding
from torch_pool import functional

_NEXT = "next call"
# No set has windows at a long stride, which alone take the route `blocks`.
WORKLOADS = [
    *BY_NAME.values(),
    sliding("frames", "avg", (1, 1, 960_000), 2048, 1024),
    sliding("seconds", "avg", (1, 2, 960_000), 48_000, 24_000),
]


def _calls(workloads: list[Workload]) -> Iterator[tuple[str, Call]]:
    for workload, (layout, lay_out) in itertools.product(workloads, LAYOUTS.items()):
        for call in passes(workload.function(functional), lay_out(torch.randn(workload.shape))):
            yield f"{workload.name}, {layout}", call


def _plans(workloads: list[Workload]) -> list[str]:
    """Of each call. Only a process that starts with the variable prints them."""
    printed = subprocess.run(
        [sys.executable, "-m", __name__],
        input=pickle.dumps(workloads),
        env=os.environ | {"TORCH_POOL_VERBOSE": "1"},
        check=True,
        capture_output=True,
    )
    return printed.stderr.decode().split(_NEXT)[1::2]


def _without(route: int, call: Call) -> Call:
    def switched() -> None:
        torch.ops.torch_pool._switch_off_route(route)
        call()

    return switched


def run(workloads: list[Workload]) -> None:
    switch_off = torch.ops.torch_pool._switch_off_route
    names = list(itertools.takewhile(bool, map(switch_off, itertools.count())))
    losses: dict[str, list[tuple[float, str]]] = {name: [] for name in names}
    for plan, (label, call) in zip(_plans(workloads), _calls(workloads), strict=True):
        taken = [route for route, name in enumerate(names) if re.search(rf"{name} \d", plan)]
        times = milliseconds({route: _without(route, call) for route in [-1, *taken]}, 5, 0.003)
        for route in taken:
            losses[names[route]].append((times[route] / times[-1], label))
    switch_off(-1)

    heading(
        "Time without each route, over the time with it",
        *("route", "figures that take it", "geometric mean", "least", "largest"),
    )
    for name, each in losses.items():
        if each:
            mean = statistics.geometric_mean(ratio for ratio, _ in each)
            ends = [f"{ratio:.2f}x ({label})" for ratio, label in (min(each), max(each))]
            row(name, len(each), figures([mean], "x"), *ends)


if __name__ == "__main__":
    for _, call in _calls(pickle.load(sys.stdin.buffer)):
        print(_NEXT, file=sys.stderr, flush=True)
        call()
        print(_NEXT, file=sys.stderr, flush=True)

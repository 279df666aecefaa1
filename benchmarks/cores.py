"""How well a call would use 16 cores, measured on however few there are. Linux only.

A call ends no sooner than its busiest thread. So one thread's CPU time over that of the busiest of
16 bounds the speed-up. It is a bound and no timing, since it ignores the memory's speed.
"""

import functools
import itertools
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy
import torch

from benchmarks.layers import LAYERS
from benchmarks.timing import Call, figures, heading, passes, row
from benchmarks.workloads import LAYOUTS
from torch_pool import functional as P

THREADS, GOOD_BOUND, MOST_WORK = 16, 10, 1.5
# In milliseconds. A shorter layer is lost in the time that threads take to wake.
LEAST_LARGE, LEAST_LAYER = 10, 0.25
_ZEROS = torch.zeros(THREADS << 15)
# Idle threads must sleep, and freed memory must stay mapped, since faults are not our work.
_ENVIRONMENT = {
    "OMP_WAIT_POLICY": "passive",
    "GLIBC_TUNABLES": ":".join(
        f"glibc.malloc.{each}"
        for each in ("mmap_max=0", "arena_max=1", "trim_threshold=4000000000")
    ),
}
# Each input's shape, its pooled dimensions, and its windows: a side, and a stride.
_INPUTS: dict[str, tuple[Any, ...]] = {
    "batch": ((16, 64, 112, 112), (2, 3), [(3, 2), (7, 1), (None, None)]),
    "image": ((3584, 3584), (0, 1), [(3, 1), (31, 1), (1792, 1792), (None, None)]),
    "volume": ((224, 224, 224), (0, 1, 2), [(2, 2), (9, 1)]),
    "series": ((12_000_000,), (0,), [(250, 1), (100_000, 1)]),
    "table": ((20_000, 500), (0,), [(60, 1), (None, None)]),
}
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "maximum": P.max_pool,
    "average": P.avg_pool,
    "variance": P.var_pool,
    "correlation": lambda x, **window: P.corr_pool(x, x.detach(), **window),
    "median": P.median_pool,
    "mode": P.mode_pool,
}


def _wake() -> None:
    """The least work that torch shares among all its threads."""
    _ZEROS.neg_()


@functools.cache
def _others() -> list[str]:
    """OpenMP's threads. Unlike those of torch's second pool, they outlive a change of the count."""
    alive = []
    for threads in (THREADS, 1):
        torch.set_num_threads(threads)
        _wake()
        alive.append(set(os.listdir("/proc/self/task")))
    return sorted(set.intersection(*alive) - {str(threading.get_native_id())})


def _clocks_of_others() -> numpy.ndarray:
    texts = [Path(f"/proc/self/task/{thread}/schedstat").read_text() for thread in _others()]
    return numpy.array([int(text.split()[0]) for text in texts])


def _spent(call: Call, threads: int) -> numpy.ndarray:
    """Each thread's milliseconds."""
    _others()  # which may change the count
    torch.set_num_threads(threads)
    others, own = _clocks_of_others(), time.thread_time_ns()
    call()
    return numpy.append(time.thread_time_ns() - own, _clocks_of_others() - others) / 1e6


def _least_spent(call: Call, turns: int) -> tuple[float, numpy.ndarray]:
    """On one thread, and on each of many. A thread gets the same share in every turn."""
    alone, shared = numpy.min([[_spent(call, 1), _spent(call, THREADS)] for _ in range(turns)], 0)
    return alone[0], shared


def _large_calls() -> Iterator[tuple[str, Call]]:
    for kind, (shape, dims, windows) in _INPUTS.items():
        noise = torch.randn(shape)
        for side, stride in windows:
            for name, reduction in _REDUCTIONS.items():
                is_selection = name in ("median", "mode")
                # Selections that overlap are slow enough on an eighth.
                input = noise[: len(noise) // 8] if is_selection and stride == 1 else noise

                window = {"kernel_size": side, "stride": stride, "padding": "same" if side else 0}
                pool = functools.partial(reduction, dims=dims, **window)
                label = f"{kind}, {name} of {side or 'all'}"
                if name == "mode":
                    yield label, functools.partial(pool, input.mul(3).long())
                else:
                    yield from zip(
                        (label, f"{label}, with backward"), passes(pool, input), strict=True
                    )


def _layers_of_one() -> Iterator[tuple[str, Call]]:
    for layer, (layout, lay_out) in itertools.product(LAYERS, LAYOUTS.items()):
        label, input = f"{layer.name}, {layout}", lay_out(torch.randn(1, *layer.shape[1:]))
        both = passes(layer.function(P), input)
        yield from zip((label, f"{label}, with backward"), both, strict=True)


def _measure(title: str, calls: Iterator[tuple[str, Call]], least: float, turns: int) -> None:
    waking = _least_spent(_wake, 50)[1]
    heading(f"{title} on {THREADS} threads", "call", "ms on one", "at most", "work over one's")
    bounds, good = [], 0
    for label, call in calls:
        alone, shared = _least_spent(call, turns)
        if alone >= least:
            launches = 2 if label.endswith("backward") else 1
            shared = (shared - launches * waking).clip(min=0)
            bound, work = alone / max(shared.max(), alone / THREADS), shared.sum() / alone
            row(label, figures([alone]), figures([bound], "x"), figures([work]))
            bounds.append(bound)
            good += bound >= GOOD_BOUND and work <= MOST_WORK
    print(f"\n{good} of {len(bounds)} reach {GOOD_BOUND}x with at most {MOST_WORK}x the work.")
    print(f"The median is {statistics.median(bounds):.1f}x, and the least {min(bounds):.1f}x.")


def run(device: str) -> None:
    """In a process of its own, since both settings are read at the start."""
    subprocess.run([sys.executable, "-m", __name__], env=os.environ | _ENVIRONMENT, check=True)


if __name__ == "__main__":
    # On one core the threads cannot slow each other down, as two that share a core do.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    _measure("Large inputs", _large_calls(), LEAST_LARGE, turns=6)
    _measure("Layers with a batch of one", _layers_of_one(), LEAST_LAYER, turns=15)

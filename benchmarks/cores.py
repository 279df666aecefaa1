"""How well a call would use 16 cores, measured on however few there are. Linux only.

A call ends no sooner than its busiest thread. So one thread's CPU time over that of the busiest of
16 bounds the speed-up. It is a bound and no timing, since it ignores the memory's speed.
"""

import functools
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy
import torch

from benchmarks.timing import Call, figures, heading, passes, row
from torch_pool import functional as P

THREADS, LEAST_MILLISECONDS, GOOD_BOUND, MOST_WORK = 16, 10, 10, 1.5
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


def _clocks_of_others() -> numpy.ndarray:
    others = sorted(set(os.listdir("/proc/self/task")) - {str(threading.get_native_id())})
    texts = [Path(f"/proc/self/task/{thread}/schedstat").read_text() for thread in others]
    return numpy.array([int(text.split()[0]) for text in texts])


def _milliseconds(call: Call, threads: int) -> numpy.ndarray:
    """Of the busiest thread and of all together, each the least of five calls."""
    torch.set_num_threads(threads)
    call()
    times = []
    for _ in range(5):
        others, own = _clocks_of_others(), time.thread_time_ns()
        call()
        spent = numpy.append(time.thread_time_ns() - own, _clocks_of_others() - others) / 1e6
        times.append([spent.max(), spent.sum()])
    return numpy.min(times, 0)


def _calls() -> Iterator[tuple[str, Call]]:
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


def _measure() -> None:
    waking = _milliseconds(torch.zeros(THREADS << 15).neg_, THREADS)
    heading(f"Bounds on {THREADS} threads", "call", "ms on one", "at most", "work over one's")
    verdicts = []
    for label, call in _calls():
        alone = _milliseconds(call, 1)[0]
        if alone >= LEAST_MILLISECONDS:
            launches = 2 if label.endswith("backward") else 1
            busiest, total = _milliseconds(call, THREADS) - launches * waking
            bound, work = alone / max(busiest, alone / THREADS), total / alone
            row(label, figures([alone]), figures([bound], "x"), figures([work]))
            verdicts.append(bound >= GOOD_BOUND and work <= MOST_WORK)
    good = f"{sum(verdicts)} of {len(verdicts)}"
    print(f"\n{good} reach {GOOD_BOUND}x with at most {MOST_WORK}x the work.")


def run(device: str) -> None:
    """In a process of its own, since both settings are read at the start."""
    subprocess.run([sys.executable, "-m", __name__], env=os.environ | _ENVIRONMENT, check=True)


if __name__ == "__main__":
    _measure()

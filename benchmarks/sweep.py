"""Seeded random calls beside stock torch, to find where we are slower or need much memory."""

import itertools
import random
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F

from benchmarks import random_calls
from benchmarks.random_calls import Case, GeneralCase
from benchmarks.scratch import peak_megabytes
from benchmarks.timing import Call, check, figures, heading, milliseconds, passes, row, saved_bytes
from torch_pool import functional

SHOWN = 15
# Scratch may take this many MB for each thread, and this many windows' rows in all.
ALLOWED_MEGABYTES, ALLOWED_WINDOWS = 4, 8

Gains = Callable[[Any, str], list[float]]


class Group(NamedTuple):
    title: str
    make: Callable[[random.Random], Case | GeneralCase | None]
    calls: int
    reported: Sequence[Case | GeneralCase] = ()  # which were once far slower than torch


DROP_IN = [
    Group("ordinary calls", random_calls.ordinary, 300, random_calls.REPORTED),
    Group("long windows over few rows", random_calls.long, 100),
]
GENERAL = Group("general calls", random_calls.general, 150, random_calls.REPORTED_GENERAL)


def _gains(case: Case | GeneralCase, device: str) -> list[float]:
    """Our speed over torch's, forward and with backward. Empty if torch refuses the call."""
    input, (stock, ours) = case.input(device), map(case.function, (F, functional))
    try:
        expected = stock(input)
    except RuntimeError:
        return []
    actual = ours(input)
    if "avg" in case.name:  # torch's own sums are rough, of halves and of long windows
        wide = input.float() if input.element_size() == 2 else input.double()
        expected, actual = stock(wide), ours(wide) if input.element_size() == 2 else actual.double()
    check(actual.nan_to_num(-1), expected.nan_to_num(-1))
    calls: list[Call] = [lambda: stock(input), lambda: ours(input)]
    if input.is_floating_point():
        calls += [passes(stock, input)[1], passes(ours, input)[1]]
    times = list(milliseconds(dict(enumerate(calls)), rounds=2, seconds=0.01).values())
    return [theirs / own for theirs, own in zip(times[::2], times[1::2], strict=True)]


def _scratch(case: Case | GeneralCase) -> tuple[float, float]:
    """The MB that a training step needs beyond what it gives and keeps, and those that it may."""
    input, ours = case.input("cpu"), case.function(functional)
    call, needed = lambda: ours(input), ours(input).nbytes
    if input.is_floating_point():
        call = passes(ours, input)[1]
        needed += input.nbytes + saved_bytes(call, [input])
    allowed = (
        ALLOWED_MEGABYTES * torch.get_num_threads() + ALLOWED_WINDOWS * case.window_bytes() / 2**20
    )
    return max(peak_megabytes(call) - needed / 2**20, 0), allowed


def _measured(group: Group, device: str, gains_of: Gains) -> Iterator[tuple[Any, list[float]]]:
    rng = random.Random(0)
    while True:
        if (case := group.make(rng)) and (gains := gains_of(case, device)):
            yield case, gains


def _report_scratch(title: str, cases: list[Any]) -> None:
    found = [(case, *_scratch(case)) for case in cases]
    heading(f"The most scratch among the {title}", "call", "input", "", "MB", "allowed")
    for case, used, allowed in sorted(found, key=lambda each: -each[1] / each[2])[: SHOWN // 2]:
        row(*case.cells(), f"{used:.1f}", f"{allowed:.1f}")
    over = sum(used > allowed for _, used, allowed in found)
    print(f"\nOf {len(found)} calls, {over} need more than they may.")


def run_group(group: Group, device: str, gains_of: Gains = _gains) -> None:
    columns = ("call", "input", "", "speed-up")
    if group.reported:
        heading("Inputs that were once slow: forward / forward + backward", *columns)
    for case in group.reported:
        row(*case.cells(), figures(gains_of(case, device), "x"))
    results = list(itertools.islice(_measured(group, device, gains_of), group.calls))
    heading(f"The worst of {group.calls} {group.title}: forward / forward + backward", *columns)
    for case, gains in sorted(results, key=lambda result: min(result[1]))[:SHOWN]:
        row(*case.cells(), figures(gains, "x"))
    every = [gain for _, gains in results for gain in gains]
    reaching = sum(gain >= 0.9 for gain in every) / len(every)
    print(f"\nOf {len(every)} figures, {reaching:.1%} reach 0.9x of torch's speed.", end=" ")
    print(f"The median is {statistics.median(every):.2f}x and the least {min(every):.2f}x.")
    if gains_of is _gains and device == "cpu" and sys.platform == "linux":
        _report_scratch(group.title, [*group.reported, *[case for case, _ in results]])


def run(device: str) -> None:
    for group in (*DROP_IN, GENERAL):
        run_group(group, device)

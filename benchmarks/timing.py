"""Clocks, checks and tables."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import torch
from torch import Tensor

import torch_pool

Key = TypeVar("Key")
Call = Callable[[], Any]
Pool = Callable[[Tensor], Tensor]

ROUNDS = 5
SECONDS_PER_ROUND = 0.04
SLOW = 0.05  # seconds; calls that take longer are timed in two rounds only


def _once(call: Call) -> float:
    start = time.perf_counter()
    call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def _round(call: Call, seconds: float) -> float:
    warm_up = _once(call)
    if warm_up > SLOW:
        return warm_up
    times = [_once(call), _once(call), _once(call)]
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        times.append(_once(call))
    return statistics.median(times)


def milliseconds(
    calls: Mapping[Key, Call], rounds: int = ROUNDS, seconds: float = SECONDS_PER_ROUND
) -> dict[Key, float]:
    """The best of each call's medians. They take turns, so that drift reaches all alike."""
    best = dict.fromkeys(calls, float("inf"))
    for turn in range(rounds):
        for key, call in calls.items():
            if turn < 2 or best[key] < SLOW:
                best[key] = min(best[key], _round(call, seconds))
    return {key: 1e3 * time for key, time in best.items()}


def switch_for(input: Tensor) -> AbstractContextManager[None]:
    return torch_pool.enable("cuda" if input.is_cuda else "cpu")


def off_and_on(
    calls: list[Call], input: Tensor, rounds: int = ROUNDS, seconds: float = SECONDS_PER_ROUND
) -> list[tuple[float, float]]:
    """Each call's milliseconds without `enable` and with it, taking turns."""
    best = [(math.inf, math.inf)] * len(calls)
    for _ in range(rounds):
        for i, call in enumerate(calls):
            off = 1e3 * _round(call, seconds)
            with switch_for(input):
                best[i] = min(best[i][0], off), min(best[i][1], 1e3 * _round(call, seconds))
    return best


def incoming_for(result: Tensor) -> Tensor:
    """A gradient that is the same on every device and in every layout, and quick to make."""
    wave = torch.arange(result.numel(), device=result.device).remainder_(1009).sin()
    return torch.empty_like(result).copy_(wave.view(result.shape))


def passes(function: Pool, input: Tensor) -> tuple[Call, Call]:
    """Forward alone, and forward and backward; each returns what it computed."""
    leaf, incoming = input.detach().requires_grad_(), incoming_for(function(input))
    return lambda: function(input), lambda: torch.autograd.grad(function(leaf), leaf, incoming)[0]


def check(actual: Tensor, expected: Tensor) -> None:
    """Nothing is timed before it has passed this."""
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, check_device=False)


def times_of(input: Tensor, *functions: Pool) -> list[list[float]]:
    """Of each, forward and forward + backward."""
    calls = [passes(function, input) for function in functions]
    times = milliseconds({(i, f): both[f] for i, both in enumerate(calls) for f in (0, 1)})
    return [[times[i, 0], times[i, 1]] for i in range(len(calls))]


def compare(input: Tensor, theirs: Pool, ours: Pool, *others: Pool) -> list[list[float]]:
    """`times_of`, once the first two agree."""
    for their_call, our_call in zip(passes(theirs, input), passes(ours, input), strict=True):
        check(our_call(), their_call())
    return times_of(input, theirs, ours, *others)


def gains(theirs: list[float], ours: list[float]) -> str:
    return figures((a / b for a, b in zip(theirs, ours, strict=True)), "x")


def saved_bytes(run: Call, exclude: Iterable[Tensor] = ()) -> int:
    """What `run` keeps for backward, counting each storage once."""
    storages: dict[int, int] = {}

    def pack(tensor: Tensor) -> Tensor:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        run()
    skipped = {tensor.untyped_storage().data_ptr() for tensor in exclude}
    return sum(size for address, size in storages.items() if address not in skipped)


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def figures(values: Iterable[float], unit: str = "") -> str:
    return " / ".join(f"{v:.0f}{unit}" if v >= 100 else f"{v:.3g}{unit}" for v in values)


def summary(label: str, ratios: list[float]) -> None:
    mean = statistics.geometric_mean(ratios)
    print(f"\n{label}: geometric mean {mean:.2f}x, least {min(ratios):.2f}x.")

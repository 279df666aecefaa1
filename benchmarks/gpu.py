"""Layers at training batch sizes, beside eager torch, Inductor and a copy; and statistics, beside
what people write with `unfold`. Made for a GPU.

There each call is made on several inputs that together outgrow the L2 cache. It is timed twice: as
replays of a CUDA graph, which is the kernels' time alone, and as plain calls, which includes the
host's. On the CPU it only rehearses, at a batch of two.
"""

import concurrent.futures
import functools
import itertools
import math
import multiprocessing
import os
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.timing import (
    Call,
    check,
    figures,
    gains,
    heading,
    milliseconds,
    passes,
    row,
    summary,
)
from benchmarks.workloads import LAYOUTS, Workload, adaptive, sliding
from torch_pool import functional

LAYERS = [
    sliding("resnet_stem", "max", (128, 64, 112, 112), 3, 2, 1),
    sliding("alexnet", "max", (256, 64, 55, 55), 3, 2),
    sliding("vgg", "max", (64, 128, 112, 112), 2, 2),
    sliding("googlenet", "max", (128, 512, 14, 14), 3, 1, 1),
    sliding("densenet", "avg", (64, 128, 56, 56), 2, 2),
    sliding("poolformer", "avg", (128, 64, 56, 56), 3, 1, 1, count_include_pad=False),
    adaptive("resnet_head", "avg", (256, 2048, 7, 7), 1),
    adaptive("squeeze_excite", "avg", (128, 96, 56, 56), 1),
    adaptive("cbam", "max", (128, 256, 28, 28), 1),
    sliding("pranet_loss", "avg", (16, 1, 352, 352), 31, 1, 15),
    sliding("c3d", "max", (16, 128, 16, 56, 56), 2, 2),
    sliding("resnet3d_stem", "max", (8, 64, 16, 56, 56), 3, 2, 1),
    adaptive("one_image", "avg", (1, 96, 160, 160), 1),
]
_DTYPES = (torch.float32, torch.bfloat16)
_WAYS = (True, False)  # as a graph, and as plain calls
_Pool = Callable[[Tensor], Tensor]


class _Case(NamedTuple):
    workload: Workload
    dtype: torch.dtype
    layout: str
    device: str

    def input(self) -> Tensor:
        batch, *rest = self.workload.shape
        shape = (min(batch, 2) if self.device == "cpu" else batch, *rest)
        return LAYOUTS[self.layout](torch.randn(shape, dtype=self.dtype, device=self.device))

    def compiled(self) -> _Pool:
        torch.compiler.reset()
        stock = self.workload.function(F)
        return torch.compile(lambda x: stock(x), dynamic=False)


def _fill_inductors_cache(case: _Case) -> None:
    for call in passes(case.compiled(), case.input()):
        call()


def _check(case: _Case, input: Tensor) -> None:
    """Against torch on the CPU, in the first sample and the last."""
    leaf, ends = input.detach().requires_grad_(), [0, -1]
    output = case.workload.function(functional)(leaf)
    incoming = torch.randn_like(output)
    actual = [output, torch.autograd.grad(output, leaf, incoming)[0]]
    plain = input[ends].cpu().double().contiguous().requires_grad_()
    exact = case.workload.function(F)(plain)
    expected = [exact, torch.autograd.grad(exact, plain, incoming[ends].cpu().double())[0]]
    for ours, theirs in zip(actual, expected, strict=True):
        torch.testing.assert_close(ours[ends].cpu(), theirs.to(case.dtype))


def _microseconds(calls: Sequence[Call], device: str, as_graph: bool = True) -> float:
    """Of one of these calls, which are alike."""

    def run_all() -> list[object]:
        return [call() for call in calls]  # all results live at once, so they rotate too

    if device == "cpu" or not as_graph:
        return 1e3 * milliseconds({0: run_all}, rounds=1, seconds=0)[0] / len(calls)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        run_all()
    with torch.cuda.graph(graph, stream=stream):
        run_all()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(12)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return (
        1e3
        * statistics.median(a.elapsed_time(b) for a, b in itertools.pairwise(events))
        / len(calls)
    )


def _measure(case: _Case) -> list[list[float]]:
    """Ours, eager torch, Inductor and a copy; each forward and forward + backward, twice."""
    first = case.input()
    _check(case, first)
    cache = torch.cuda.get_device_properties(first.device).L2_cache_size if first.is_cuda else 0
    inputs = [first, *[case.input() for _ in range(math.ceil(4 * cache / first.nbytes))]]
    ours = case.workload.function(functional)
    times = []
    for pool in (ours, case.workload.function(F), case.compiled()):
        calls = list(zip(*[passes(pool, input) for input in inputs], strict=True))
        times.append([_microseconds(each, case.device, how) for how in _WAYS for each in calls])
    size = (first.numel() + ours(first).numel()) // 2  # it reads and writes what one pass must
    copies = [functools.partial(torch.clone, first.new_empty(size).normal_()) for _ in inputs]
    copy = [_microseconds(copies, case.device, how) for how in _WAYS]
    return [*times, [count * each for each in copy for count in (1, 2)]]


def _by_unfold(reduce: _Pool, kernel: tuple[int, ...], input: Tensor) -> Tensor:
    for size in kernel:
        input = input.unfold(-len(kernel), size, 1)
    return reduce(input.flatten(-len(kernel)))


def _run_statistics(device: str) -> None:
    reductions: dict[str, _Pool] = {
        "var_pool": lambda taps: taps.var(-1),
        "median_pool": lambda taps: taps.median(-1).values,
    }
    heading(
        "Statistics at stride 1, as plain calls: microseconds, forward / forward + backward",
        *("function", "input", "window", "ours", "against unfold"),
    )
    batch = 1 if device == "cpu" else 16
    windows = [((batch, 3, 256, 256), (k, k)) for k in (3, 5, 15)] + [((batch, 20_000), (251,))]
    for (name, reduce), (shape, kernel) in itertools.product(reductions.items(), windows):
        # Distinct values, so that both have the same winners.
        input = torch.randperm(math.prod(shape), device=device).view(shape) / math.prod(shape)
        ours = functools.partial(getattr(functional, name), kernel_size=kernel, stride=1)
        both = [
            passes(pool, input) for pool in (ours, functools.partial(_by_unfold, reduce, kernel))
        ]
        for our_call, their_call in zip(*both, strict=True):
            check(our_call(), their_call())
        own, theirs = ([_microseconds([call], device, False) for call in each] for each in both)
        row(name, shape, kernel, figures(own), gains(theirs, own))


def run(workloads: Sequence[Workload], device: str) -> None:
    cases = [_Case(*each, device) for each in itertools.product(workloads, _DTYPES, LAYOUTS)]
    spawning, workers = multiprocessing.get_context("spawn"), min(os.cpu_count() or 1, 10)
    with concurrent.futures.ProcessPoolExecutor(workers, spawning) as pool:
        list(pool.map(_fill_inductors_cache, cases))
    name = "the CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    peers = ("eager torch", "Inductor", "a copy")
    heading(
        f"On {name}: microseconds and speed-ups, forward / forward + backward in a graph, "
        "and then the same as plain calls",
        *("layer", "type", "layout", "ours", *[f"against {peer}" for peer in peers]),
    )
    speed_ups: list[list[float]] = [[] for _ in peers]
    for case in cases:
        ours, *theirs = _measure(case)
        own = [[a / b for a, b in zip(times, ours, strict=True)] for times in theirs]
        speed_ups = [so_far + new for so_far, new in zip(speed_ups, own, strict=True)]
        cells = (case.workload.name, str(case.dtype).removeprefix("torch."), case.layout)
        row(*cells, figures(ours), *[figures(each, "x") for each in own])
    for peer, each in zip(peers, speed_ups, strict=True):
        summary(f"Against {peer}", each)
    _run_statistics(device)

"""Ours beside torch in the same layout, and beside a copy of the same bytes."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.timing import (
    Call,
    check,
    figures,
    heading,
    milliseconds,
    passes,
    row,
    saved_bytes,
    summary,
)
from benchmarks.workloads import LAYOUTS, Workload
from torch_pool import functional


def copy_of(input: Tensor, output: Tensor) -> Call:
    """Reads and writes as many bytes in all as one pass must."""
    source = torch.ones((input.numel() + output.numel()) // 2, device=input.device)
    return functools.partial(torch.empty_like(source).copy_, source)


def run(workloads: list[Workload], device: str) -> None:
    for layout, lay_out in LAYOUTS.items():
        heading(
            f"Against torch, {layout} layout: ms, forward / forward + backward",
            *("workload", "torch", "torch_pool", "copy", "speed-up", "bytes kept per output"),
        )
        ratios = []
        for workload in workloads:
            input = lay_out(torch.randn(workload.shape, device=device))
            functions = [workload.function(library) for library in (F, functional)]
            theirs, ours = (passes(function, input) for function in functions)
            # On the CPU, since some of torch's CUDA gradients are wrong.
            for our_call, their_call in zip(ours, passes(functions[0], input.cpu()), strict=True):
                check(our_call(), their_call())
            output = ours[0]()
            times = list(
                milliseconds(dict(enumerate([*theirs, *ours, copy_of(input, output)]))).values()
            )
            gains = [times[0] / times[2], times[1] / times[3]]
            leaf = input.detach().requires_grad_()
            kept = [saved_bytes(functools.partial(f, leaf)) / output.numel() for f in functions]
            ratios += gains
            row(
                workload.name,
                *map(figures, (times[:2], times[2:4], [times[4], 2 * times[4]])),
                figures(gains, "x"),
                f"{kept[1]:.3g}, torch {kept[0]:.3g}",
            )
        summary("Speed-up", ratios)

"""How the cost changes with the window, the element type, the batch and the threads."""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.against_torch import copy_of
from benchmarks.layers import BY_NAME
from benchmarks.timing import (
    Call,
    check,
    figures,
    gains,
    heading,
    milliseconds,
    passes,
    row,
    switch_for,
    times_of,
)
from benchmarks.workloads import LAYOUTS
from torch_pool import functional


def _windows(device: str) -> None:
    heading(
        "Window size, stride 1 on 1024x1024: ms, forward / forward + backward",
        "pooling",
        "kernel 31",
        "kernel 127",
        "ratio",
    )
    plane = torch.randn(1, 1, 1024, 1024, device=device)
    for name in ("max", "min", "sum", "avg"):
        pool = getattr(functional, f"{name}_pool")
        calls: dict[tuple[int, int], Call] = {}
        for kernel in (31, 127):
            both = passes(
                functools.partial(pool, kernel_size=(kernel, kernel), stride=1, padding="same"),
                plane,
            )
            calls |= {(kernel, figure): call for figure, call in enumerate(both)}
            reduce = {"max": torch.amax, "min": torch.amin, "sum": torch.sum, "avg": torch.mean}[
                name
            ]
            near = slice(500 - kernel // 2, 501 + kernel // 2)
            check(both[0]()[0, 0, 500, 500], reduce(plane[0, 0, near, near]))  # type: ignore[operator]
        times = list(milliseconds(calls).values())
        row(
            name,
            figures(times[:2]),
            figures(times[2:]),
            figures([times[2] / times[0], times[3] / times[1]], "x"),
        )


def _types(device: str) -> None:
    dtypes = [torch.float16, torch.bfloat16, torch.uint8, torch.bool]
    heading(
        "Element types: speed-up over float32, forward / forward + backward",
        "workload",
        *[str(dtype).removeprefix("torch.") for dtype in dtypes],
    )
    for name in ("resnet_stem", "vgg", "mask_dilation"):
        for layout, lay_out in LAYOUTS.items():
            pool = BY_NAME[name].function(functional)
            calls: dict[tuple[torch.dtype, int], Call] = {}
            values = lay_out(torch.rand(BY_NAME[name].shape, device=device) * 100)
            for dtype in (torch.float32, *dtypes):
                input = values > 99 if dtype == torch.bool else values.to(dtype)
                check(pool(input).float(), pool(input.float()))
                both: Sequence[Call] = (
                    passes(pool, input)
                    if dtype.is_floating_point
                    else [functools.partial(pool, input)]
                )
                calls |= {(dtype, figure): call for figure, call in enumerate(both)}
            times = milliseconds(calls)
            gains = [
                [times[torch.float32, f] / times[d, f] for f in (0, 1) if (d, f) in times]
                for d in dtypes
            ]
            row(f"{name}, {layout}", *[figures(both, "x") for both in gains])


def _clones(input: Tensor, output: Tensor) -> tuple[Call, Call]:
    """Copies that allocate what forward, and what both passes, must."""
    return output.clone, lambda: (output.clone(), input.clone())


def _batches(device: str) -> None:
    heading(
        "Ten times the batch: growth of the cost per element, forward / forward + backward",
        *("workload", "ours", "copy", "ratio", "copy into new tensors", "ratio"),
    )
    for name in ("resnet_stem", "yolo_sppf", "poolformer", "mask_dilation"):
        workload, times = BY_NAME[name], []
        pool = workload.function(functional)
        for factor in (1, 10):
            input = torch.randn(factor * workload.shape[0], *workload.shape[1:], device=device)
            output = pool(input)
            check(output[-1], workload.function(F)(input[-1]))
            calls = [*passes(pool, input), copy_of(input, output), *_clones(input, output)]
            times.append([t / factor for t in milliseconds(dict(enumerate(calls))).values()])
        growth = [large / small for small, large in zip(*times, strict=True)]
        ours, cells = growth[:2], []
        for copy in (growth[2:3], growth[3:]):
            cells += [figures(copy, "x"), figures([ours[0] / copy[0], ours[1] / copy[-1]], "x")]
        row(name, figures(ours, "x"), *cells)


def _threads() -> None:
    most = torch.get_num_threads()
    heading(
        f"{most} threads: speed-up over one, forward / forward + backward",
        "workload",
        "ours",
        "copy",
    )
    for name in (
        "yolo_sppf",
        "superpoint_peaks",
        "mask_dilation",
        "cldice3d",
        "pranet_loss",
        "resnet_stem",
    ):
        pool, input, times = (
            BY_NAME[name].function(functional),
            torch.randn(BY_NAME[name].shape),
            [],
        )
        for count in (1, most):
            torch.set_num_threads(count)
            times.append(
                milliseconds(dict(enumerate([*passes(pool, input), copy_of(input, pool(input))])))
            )
        gains = [times[0][i] / times[1][i] for i in range(3)]
        row(name, figures(gains[:2], "x"), figures(gains[2:], "x"))


def _with_size_two(pool: Callable[..., Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: pool(x, 2)


def run_overhead(device: str) -> None:
    heading(
        "A 1x1x4x4 tensor: microseconds, forward / forward + backward",
        *("call", "torch", "ours", "ratio", "torch under `enable`", "ratio"),
    )
    input = torch.randn(1, 1, 4, 4, device=device)
    names = ("max_pool2d", "avg_pool2d", "adaptive_avg_pool2d")

    def microseconds(library: ModuleType) -> list[list[float]]:
        times = times_of(input, *[_with_size_two(getattr(library, name)) for name in names])
        return [[1e3 * time for time in both] for both in times]

    # torch goes first, since the first `enable` leaves a small cost on its calls for good.
    stock, ours = microseconds(F), microseconds(functional)
    with switch_for(input):
        enabled = microseconds(F)
    for name, theirs, own, switched in zip(names, stock, ours, enabled, strict=True):
        cells = [figures(own), gains(own, theirs), figures(switched), gains(switched, theirs)]
        row(f"`{name}(2)`", figures(theirs), *cells)


def run(device: str) -> None:
    _windows(device)
    _types(device)
    _batches(device)
    if device == "cpu":
        _threads()

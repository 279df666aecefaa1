"""Compares a GPU's kernels with the CPU's, before they first run on it."""

import contextlib
import threading
from collections.abc import Iterator

import torch
from torch import Tensor

from torch_pool._base.torch_private import constant_under_dynamo
from torch_pool._geometry.memory_order import channels_last, in_order
from torch_pool._geometry.pooling import Pooling, quantile_parameters
from torch_pool._geometry.windows import Windows, sliding
from torch_pool._runtime import loader
from torch_pool._runtime.operators import run

CHECKED = {"cuda"}  # device types
# The kernel, stride, padding and dilation of each family, on volumes of 3 by 15 by 50.
_WINDOWS = {
    "2x2 windows": ((2, 2), 2, 0, 1),
    "3x3 windows at stride 2": ((3, 3), 2, 1, 1),
    "3x3 windows at stride 1": ((3, 3), 1, 1, 1),
    "3x3x3 windows": ((3, 3, 3), 1, 1, 1),
    "5x5 windows": ((5, 5), 1, 2, 1),
    "global pooling": ((3, 15, 50), 1, 0, 1),
    "long windows": ((13, 41), 1, 0, 1),
    "dilated windows": ((2, 4), 3, 1, 2),
}

failures: dict[torch.device, str | None] = {}  # of the devices that have been checked
_reported: set[torch.device] = set()
_lock = threading.Lock()


def _results(input: Tensor, windows: Windows) -> Iterator[tuple[str, Tensor]]:
    maximum = Pooling("max", windows)
    average = Pooling("mean", windows, count_include_pad=False)
    values, offsets = run("pool_and_keep", maximum, input)
    indices = run("offsets_to_indices", maximum, offsets)
    yield "maximum", values
    yield "indices", indices
    yield "minimum", run("pool", Pooling("min", windows), input)
    yield "maximum's gradient", run("pool_backward", maximum, values, None, None, offsets)
    yield "average", run("pool", average, input)
    yield "average's gradient", run("pool_backward", average, values)
    if input.dtype == torch.float32 and not windows.order:
        yield "unpooling", run("unpool", maximum, values, indices)
        yield "masked sum", run("pool", Pooling("sum", windows, "reflect"), input, input > 0)
        yield "variance", run("pool", Pooling("var", windows, parameters=(1,)), input)
        correlation = Pooling("corr", windows, parameters=(1,))
        yield "correlation", run("pool", correlation, input, None, input + input % 50)
        for qs in ([0.5], [0.25, 0.75]):
            quantile = Pooling("quantile", windows, parameters=quantile_parameters("lower", qs))
            yield "quantile", run("pool", quantile, input)
        yield "mode", run("pool", Pooling("mode", windows), input)


def _mismatch(device: torch.device) -> str | None:
    # Whole numbers, with ties, whose sums are exact.
    numbers = (torch.arange(8 * 3 * 15 * 50, device="cpu") ** 2 % 251 - 125).view(1, 8, 3, 15, 50)
    for name, window in _WINDOWS.items():
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            for order in ((), channels_last(5)):
                input = in_order(numbers.to(dtype), order)
                windows = sliding(input.shape, *window, False, None).with_order(order)
                both = zip(
                    _results(input, windows), _results(input.to(device), windows), strict=True
                )
                for (what, expected), (_, actual) in both:
                    rounds = what.startswith(("average", "variance", "correlation"))
                    rounding = 8 * torch.finfo(dtype).eps if rounds else 0
                    if not (actual.cpu() - expected).abs().max() <= rounding * expected.abs().max():
                        layout = "channels-last" if order else "contiguous"
                        return f"the {what} of {name} ({dtype}, {layout}) differs from the CPU's"
    return None


def _check(device: torch.device) -> None:
    """Records the verdict, unless there is no memory to reach one."""
    try:
        with contextlib.suppress(torch.OutOfMemoryError):
            failures[device] = _mismatch(device)
    except (RuntimeError, AssertionError) as error:  # such as having no code for the device
        failures[device] = str(error).partition("\n")[0]


def failure_on(device: torch.device) -> str | None:
    """Why the kernels cannot be used on this device now. A verdict is final."""
    with _lock:
        if device not in failures:
            # A new thread has none of this one's modes, transforms, autocast or profiler.
            thread = threading.Thread(target=_check, args=(device,))
            thread.start()
            thread.join()
        return failures.get(device, "it has too little free memory for the check")


@constant_under_dynamo
def passes(device: torch.device) -> bool:
    """Whether to use the kernels. The check waits for the device, which graph capture forbids."""
    if device in failures and (failures[device] is None or device in _reported):
        return failures[device] is None
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        return False
    failure = failure_on(device)
    if failure and device in failures:
        loader.complain(f"torch_pool's kernels failed their check on {device}", failure)
        _reported.add(device)
    return failure is None

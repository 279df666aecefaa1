"""Compares a GPU's kernels with the CPU's, before they first run on it."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from torch_pool._base.torch_private import constant_under_dynamo
from torch_pool._geometry.memory_order import channels_last, in_order
from torch_pool._geometry.pooling import Pooling
from torch_pool._geometry.windows import Windows, sliding
from torch_pool._runtime import loader
from torch_pool._runtime.operators import run

CHECKED = {"cuda"}  # device types
# The kernel, stride, padding and dilation of each family, on planes of 9 by 50.
_WINDOWS = {
    "2x2 windows": ((2, 2), 2, 0, 1),
    "3x3 windows at stride 2": ((3, 3), 2, 1, 1),
    "3x3 windows at stride 1": ((3, 3), 1, 1, 1),
    "global pooling": ((9, 50), 1, 0, 1),
    "long windows": ((1, 41), 1, (0, 20), 1),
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
    if input.dtype == torch.float32:
        yield "unpooling", run("unpool", maximum, values, indices)


def _mismatch(device: torch.device) -> str | None:
    # Whole numbers, with ties, whose sums are exact.
    numbers = (torch.arange(2 * 8 * 9 * 50, device="cpu") ** 2 % 251 - 125).view(2, 8, 9, 50)
    for name, window in _WINDOWS.items():
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            for order in ((), channels_last(4)):
                input = in_order(numbers.to(dtype), order)
                windows = sliding(input.shape, *window, False, None).with_order(order)
                both = zip(
                    _results(input, windows), _results(input.to(device), windows), strict=True
                )
                for (what, expected), (_, actual) in both:
                    rounding = 8 * torch.finfo(dtype).eps if "average" in what else 0
                    if not (actual.cpu() - expected).abs().max() <= rounding * expected.abs().max():
                        layout = "channels-last" if order else "contiguous"
                        return f"the {what} of {name} ({dtype}, {layout}) differs from the CPU's"
    return None


def _check(device: torch.device) -> str | None:
    try:
        return _mismatch(device)
    except (RuntimeError, AssertionError) as error:  # such as having no code for the device
        return str(error).partition("\n")[0]


def failure_on(device: torch.device) -> str | None:
    """Why the kernels cannot be used on this device. It is checked once."""
    with _lock:
        if device not in failures:
            # A new thread has none of this one's modes, transforms, autocast or profiler.
            with ThreadPoolExecutor(1) as pool:
                failures[device] = pool.submit(_check, device).result()
        return failures[device]


@constant_under_dynamo
def passes(device: torch.device) -> bool:
    """Whether to use the kernels. The check waits for the device, which graph capture forbids."""
    if device in failures and (failures[device] is None or device in _reported):
        return failures[device] is None
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        return False
    if failure := failure_on(device):
        loader.complain(f"torch_pool's kernels failed their check on {device}", failure)
        _reported.add(device)
    return failure is None

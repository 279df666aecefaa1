"""Variances and medians beside what people write by hand, and beside OpenCV and SciPy."""

import functools
import importlib.util

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.timing import Call, check, compare, figures, gains, heading, milliseconds, row
from benchmarks.workloads import LAYOUTS
from torch_pool import functional as P

_VARIANCES = [
    ((8, 3, 256, 256), 7),
    ((8, 64, 56, 56), 7),
    ((8, 3, 256, 256), 63),
    ((1, 1, 1024, 1024), 63),
]
_MEDIANS = [
    *[((6, 100, 1500), (k,)) for k in (3, 5, 7, 9)],
    *[((4, 3, 256, 256), (k, k)) for k in (3, 5, 9)],
]


def _by_two_averages(input: Tensor, kernel: int) -> Tensor:
    return P.avg_pool2d(input * input, kernel, 1) - P.avg_pool2d(input, kernel, 1) ** 2


def _variances(device: str) -> None:
    title = "`var_pool` at stride 1: ms, forward / forward + backward"
    columns = [c for layout in LAYOUTS for c in (f"ours, {layout}", "times two of our averages")]
    heading(title, "input", "window", *columns)
    for shape, k in _VARIANCES:
        cells = []
        for lay_out in LAYOUTS.values():
            by_hand, ours = compare(
                lay_out(torch.randn(shape, device=device)),
                functools.partial(_by_two_averages, kernel=k),
                functools.partial(P.var_pool, kernel_size=(k, k), stride=1, correction=0),
            )
            cells += [figures(ours), gains(ours, by_hand)]
        row("x".join(map(str, shape)), f"{k}x{k}", *cells)


def _by_unfolding(input: Tensor, kernel: tuple[int, ...], by_sorting: bool) -> Tensor:
    taps = F.pad(input, [k // 2 for k in kernel for _ in range(2)], "replicate")
    for k in kernel:
        taps = taps.unfold(-len(kernel), k, 1)
    taps = taps.flatten(-len(kernel))
    return taps.sort(stable=True)[0][..., taps.shape[-1] // 2] if by_sorting else taps.median(-1)[0]


def _median_filters(input: Tensor, kernel: tuple[int, ...]) -> dict[str, Call]:
    """Those that are installed and take this window. Each returns the planes."""
    array, calls = input.cpu().numpy(), {}
    if importlib.util.find_spec("cv2") and kernel in ((3, 3), (5, 5)):
        import cv2

        planes = array.reshape(-1, *array.shape[-2:])
        calls["OpenCV"] = lambda: [cv2.medianBlur(plane, kernel[0]) for plane in planes]
    if importlib.util.find_spec("scipy"):
        from scipy import ndimage

        parts = array.reshape(-1, *array.shape[-len(kernel) :])
        calls["SciPy"] = lambda: [ndimage.median_filter(p, kernel, mode="nearest") for p in parts]
    return calls


def _medians(device: str) -> None:
    title = "`median_pool` at stride 1: ms and speed-ups, forward / forward + backward"
    heading(title, "input", "window", "ours", "`unfold`, the faster of two", "OpenCV", "SciPy")
    for shape, kernel in _MEDIANS:
        # Distinct values, since gradients may differ at ties.
        input = torch.randperm(torch.Size(shape).numel(), device=device).view(shape).float()
        options = {"stride": 1, "padding": "same", "padding_mode": "replicate"}
        pool = functools.partial(P.median_pool, kernel_size=kernel, **options)
        by_hand = [
            functools.partial(_by_unfolding, kernel=kernel, by_sorting=s) for s in (False, True)
        ]
        selected, ours, ordered = compare(input, by_hand[0], pool, by_hand[1])
        peers = _median_filters(input, kernel)
        for call in peers.values():
            check(torch.stack([torch.from_numpy(part) for part in call()]).view(shape), pool(input))
        times = milliseconds(peers)
        row(
            *("x".join(map(str, sizes)) for sizes in (shape, kernel)),
            figures(ours),
            gains(list(map(min, selected, ordered)), ours),
            *(gains([times[p]], ours[:1]) if p in times else "" for p in ("OpenCV", "SciPy")),
        )


def run(device: str) -> None:
    _variances(device)
    _medians(device)

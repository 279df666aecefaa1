"""The rest of torch's family, and the options that torch lacks beside their usual workarounds."""

import functools
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.timing import Pool, check, compare, figures, gains, heading, row, times_of
from benchmarks.workloads import LAYOUTS
from torch_pool import functional as P
from torch_pool import reference

_FAMILY: list[tuple[str, tuple[int, ...], tuple[object, ...]]] = [
    ("adaptive_avg_pool2d", (32, 2048, 7, 7), (1,)),
    ("adaptive_avg_pool2d", (8, 96, 56, 56), (1,)),
    ("adaptive_avg_pool2d", (4, 256, 65, 65), (6,)),
    ("adaptive_avg_pool2d", (16, 512, 7, 7), (7,)),
    ("adaptive_avg_pool1d", (32, 256, 500), (1,)),
    ("adaptive_avg_pool3d", (4, 256, 8, 14, 14), (1,)),
    ("adaptive_max_pool2d", (32, 512, 14, 14), (1,)),
    ("adaptive_max_pool2d", (8, 256, 38, 50), (7,)),
    ("adaptive_max_pool1d", (16, 1024, 1024), (1,)),
    ("max_pool2d", (8, 64, 112, 112), (2, 2, 0, 1, False, True)),
    ("max_unpool2d", (8, 64, 56, 56), (2,)),
    ("max_unpool3d", (1, 32, 24, 24, 24), (2,)),
    ("lp_pool2d", (8, 64, 56, 56), (2, 3, 2)),
    ("fractional_max_pool2d", (8, 64, 56, 56), (2, 40)),
    ("fractional_max_pool2d", (8, 64, 56, 56), (3, 40)),
    ("fractional_max_pool2d", (8, 64, 56, 56), (3, 28)),
    ("fractional_max_pool3d", (2, 32, 24, 24, 24), (3, 16)),
]


def _member(library: ModuleType, name: str, arguments: tuple[object, ...], input: Tensor) -> Pool:
    if "unpool" in name:
        seeded = torch.Generator().manual_seed(0)
        large = torch.randn(*input.shape[:2], *[2 * n for n in input.shape[2:]], generator=seeded)
        indices = getattr(F, name.replace("unpool", "pool"))(large, 2, return_indices=True)[1]
        arguments = (torch.empty_like(input, dtype=torch.int64).copy_(indices), *arguments)
    function = getattr(library, name)
    if "fractional" in name:
        seeded = torch.Generator().manual_seed(0)
        samples = torch.rand(*input.shape[:2], input.dim() - 2, generator=seeded)
        function = functools.partial(function, _random_samples=samples.to(input))
    if arguments[-1] is True:  # with indices
        return lambda x: function(x, *arguments)[0]
    return lambda x: function(x, *arguments)


def run_family(device: str) -> None:
    columns = [column for layout in LAYOUTS for column in (f"ours, {layout}", "speed-up")]
    heading("The rest of the family: ms, forward / forward + backward", "call", "input", *columns)
    for name, shape, arguments in _FAMILY:
        cells = []
        for lay_out in LAYOUTS.values():
            input = lay_out(torch.randn(shape, device=device))
            theirs, ours = compare(input, *[_member(lib, name, arguments, input) for lib in (F, P)])
            cells += [figures(ours), gains(theirs, ours)]
        shown = (
            "2, return_indices=True" if arguments[-1] is True else ", ".join(map(str, arguments))
        )
        row(f"`{name}({shown})`", "x".join(map(str, shape)), *cells)


def run_options(device: str) -> None:
    _against_plain_calls(device)
    _against_workarounds(device)


def _against_plain_calls(device: str) -> None:
    title = "Options on 8x64x56x56, 3x3 at stride 1: times the plain call"
    heading(f"{title}, forward / forward + backward", "option", *LAYOUTS)
    image = torch.randn(8, 64, 56, 56, device=device)
    modes = ("zeros", "replicate", "reflect", "symmetric", "circular")
    shared: dict[str, dict[str, Any]] = {mode: {"padding_mode": mode} for mode in modes}
    shared["a mask for each pixel"] = {"mask": image[:, :1] < 1}
    shared["a mask for each element"] = {"mask": image < 1}
    ties = {f'ties="{rule}"': {"ties": rule} for rule in ("all", "split")}
    for pool, options in ((P.max_pool2d, shared | ties), (P.avg_pool2d, shared)):
        plain = functools.partial(pool, kernel_size=3, stride=1, padding=1)
        for name, option in options.items():
            cells = []
            for lay_out in LAYOUTS.values():
                own = {k: lay_out(v) if isinstance(v, Tensor) else v for k, v in option.items()}
                optional = functools.partial(plain, **own)
                check(optional(lay_out(image)), _by_reference(optional, image))
                cells.append(gains(*times_of(lay_out(image), optional, plain)))
            row(f"`{pool.__name__}`, {name}", *cells)


def _by_reference(call: functools.partial[Tensor], input: Tensor) -> Tensor:
    keywords = {
        k: v.cpu().numpy() if isinstance(v, Tensor) else v for k, v in call.keywords.items()
    }
    pool = getattr(reference, call.func.__name__.removesuffix("2d"))
    return torch.from_numpy(pool(input.cpu().numpy(), dims=(2, 3), **keywords))


def _against_workarounds(device: str) -> None:
    heading(
        "Further options: ms, forward / forward + backward",
        *("option", "by hand in torch", "ours", "speed-up", "our matching max or average"),
    )
    image, series = (
        torch.randn(8, 64, 112, 112, device=device),
        torch.randn(16, 2000, 128, device=device),
    )
    mask = torch.rand(8, 1, 112, 112, device=device) < 0.99
    padded = torch.randn(32, 256, 500, device=device)
    present = torch.arange(500, device=device) < torch.randint(250, 500, (32, 1, 1), device=device)
    maximum = functools.partial(P.max_pool2d, kernel_size=3, stride=2, padding=1)
    average = functools.partial(P.avg_pool2d, kernel_size=3, stride=2, padding=1)
    table: list[tuple[str, Tensor, Pool, Pool, Pool]] = [
        (
            "min",
            image,
            lambda x: -F.max_pool2d(-x, 3, 2, 1),
            lambda x: P.min_pool(x, (3, 3), 2, 1),
            maximum,
        ),
        (
            "sum",
            image,
            lambda x: 9 * F.avg_pool2d(x, 3, 2, 1),
            lambda x: P.sum_pool(x, (3, 3), 2, 1),
            average,
        ),
        (
            'padding="same"',
            image,
            lambda x: F.max_pool2d(F.pad(x, (0, 1, 0, 1), value=-torch.inf), 3, 2),
            lambda x: P.max_pool2d(x, 3, 2, "same"),
            maximum,
        ),
        (
            "dims=1 of (batch, time, channel)",
            series,
            lambda x: F.max_pool1d(x.mT, 3, 2, 1).mT.contiguous(),
            lambda x: P.max_pool(x, 3, 2, 1, dims=1),
            lambda x: P.max_pool1d(x.view(16, 128, 2000), 3, 2, 1),
        ),
        (
            'padding_mode="reflect"',
            image,
            lambda x: F.avg_pool2d(F.pad(x, (1, 1, 1, 1), "reflect"), 3, 2),
            lambda x: P.avg_pool2d(x, 3, 2, 1, padding_mode="reflect"),
            average,
        ),
        (
            "mask",
            image,
            lambda x: F.max_pool2d(x.masked_fill(~mask, -torch.inf), 3, 2, 1),
            lambda x: P.max_pool2d(x, 3, 2, 1, mask=mask),
            maximum,
        ),
        (
            "masked global average",
            padded,
            lambda x: (x * present).sum(2) / present.sum(2),
            lambda x: P.avg_pool1d(x, 500, mask=present).squeeze(2),
            lambda x: P.adaptive_avg_pool1d(x, 1),
        ),
        (
            'ties="split"',
            image,
            lambda x: x.unfold(2, 3, 2).unfold(3, 3, 2).amax((-2, -1)),
            lambda x: P.max_pool2d(x, 3, 2, ties="split"),
            maximum,
        ),
    ]
    for name, input, by_hand, ours, matching in table:
        times = compare(input, by_hand, ours, matching)
        row(name, figures(times[0]), figures(times[1]), gains(*times[:2]), figures(times[2]))

"""The sweep's calls: each is seeded, and can be made with stock torch too."""

import math
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_pool import functional

_DTYPES = [torch.float32] * 8 + [torch.float64, torch.float16, torch.bfloat16] * 2
_INTEGERS = [torch.uint8, torch.int16, torch.int32, torch.int64]
_MAX_SIDES = {1: 100_000, 2: 400, 3: 64}
_MAX_WORK = 3e7  # taps in all windows, which keeps torch's side short


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def _halved(tensor: Tensor, dim: int) -> Tensor:
    return torch.cat([tensor, tensor], dim).narrow(dim, 0, tensor.shape[dim])


_FORMS: dict[str, Callable[[Tensor], Tensor]] = {
    "default": lambda x: x,
    "channels-last": _channels_last,
    "half the channels": lambda x: _halved(x, 1),
    "cropped": lambda x: _halved(x, -1),
    "every other column": lambda x: x.repeat_interleave(2, -1)[..., ::2],
    "expanded batch": lambda x: x[:1].expand_as(x),
    "channels-last, transposed": lambda x: _channels_last(x.mT).mT,
}


class Case(NamedTuple):
    name: str
    arguments: tuple[Any, ...]
    shape: tuple[int, ...]
    dtype: torch.dtype = torch.float32
    form: str = "default"
    nans: float = 0

    def input(self, device: str) -> Tensor:
        values = torch.rand(self.shape, device=device) * (1 if self.dtype.is_floating_point else 99)
        values[torch.rand_like(values) < self.nans] = torch.nan
        return _FORMS[self.form](values.to(self.dtype))

    def function(self, library: Any) -> Callable[[Tensor], Tensor]:
        pool = getattr(library, self.name)
        return lambda x: pool(x, *self.arguments)

    def window_bytes(self) -> int:
        """Of the input's rows that a window spans."""
        rank, kernel = int(self.name[-2]), self.arguments[0]
        rows = self.shape[-rank] // kernel + 1 if "adaptive" in self.name else kernel
        row = math.prod(self.shape[1 - rank :]) if rank > 1 else 1
        return (rows if isinstance(rows, int) else rows[0]) * row * self.dtype.itemsize

    def cells(self) -> list[str]:
        notes = [str(self.dtype).removeprefix("torch."), self.form]
        notes += [f"{self.nans:.0%} NaN"] if self.nans else []
        call = f"`{self.name}({', '.join(map(str, self.arguments))})`"
        return [call, "x".join(map(str, self.shape)), ", ".join(notes)]


# Inputs that were once far slower than torch.
REPORTED = [
    Case("max_pool1d", (4,), (4, 32, 8192), nans=0.5),
    Case("max_pool2d", (2,), (4, 64, 56, 56), form="channels-last", nans=0.01),
    Case("adaptive_avg_pool2d", (1,), (8, 64, 56, 56), form="channels-last, transposed"),
    Case("adaptive_avg_pool2d", (1,), (8, 32, 56, 56), form="half the channels"),
    Case("adaptive_avg_pool2d", (1,), (1, 32, 256, 256), torch.float64, "channels-last"),
    Case("adaptive_avg_pool2d", (1,), (256, 512, 2, 2)),
    Case("max_pool1d", (9,), (16, 64, 4096)),
    Case("max_pool2d", (2,), (8, 64, 56, 56), torch.int16, "channels-last"),
    Case("adaptive_avg_pool2d", (63,), (8, 64, 64, 64), form="channels-last"),
    Case("adaptive_avg_pool1d", (7,), (1, 1, 10**7)),
    Case("avg_pool1d", (2048, 1024), (1, 1, 960_000)),
    Case("avg_pool1d", (48_000, 24_000), (1, 1, 960_000)),
    Case("avg_pool1d", (10**6, 10**5), (1, 1, 2 * 10**6)),
    Case("max_pool2d", ((20_000, 1), (10_000, 1)), (1, 1, 500_000, 2)),
]


def ordinary(rng: random.Random) -> Case | None:
    """None if it is too small or too large."""
    rank, family = rng.choice([1, 2, 2, 2, 3]), rng.choice(["max", "avg"])
    sides = [_log_uniform(rng, 4, _MAX_SIDES[rank])] * rank
    sides[-1] += rng.choice([0, 0, 1, 5])
    shape = (rng.choice([1, 2, 8, 32]), rng.choice([1, 3, 16, 24, 64, 96, 256, 1024]), *sides)
    integers = family == "max" and rank > 1 and rng.random() < 0.1
    dtype = rng.choice(_INTEGERS if integers else _DTYPES)
    arguments: tuple[int, ...]
    if not integers and rng.random() < 0.35:
        size = rng.choice([1, 1, 1, 2, 3, 6, 7, sides[0] // 2, sides[0] - 1])
        name, arguments, work = f"adaptive_{family}_pool{rank}d", (size,), 1.0
    else:
        kernel = min(rng.choice([2, 2, 3, 3, 3, 4, 5, 7, 9, 15]), sides[0])
        arguments = (kernel, rng.choice([1, 2, 2, 3, kernel, kernel]), rng.choice([0, kernel // 2]))
        name, work = f"{family}_pool{rank}d", (kernel / arguments[1]) ** rank
    elements = math.prod(shape)
    if not 1e6 <= elements * dtype.itemsize <= 1.6e7 or work * elements > _MAX_WORK:
        return None
    form = rng.choice(["default"] * 6 + ["channels-last"] * 6 + list(_FORMS))
    nans = 0 if integers else rng.choice([0] * 8 + [0.01, 0.5])
    return Case(name, arguments, shape, dtype, form, nans)


def _log_uniform(rng: random.Random, low: float, high: float) -> int:
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def _long_window(rng: random.Random) -> tuple[int, int, int, int, int]:
    """The rows, their length, the elements side by side in them, a kernel and a stride."""
    rows, columns = rng.choice([1, 1, 1, 2, 3, 8]), rng.choice([1, 1, 1, 2, 3, 6, 40])
    length = _log_uniform(rng, 2.5e5, 2e6) // rows // columns
    kernel = _log_uniform(rng, 16, length)
    overlap = rng.choice([0.1, 1, 1, 2, 2, 3, 4, 10, 20])
    return rows, length, columns, kernel, max(round(kernel / overlap) + rng.choice([0, 0, 1]), 1)


def long(rng: random.Random) -> Case | None:
    """Few rows, under long windows at a stride."""
    rows, length, columns, kernel, stride = _long_window(rng)
    family, padding = rng.choice(["max", "avg"]), rng.choice([0, 0, kernel // 2])
    dtype = rng.choice([torch.float32] * 3 + [torch.float64])
    if columns == 1:
        return Case(f"{family}_pool1d", (kernel, stride, padding), (1, rows, length), dtype)
    window = ((kernel, 1), (stride, 1), (padding, 0))
    return Case(f"{family}_pool2d", window, (1, rows, length, columns), dtype)


_FEW_TAPS = 16
# Each general name, with options and what people write in its place over a last dimension of taps.
_BY_HAND: dict[str, tuple[str, dict[str, Any], Callable[[Tensor], Tensor]]] = {
    "maximum": ("max_pool", {}, lambda taps: taps.max(-1)[0]),
    "split ties": ("max_pool", {"ties": "split"}, lambda taps: taps.amax(-1)),
    "average": ("avg_pool", {}, lambda taps: taps.mean(-1)),
    "variance": ("var_pool", {}, lambda taps: taps.var(-1)),
    "median": ("median_pool", {}, lambda taps: taps.median(-1)[0]),
}


class GeneralCase(NamedTuple):
    """A general name over the dimensions from 1 on. torch's side gathers each window's taps."""

    name: str  # in _BY_HAND
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    shape: tuple[int, ...]
    taps: int = 0  # of a random footprint, if there is one

    def input(self, device: str) -> Tensor:
        """Without ties, whose winners torch's reductions choose otherwise."""
        count = math.prod(self.shape)
        return torch.randperm(count, device=device).view(self.shape) / count

    def function(self, library: Any) -> Callable[[Tensor], Tensor]:
        name, options, by_hand = _BY_HAND[self.name]
        dims, size = list(range(1, len(self.kernel) + 1)), math.prod(self.kernel)
        chosen = torch.tensor(
            sorted(random.Random(0).sample(range(size), self.taps)), dtype=torch.int64
        )
        footprint = (
            torch.zeros(size, dtype=torch.bool).index_fill(0, chosen, True).view(self.kernel)
        )
        if library is functional:
            options = options | {"dims": dims, "footprint": footprint if self.taps else None}
            return lambda x: getattr(functional, name)(x, self.kernel, self.stride, **options)

        def unfolded(x: Tensor) -> Tensor:
            for dim, kernel, stride in zip(dims, self.kernel, self.stride, strict=True):
                x = x.unfold(dim, kernel, stride)
            return x

        if not self.taps:
            return lambda x: by_hand(unfolded(x).flatten(-len(dims)))
        if self.taps <= _FEW_TAPS:  # the gradient of `unfold` would take all of the kernel's
            slices = [self._slices(tap) for tap in footprint.nonzero().tolist()]
            return lambda x: by_hand(torch.stack([x[each] for each in slices], -1))
        taps: Any = (..., *footprint.nonzero(as_tuple=True))
        return lambda x: by_hand(unfolded(x)[taps])

    def _slices(self, tap: list[int]) -> tuple[slice, ...]:
        axes = zip(tap, self.shape[1:], self.kernel, self.stride, strict=False)
        return slice(None), *[slice(at, at + n - k + 1, s) for at, n, k, s in axes]

    def window_bytes(self) -> int:
        return 4 * self.kernel[0] * math.prod(self.shape[2:])

    def cells(self) -> list[str]:
        call = f"{self.name} of {self.kernel} at stride {self.stride}"
        return [call, "x".join(map(str, self.shape)), f"{self.taps} taps" if self.taps else ""]


REPORTED_GENERAL = [
    GeneralCase("variance", (10**6,), (10**5,), (1, 2 * 10**6)),
    GeneralCase("split ties", (10**6,), (10**5,), (1, 2 * 10**6)),
    GeneralCase("variance", (9001,), (9001,), (1, 10**6), 4501),
    GeneralCase("maximum", (4001, 2, 1), (1, 1, 1), (1, 8000, 16, 16), 2),
]


def general(rng: random.Random) -> GeneralCase | None:
    """Long windows and sparse footprints. None if torch's side would take too long."""
    rows, length, columns, long_kernel, long_stride = _long_window(rng)
    shape, kernel, stride = [rows, length, columns], [long_kernel], [long_stride]
    if rng.random() < 0.5:
        height = _log_uniform(rng, 30, length // 8)
        shape[1:2] = height, length // height
        kernel = [_log_uniform(rng, 1, size) for size in shape[1:3]]
        stride = [rng.choice([1, 1, 2, 7, max(k // 2, 1), k]) for k in kernel]
    size = math.prod(kernel)
    taps = rng.choice([0, 0, 2, 5, _log_uniform(rng, 2, size + 1), size // 2])
    windows = math.prod(
        (n - k) // s + 1 for n, k, s in zip(shape[1:], kernel, stride, strict=False)
    )
    gathered = taps if 0 < taps <= _FEW_TAPS else size
    if size < 4 or taps >= size or windows * rows * columns * gathered > _MAX_WORK / 3:
        return None
    return GeneralCase(rng.choice(list(_BY_HAND)), tuple(kernel), tuple(stride), tuple(shape), taps)

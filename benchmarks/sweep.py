"""Seeded random calls of the drop-in names beside stock torch, to find where we are slower."""

import math
import random
import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.timing import Call, check, figures, heading, milliseconds, passes, row
from torch_pool import functional

CALLS, SHOWN = 300, 25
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

    def cells(self) -> list[str]:
        notes = [str(self.dtype).removeprefix("torch."), self.form]
        notes += [f"{self.nans:.0%} NaN"] if self.nans else []
        call = f"`{self.name}({', '.join(map(str, self.arguments))})`"
        return [call, "x".join(map(str, self.shape)), ", ".join(notes)]


Gains = Callable[[Case, str], list[float]]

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
]


def _random_case(rng: random.Random) -> Case | None:
    """None if it is too small or too large."""
    rank, family = rng.choice([1, 2, 2, 2, 3]), rng.choice(["max", "avg"])
    sides = [round(math.exp(rng.uniform(math.log(4), math.log(_MAX_SIDES[rank]))))] * rank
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


def _gains(case: Case, device: str) -> list[float]:
    """Our speed over torch's, forward and with backward. Empty if torch refuses the call."""
    input, (stock, ours) = case.input(device), map(case.function, (F, functional))
    try:
        expected = stock(input)
    except RuntimeError:
        return []
    actual = ours(input)
    if input.element_size() == 2 and "avg" in case.name:  # torch's own sums of halves are rough
        expected, actual = stock(input.float()), ours(input.float())
    check(actual.nan_to_num(-1), expected.nan_to_num(-1))
    calls: list[Call] = [lambda: stock(input), lambda: ours(input)]
    if input.is_floating_point():
        calls += [passes(stock, input)[1], passes(ours, input)[1]]
    times = list(milliseconds(dict(enumerate(calls)), rounds=2, seconds=0.01).values())
    return [theirs / own for theirs, own in zip(times[::2], times[1::2], strict=True)]


def _measured(device: str, gains_of: Gains) -> Iterator[tuple[Case, list[float]]]:
    rng = random.Random(0)
    while True:
        if (case := _random_case(rng)) and (gains := gains_of(case, device)):
            yield case, gains


def run(device: str, gains_of: Gains = _gains) -> None:
    columns = ("call", "input", "", "speed-up")
    heading("Inputs that were once slow: forward / forward + backward", *columns)
    for case in REPORTED:
        row(*case.cells(), figures(gains_of(case, device), "x"))
    results = [result for _, result in zip(range(CALLS), _measured(device, gains_of), strict=False)]
    heading(f"The worst of {CALLS} random calls: forward / forward + backward", *columns)
    for case, gains in sorted(results, key=lambda result: min(result[1]))[:SHOWN]:
        row(*case.cells(), figures(gains, "x"))
    every = [gain for _, gains in results for gain in gains]
    reaching = sum(gain >= 0.9 for gain in every) / len(every)
    print(f"\nOf {len(every)} figures, {reaching:.1%} reach 0.9x of torch's speed.", end=" ")
    print(f"The median is {statistics.median(every):.2f}x and the least {min(every):.2f}x.")

"""One pooling call to measure, and the layouts of its input."""

import dataclasses
import functools
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Window(NamedTuple):
    """One entry for each pooled dimension."""

    kernel: list[int]
    stride: list[int]
    padding: list[int]
    dilation: list[int]


@dataclasses.dataclass(frozen=True)
class Workload:
    name: str
    op: str  # "max" or "avg"
    shape: tuple[int, ...]
    arguments: dict[str, Any]

    @property
    def rank(self) -> int:
        return len(self.shape) - 2

    @property
    def megabytes(self) -> float:
        return 4e-6 * math.prod(self.shape)

    @property
    def is_adaptive(self) -> bool:
        return "output_size" in self.arguments

    def function(self, library: ModuleType) -> Callable[[Tensor], Tensor]:
        """The public call in `torch.nn.functional` or `torch_pool.functional`."""
        name = f"{'adaptive_' * self.is_adaptive}{self.op}_pool{self.rank}d"
        return functools.partial(getattr(library, name), **self.arguments)

    def window(self) -> Window | None:
        """The same pooling as a sliding window. Adaptive windows of unequal lengths have none."""
        if not self.is_adaptive:
            names = ("kernel_size", "stride", "padding", "dilation")
            return Window(*[self._each(self.arguments.get(name, 1)) for name in names])
        sizes = list(zip(self.shape[2:], self._each(self.arguments["output_size"]), strict=True))
        if any(size % count for size, count in sizes):
            return None
        kernel = [size // count for size, count in sizes]
        return Window(kernel, kernel, self._each(0), self._each(1))

    def _each(self, value: Any) -> list[int]:
        return [value] * self.rank if isinstance(value, int) else list(value)


def sliding(
    name: str,
    op: str,
    shape: tuple[int, ...],
    kernel_size: Any,
    stride: Any,
    padding: Any = 0,
    **options: Any,
) -> Workload:
    window = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
    return Workload(name, op, shape, window | options)


def adaptive(name: str, op: str, shape: tuple[int, ...], output_size: Any) -> Workload:
    return Workload(name, op, shape, {"output_size": output_size})


def channels_last(tensor: Tensor) -> Tensor:
    return tensor.movedim(1, -1).clone(memory_format=torch.contiguous_format).movedim(-1, 1)


LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "default": Tensor.contiguous,
    "channels-last": channels_last,
}

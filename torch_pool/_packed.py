"""The quickest way into an operator, for plain tensors. See Note [Packed] in csrc/ops/boxing.h."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch

from torch_pool._internals import bare


@functools.lru_cache(maxsize=1024)
def pack(windows: tuple[int, ...], order: tuple[int, ...], *options: int) -> str:
    return "".join(f"{n:d} " for n in (len(windows), *windows, len(order), *order, *options))


def unpack(packed: str) -> tuple[Any, ...]:
    ints = map(int, packed.split())
    windows, order = (tuple(itertools.islice(ints, next(ints))) for _ in range(2))
    return windows, order, *ints


def packed_operator(name: str, tensors: int) -> Callable[..., Any]:
    """Takes the operator's own arguments, with tuples for its lists."""
    operator = bare(getattr(torch.ops.torch_pool, name).packed)
    if tensors == 1:
        return lambda input, *ints: operator(input, pack(*ints))
    return lambda *arguments: operator(*arguments[:tensors], pack(*arguments[tensors:]))

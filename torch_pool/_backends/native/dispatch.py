"""Calls a compiled operator by the cheapest entry point that keeps every feature working.

Each operator takes its tensors, then `windows` and `order` (see csrc/ops/layout.h), then options.
"""

import functools
import itertools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_pool._base.torch_private import bare, is_plain


class EntryPoints(NamedTuple):
    traced: Callable[..., Any]  # under torch.compile, a transform or a mode, and for subclasses
    with_grad: Callable[[Tensor, tuple[Any, ...]], Any]  # for a plain tensor that needs a gradient
    without_grad: Callable[..., Any]  # for any other plain tensor


ENTRY_POINTS: dict[str, EntryPoints] = {}  # `autograd.register_all` fills it


def call(name: str, input: Tensor, *rest: Any) -> Any:
    if not is_plain(input):
        return ENTRY_POINTS[name].traced(input, *rest)
    try:
        if input.requires_grad and torch.is_grad_enabled():
            return ENTRY_POINTS[name].with_grad(input, rest)
        return ENTRY_POINTS[name].without_grad(input, *rest)
    except RuntimeError as error:  # through the stable ABI, C++ cannot raise torch's subclass
        if str(error).startswith("CUDA out of memory"):
            raise torch.OutOfMemoryError(str(error)) from None
        raise


@functools.lru_cache(maxsize=1024)
def pack(windows: tuple[int, ...], order: tuple[int, ...], *options: int) -> str:
    """The ints as the `packed` overloads take them. See Note [Packed] in csrc/ops/boxing.h."""
    return "".join(f"{n:d} " for n in (len(windows), *windows, len(order), *order, *options))


def unpack(packed: str) -> tuple[Any, ...]:
    ints = map(int, packed.split())
    windows, order = (tuple(itertools.islice(ints, next(ints))) for _ in range(2))
    return windows, order, *ints


def packed_overload(name: str) -> Callable[..., Any]:
    return bare(getattr(torch.ops.torch_pool, name).packed)


def packed_operator(name: str, tensors: int) -> Callable[..., Any]:
    """The `packed` overload, behind the default one's arguments, with tuples for its lists."""
    operator = packed_overload(name)
    if tensors == 1:
        return lambda input, *ints: operator(input, pack(*ints))
    return lambda *arguments: operator(*arguments[:tensors], pack(*arguments[tensors:]))


# Note [Shortcuts]
# Most public calls come down to one operator on the input itself. To find out which do, such an
# operator records its input and result here. If those are the very tensors that the public function
# took and returned, nothing else happened in between, and the next call with the same shape and
# arguments can go straight to the operator. Another thread's record only costs a shortcut.
_last_call: list[tuple[Any, ...]] = [(None,) * 4]


def call_and_record(name: str, input: Tensor, *rest: Any) -> Tensor:
    """`call`, for an operator that may be all that a public function does."""
    result = call(name, input, *rest)
    if is_plain(input):
        _last_call[0] = (weakref.ref(input), weakref.ref(result), name, rest)
    return result


def shortcut_between(input: Tensor, result: Any) -> Callable[[Tensor], Tensor] | None:
    """If one operator has just made `result` of `input`, a function that calls it the same way."""
    last_input, last_result, name, rest = _last_call[0]
    if name is None or last_input() is not input or last_result() is not result:
        return None
    if not input.is_cpu:  # whose errors may need translating
        return lambda input: call(name, input, *rest)
    if result.requires_grad:
        with_grad = ENTRY_POINTS[name].with_grad
        return lambda input: with_grad(input, rest)
    operator, packed = packed_overload(name), pack(*rest)
    return lambda input: operator(input, packed)

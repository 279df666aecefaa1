"""Sends calls of `torch.nn.functional`'s pooling here."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from torch_pool import functional


def _with_indices(ours: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return ours(*args, **{**kwargs, "return_indices": True})


def _replacements() -> dict[Any, Callable[..., Any]]:
    table: dict[Any, Callable[..., Any]] = {}
    for name in functional.__all__:
        ours = getattr(functional, name)
        if hasattr(F, name):
            table[getattr(F, name)] = ours
        if hasattr(F, f"{name}_with_indices"):
            table[getattr(F, f"{name}_with_indices")] = functools.partial(_with_indices, ours)
    return table


_REPLACEMENTS = _replacements()


class _Patch(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if "out" not in kwargs:  # torch's builtins take it, undocumented
            func = _REPLACEMENTS.get(func, func)
        return func(*args, **kwargs)


@contextlib.contextmanager
def patched() -> Iterator[None]:
    """Inside it, this thread's pooling calls of `torch.nn.functional` run in torch_pool.

    Use it as a context manager or as a decorator; it nests. Prefer `enable`, which has none of
    these limits:

    - It silently misses other threads, `torch.max_pool2d` and its kin, TorchScript, and pooling
      inside other torch functions, such as `interpolate(mode="area")`.
    - It slows every torch call a little, and silently switches off the fast path of
      `TransformerEncoder` and `MultiheadAttention`.
    - Activation checkpointing runs its function again during backward, outside any `with` block,
      and then raises. Decorate that function itself, which a library such as timm may not allow:
      `checkpoint(torch_pool.patched()(block), x, use_reentrant=False)`.
    """
    with _Patch():
        yield

"""The cache of resolved calls: checking arguments takes longer than pooling a small tensor."""

import marshal
from collections.abc import Callable
from typing import Any, TypeVar

from torch import Tensor
from torch.compiler import is_compiling

_Result = TypeVar("_Result")
_MAX_ENTRIES = 1024
entries: dict[Any, Any] = {}


def _is_builtin(value: Any) -> bool:
    """Only these are safe in a key: marshal writes NumPy scalars as bytes, with no type."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (tuple, list)):
        return all(map(_is_builtin, value))
    return value is None or type(value) in (int, bool, float, str)


def cached(resolve: Callable[..., _Result], input: Tensor, *arguments: Any) -> _Result:
    """`resolve(input, *arguments)`, which may look at the input's shape, strides and dtype."""
    if is_compiling():
        return resolve(input, *arguments)
    try:
        # Unlike the arguments themselves, their bytes tell 1 from True and 1.0.
        key = (resolve, input.shape, input.stride(), input.dtype, marshal.dumps(arguments, 2))
        return entries[key]
    except KeyError:
        may_keep = _is_builtin(arguments)
    except (TypeError, ValueError):  # a symbolic size, or an unusual argument
        may_keep = False
    result = resolve(input, *arguments)
    if may_keep:
        if len(entries) >= _MAX_ENTRIES:
            entries.clear()
        entries[key] = result
    return result

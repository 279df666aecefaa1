"""A cache by shape and arguments: parsing those takes longer than pooling a small tensor."""

import marshal
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from torch import Tensor
from torch.compiler import is_compiling

_Result = TypeVar("_Result")
_MAX_ENTRIES = 1024
entries: dict[Any, Any] = {}


def key_of(owner: Any, input: Tensor, arguments: Any) -> Any:
    """A key that, unlike a tuple of the arguments, tells 1 from True and 1.0. None if it cannot."""
    try:
        return owner, input.shape, input.stride(), marshal.dumps(arguments, 2)
    except ValueError:  # an unusual argument
        return None


def _is_builtin(value: Any) -> bool:
    """Only these are safe in a key: marshal writes NumPy scalars as bytes, with no type."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (tuple, list)):
        return all(map(_is_builtin, value))
    return value is None or type(value) in (int, bool, str)


def store(key: Any, arguments: Any, value: Any) -> None:
    if key is not None and _is_builtin(arguments):
        if len(entries) >= _MAX_ENTRIES:
            entries.clear()
        entries[key] = value


def cached(parse: Callable[..., _Result], input: Tensor, arguments: Sequence[Any]) -> _Result:
    """`parse(input.shape, input.stride(), *arguments)`, from the cache if it is there."""
    if is_compiling():
        return parse(input.shape, input.stride(), *arguments)
    key = key_of(parse, input, arguments)
    try:
        result = entries.get(key)
    except TypeError:  # a symbolic size
        key = result = None
    if result is None:
        result = parse(input.shape, input.stride(), *arguments)
        store(key, arguments, result)
    return result

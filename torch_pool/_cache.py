"""Remembers parsed arguments: parsing takes several times as long as pooling a small tensor."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from torch import Tensor
from torch.compiler import is_compiling

_Result = TypeVar("_Result")
_MOST_ENTRIES = 1024
_entries: dict[tuple[Any, ...], Any] = {}


def _frozen(value: Any) -> Any:
    """A key that equals no other argument's, as True and 1.0 would 1's. Raises if there is none."""
    kind = type(value)
    if kind is int or kind is str or value is None:
        return value
    if kind is bool:
        return _Truth if value else _Falsehood
    if isinstance(value, (tuple, list)):
        return tuple([entry if type(entry) is int else _frozen(entry) for entry in value])
    raise TypeError


_Truth, _Falsehood = object(), object()


def remembered(parse: Callable[..., _Result], input: Tensor, arguments: Sequence[Any]) -> _Result:
    """`parse(input.shape, input.stride(), *arguments)`."""
    shape, strides = input.shape, input.stride()
    if is_compiling():
        return parse(shape, strides, *arguments)
    key: tuple[Any, ...] | None
    try:
        plain = [a if type(a) is int or a is None else _frozen(a) for a in arguments]
        key = (parse, shape, strides, *plain)
        result = _entries.get(key)
    except TypeError:  # an unusual argument, or a symbolic size
        key = result = None
    if result is None:
        result = parse(shape, strides, *arguments)
        if key is not None:
            if len(_entries) >= _MOST_ENTRIES:
                _entries.clear()
            _entries[key] = result
    return result

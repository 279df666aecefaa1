"""The cache of resolved calls: checking arguments takes longer than pooling a small tensor."""

import math
from collections.abc import Callable
from typing import Any

import numpy
from torch import Tensor

_MAX_ENTRIES = 1024
_MAX_FOOTPRINT = 2**20  # entries; checking a larger one again costs little beside pooling with it
entries: dict[Any, Callable[..., Any]] = {}


def form_of(tensor: Any) -> Any:
    """All that resolving may ask of a tensor. Raises an AttributeError for anything else."""
    device = tensor.is_cpu or tensor.device
    return type(tensor), tensor.shape, tensor.stride(), tensor.dtype, tensor.layout, device


def without_arrays(keywords: dict[str, Any]) -> dict[str, Any]:
    """Of a mask, only the form matters. Of a footprint the values do, and they may change."""
    mask, footprint = keywords.get("mask"), keywords.get("footprint")
    if mask is not None:
        keywords = {**keywords, "mask": True}
    if isinstance(footprint, (Tensor, numpy.ndarray)):
        if math.prod(footprint.shape) > _MAX_FOOTPRINT:
            raise ValueError("too large for a key")
        array = footprint.cpu().numpy() if isinstance(footprint, Tensor) else footprint
        contents = {"shape": array.shape, array.dtype.str: array.tobytes().decode("latin-1")}
        keywords = {**keywords, "footprint": contents}
    return keywords


def _is_builtin(value: Any) -> bool:
    """Only these are safe in a key: marshal writes NumPy scalars as bytes, with no type."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (tuple, list)):
        return all(map(_is_builtin, value))
    return value is None or type(value) in (int, bool, float, str)


def store(key: Any, arguments: Any, call: Callable[..., Any]) -> None:
    if _is_builtin(arguments):
        if len(entries) >= _MAX_ENTRIES:
            entries.clear()
        entries[key] = call

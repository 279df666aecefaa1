"""Turns what callers pass into plain values, or raises an error that names the argument."""

import math
import operator
from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias, get_args

import numpy
import torch
from torch import Tensor

from torch_pool._base.dtypes import DTYPES
from torch_pool._base.symbolic import statically_known
from torch_pool._base.torch_private import is_plain

NamedPadding: TypeAlias = Literal["valid", "same", "same_lower", "causal"]
PaddingMode: TypeAlias = Literal["ignore", "zeros", "replicate", "reflect", "circular", "symmetric"]
Ties: TypeAlias = Literal["first", "all", "split"]
Interpolation: TypeAlias = Literal["linear", "lower", "higher", "midpoint", "nearest"]
Footprint: TypeAlias = Tensor | numpy.ndarray | Sequence[Any]
Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Padding: TypeAlias = SupportsIndex | Sequence[Ints] | NamedPadding
Ratios: TypeAlias = float | Sequence[float]
OutputSize: TypeAlias = SupportsIndex | Sequence[SupportsIndex | None]

MAX_ARGUMENT = 2**31 - 1
MAX_FOOTPRINT = 2**28  # entries
MAX_ENTRIES = 1000  # far more than a tensor has dimensions
NAMED_PADDINGS, PADDING_MODES, TIES = get_args(NamedPadding), get_args(PaddingMode), get_args(Ties)
INTERPOLATIONS = get_args(Interpolation)


class PoolError(ValueError, RuntimeError):
    """A bad value, rank, shape or element type. Code that catches torch's errors catches it too."""

    __module__ = "torch_pool"


def is_sequence(value: object) -> bool:
    if isinstance(value, (tuple, list, range)):
        return True
    return isinstance(value, (numpy.ndarray, Tensor)) and value.ndim > 0


def integer(name: str, value: Any) -> int:
    is_bool = isinstance(value, (bool, numpy.bool_))
    if not is_bool and isinstance(value, (int, torch.SymInt)):
        return value  # type: ignore[return-value]
    if not (is_bool or (isinstance(value, Tensor) and value.dtype == torch.bool)):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{name} must be made of ints, got {value!r} ({type(value).__name__})")


def bounded(name: str, value: Any, low: int, high: int = MAX_ARGUMENT) -> int:
    number = integer(name, value)
    if statically_known(number < low) or statically_known(number > high):
        raise PoolError(f"{name} must be from {low} to {high}, got {number}")
    return number


def entries_of(name: str, value: Any) -> list[Any]:
    """A sequence's entries, or a single value as the only one."""
    if not is_sequence(value):
        return [value]
    if len(value[: MAX_ENTRIES + 1]) > MAX_ENTRIES:  # refused unread, and unprinted
        raise PoolError(
            f"{name} has too many entries: a {type(value).__name__} of over {MAX_ENTRIES}"
        )
    return list(value)


def per_dimension(name: str, value: Any, rank: int) -> list[Any]:
    """One entry for each pooled dimension; a single one stands for all."""
    entries = entries_of(name, value)
    if len(entries) == 1:
        return entries * rank
    if len(entries) != rank:
        pair = f"; a (before, after) pair is written [{tuple(entries)}]"
        raise PoolError(
            f"{name} must have one entry, or one for each of the {rank} pooled dimensions, got "
            f"{value!r}{pair if name == 'padding' and len(entries) == 2 else ''}"
        )
    return entries


def positives(name: str, value: Any, rank: int) -> list[int]:
    return [bounded(name, entry, 1) for entry in per_dimension(name, value, rank)]


def strides(value: Any, kernels: list[int]) -> list[int]:
    if value is None or (is_sequence(value) and len(value[:1]) == 0):
        return kernels
    return positives("stride", value, len(kernels))


def padding_pair(entry: Any) -> tuple[int, int]:
    pair = entries_of("padding", entry) if is_sequence(entry) else [entry, entry]
    if len(pair) != 2:
        raise PoolError(f"padding must hold ints or (before, after) pairs, got {entry!r}")
    return bounded("padding", pair[0], 0), bounded("padding", pair[1], 0)


def shape(name: str, value: Any) -> list[int]:
    if not is_sequence(value):
        raise TypeError(f"{name} must be a sequence of ints, got {value!r}")
    return [bounded(name, size, 0, 2**63 - 1) for size in entries_of(name, value)]


def flag(name: str, value: Any) -> bool:
    if value is True or value is False:
        return value
    if isinstance(value, numpy.bool_):
        return bool(value)
    raise TypeError(f"{name} must be a bool, got {value!r}")


def choice(name: str, value: Any, options: tuple[str, ...]) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, one of {options}, got {value!r}")
    if value not in options:
        raise PoolError(f"{name} must be one of {options}, got {value!r}")
    return value


def divisor(value: Any) -> int:
    number = bounded("divisor_override", value, -(2**63), 2**63 - 1)
    if statically_known(number == 0):
        raise PoolError("divisor_override must not be 0")
    return number


def number(name: str, value: Any) -> Any:
    if isinstance(value, (float, numpy.floating, torch.SymFloat)):
        if not -math.inf < value < math.inf:
            raise PoolError(f"{name} must be finite, got {value}")
        return value
    try:
        return integer(name, value)
    except TypeError:
        raise TypeError(f"{name} must be a number, got {value!r}") from None


def correction(value: Any) -> Any:
    if not 0 <= number("correction", value) <= MAX_ARGUMENT:
        raise PoolError(f"correction must be from 0 to {MAX_ARGUMENT}, got {value}")
    return float(value) if isinstance(value, numpy.floating) else number("correction", value)


def eps(value: Any) -> Any:
    if number("eps", value) < 0:
        raise PoolError(f"eps must be 0 or more, got {value}")
    return value


def quantile(value: Any) -> float | Tensor:
    """A tensor or a float32 comes back as a tensor, which keeps its precision and its graph."""
    if isinstance(value, (numpy.ndarray, numpy.generic)) and value.ndim == 0:
        value = torch.tensor(value, device="cpu") if value.dtype == numpy.float32 else value.item()
    if not isinstance(value, Tensor) or value.ndim > 0:
        _check_fraction(number("q", value))
        return float(value)
    if value.is_complex() or value.dtype == torch.bool:
        raise TypeError(f"q must be a number, got a tensor of {value.dtype}")
    if is_plain(value.detach()) and not value.is_meta:
        _check_fraction(value.item())
    return value if value.dtype == torch.float64 else value.float()


def _check_fraction(q: float) -> None:
    if not 0 <= q <= 1:
        raise PoolError(f"q must be from 0 to 1, got {q}")


def quantiles(value: Any) -> list[float | Tensor]:
    entries = entries_of("q", value)
    if not entries:
        raise PoolError(f"q must have an entry, got {value!r}")
    return [quantile(entry) for entry in entries]


def _check_footprint_size(value: Tensor | numpy.ndarray) -> None:
    """Before anything is copied, since an expanded array may be of any size."""
    if value.ndim == 0 or not 0 < math.prod(value.shape) <= MAX_FOOTPRINT:
        raise PoolError(
            f"footprint must have a dimension, and 1 to {MAX_FOOTPRINT} entries, got shape "
            f"{tuple(value.shape)}"
        )


def footprint(value: Any, kernel_size: Any) -> Tensor:
    """A contiguous copy on the CPU, as bools.

    In a graph only the operator sees its values, so there numbers stay numbers, in float64.
    """
    if not isinstance(value, (Tensor, numpy.ndarray, list, tuple)):
        raise TypeError(f"footprint must be a tensor, an array or nested lists, got {value!r}")
    if isinstance(value, (Tensor, numpy.ndarray)):
        _check_footprint_size(value)
    try:
        given = torch.as_tensor(
            value.copy() if isinstance(value, numpy.ndarray) else value, device="cpu"
        ).detach()
        flags = given.bool().clone(memory_format=torch.contiguous_format)
    except (TypeError, ValueError, RuntimeError) as error:
        raise PoolError(f"footprint must be an array of bools: {error}") from None
    _check_footprint_size(flags)
    sizes = list(flags.shape)
    if kernel_size is not None and positives("kernel_size", kernel_size, len(sizes)) != sizes:
        raise PoolError(
            f"footprint must be shaped like kernel_size={kernel_size!r}, got {tuple(sizes)}"
        )
    if not is_plain(flags):
        return flags if given.dtype == torch.bool else given.double().contiguous()
    if given.dtype != torch.bool and (wrong := given != flags.to(given.dtype)).any():
        first = given.flatten()[wrong.flatten().byte().argmax()].item()
        raise PoolError(f"footprint must hold bools, or 0 and 1, got {first}")
    if not flags.any():
        raise PoolError(f"footprint must have a true entry, got none in {tuple(flags.shape)}")
    return flags


def min_count(value: Any) -> int:
    return bounded("min_count", value, 0, 2**53)


def tensor(name: str, value: Any, dtypes: tuple[torch.dtype, ...] = DTYPES) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a Tensor, got {type(value).__name__}")
    if value.dtype not in dtypes:
        allowed = ", ".join(str(dtype).removeprefix("torch.") for dtype in dtypes)
        raise PoolError(f"{name} has dtype {value.dtype}, and must have one of: {allowed}")
    if value.layout is not torch.strided or value.is_nested:
        raise PoolError(f"{name} must be a dense tensor, got a nested one or layout {value.layout}")


def same_device(name: str, value: Tensor, other: Tensor) -> None:
    if value.device != other.device:
        raise PoolError(f"{name} must be on {other.device} too, got {value.device}")


def broadcasts(name: str, value: Tensor, input: Tensor) -> None:
    for d in range(-min(value.dim(), input.dim()), 0):
        sizes = value.shape[d], input.shape[d]
        if not any(statically_known(size == 1) for size in sizes) and sizes[0] != sizes[1]:
            raise PoolError(
                f"{name} of shape {tuple(value.shape)} does not broadcast with the input's, "
                f"{tuple(input.shape)}"
            )


def mask(value: Any, input_size: Sequence[int], beside: Tensor) -> None:
    tensor("mask", value, (torch.bool,))
    same_device("mask", value, beside)
    fits = value.dim() <= len(input_size)
    for d in range(-value.dim() if fits else 0, 0):
        fits = fits and (statically_known(value.shape[d] == 1) or value.shape[d] == input_size[d])
    if not fits:
        raise PoolError(
            f"mask of shape {tuple(value.shape)} does not broadcast to the input's, "
            f"{tuple(input_size)}"
        )

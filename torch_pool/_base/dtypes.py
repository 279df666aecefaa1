"""Facts about element types."""

import torch
from torch import Tensor

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (torch.float32, torch.float64, *HALVES)
# Few of torch's operators take these. Each has a signed type that stands in for it.
UNSIGNED = {torch.uint16: torch.int32, torch.uint32: torch.int64, torch.uint64: torch.int64}
INTEGERS = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, *UNSIGNED)
DTYPES = (*FLOATS, *INTEGERS)
_SIGN = -(2**63)


def widened(tensor: Tensor) -> Tensor:
    """Half types as float32, so that what is summed on the way rounds only once."""
    return tensor.float() if tensor.dtype in HALVES else tensor


def as_signed(tensor: Tensor) -> Tensor:
    """In a type that all operators take, with the same bits."""
    return tensor.to(UNSIGNED[tensor.dtype]) if tensor.dtype in UNSIGNED else tensor


def in_signed_order(signed: Tensor, dtype: torch.dtype) -> Tensor:
    """The result of `as_signed`, in the order of the elements of that dtype."""
    return signed + _SIGN if dtype == torch.uint64 else signed


def from_signed_order(signed: Tensor, dtype: torch.dtype) -> Tensor:
    """The reverse of those two. An empty window's extreme saturates."""
    if dtype not in UNSIGNED:
        return signed
    if dtype == torch.uint64:
        return (signed + _SIGN).to(dtype)
    return signed.clamp(0, torch.iinfo(dtype).max).to(dtype)


def average_dtype(dtype: torch.dtype) -> torch.dtype:
    if dtype == torch.uint64:
        return torch.float64
    return dtype if dtype.is_floating_point or dtype == torch.int64 else torch.float32


def identity(dtype: torch.dtype, minimum: bool) -> float:
    """The value that loses to every other: the extreme of an empty window, in signed order."""
    dtype = UNSIGNED.get(dtype, dtype)
    if dtype.is_floating_point:
        return torch.inf if minimum else -torch.inf
    if dtype == torch.bool:
        return minimum
    return torch.iinfo(dtype).max if minimum else torch.iinfo(dtype).min

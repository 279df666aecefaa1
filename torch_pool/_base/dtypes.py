"""Facts about element types."""

import torch
from torch import Tensor

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (torch.float32, torch.float64, *HALVES)
INTEGERS = (
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.uint16,
    torch.int16,
    torch.int32,
    torch.int64,
)
DTYPES = (*FLOATS, *INTEGERS)


def widened(tensor: Tensor) -> Tensor:
    """Half types as float32, so that what is summed on the way rounds only once."""
    return tensor.float() if tensor.dtype in HALVES else tensor


def average_dtype(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype.is_floating_point or dtype == torch.int64 else torch.float32


def identity(dtype: torch.dtype, minimum: bool) -> float:
    """The value that loses to every other: the extreme of an empty window."""
    if dtype.is_floating_point:
        return torch.inf if minimum else -torch.inf
    if dtype == torch.bool:
        return minimum
    return torch.iinfo(dtype).max if minimum else torch.iinfo(dtype).min

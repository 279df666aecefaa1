"""The type of the offsets that the kernels write. See Note [Offsets] in csrc/core/axis.h."""

import torch

from torch_pool._base.symbolic import sym_max, sym_min
from torch_pool._geometry.pooling import Pooling
from torch_pool._geometry.windows import Axis

_PLAIN_OFFSET_RANGE = 16
_SPARSE = 16  # see Note [Unfolded] in csrc/core/padding.h


def _offset_range(axis: Axis, padding_mode: str) -> int:
    size = axis.input_size + (0 if padding_mode == "ignore" else axis.before + axis.after)
    if padding_mode in ("zeros", "replicate"):
        shortened = axis.input_size + 2
        if shortened < axis.kernel and shortened * axis.output_size * _SPARSE <= size:
            return shortened
    return sym_min(axis.kernel, sym_max(size, _PLAIN_OFFSET_RANGE))


def offset_dtype(pooling: Pooling) -> torch.dtype:
    taps = 1
    for axis in pooling.windows.axes:
        is_plain = pooling.windows.footprint is not None
        taps *= axis.kernel if is_plain else _offset_range(axis, pooling.padding_mode)
    for dtype in (torch.uint8, torch.int16, torch.int32):
        if taps < 256**dtype.itemsize:
            return dtype
    return torch.int64

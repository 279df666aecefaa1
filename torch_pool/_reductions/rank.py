"""The lower median."""

import math

import torch
from torch import Tensor

from torch_pool._base.dtypes import identity, widened
from torch_pool._decompose import indexing
from torch_pool._decompose.padded_input import padded_input
from torch_pool._decompose.select import select
from torch_pool._geometry.pooling import Pooling
from torch_pool._reductions.reduction import Selection


def _pick(keys: Tensor, present: Tensor) -> Tensor:
    """The last NaN, or else the first element that equals the median."""
    is_nan, taps = present & (keys != keys), keys.shape[-1]
    ordered = torch.where(present & ~is_nan, keys, identity(keys.dtype, minimum=True)).sort()[0]
    rank = (present.sum(-1, keepdim=True) - 1).clamp(min=0) // 2
    is_median = present & (keys == ordered.gather(-1, rank))
    tap = torch.arange(taps, device=keys.device)
    rating = torch.where(is_nan, tap, torch.where(is_median, -1 - tap, -1 - taps))
    return rating.argmax(-1, keepdim=True)


class Median(Selection):
    has_cuda_kernels = False

    def decomposed(
        self, pooling: Pooling, input: Tensor, mask: Tensor | None, with_indices: bool
    ) -> list[Tensor]:
        padded = padded_input(input.shape, pooling.windows, pooling.padding_mode, mask)
        source, is_float = padded.of(widened(input), 0), input.is_floating_point()
        keys = source.detach() if is_float else source.long()
        indices = select(_pick, keys, padded.mask, padded.windows)
        values = indexing.take(source, indices, padded.windows, math.nan if is_float else 0)
        return [values, padded.input_indices(indices)] if with_indices else [values]


MEDIAN = Median("median")

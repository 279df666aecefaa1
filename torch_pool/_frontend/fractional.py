"""Fractional max pooling: the maxima at stride 1, and of those the ones that torch would pick."""

from __future__ import annotations  # so that `help` shows the short names

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_pool._base import check
from torch_pool._base.check import Ints, PoolError, Ratios
from torch_pool._base.dtypes import FLOATS, HALVES, widened
from torch_pool._base.symbolic import exceeds, statically_known
from torch_pool._base.torch_private import is_plain, may_be_differentiated
from torch_pool._frontend.drop_in import autocast, check_rank
from torch_pool._geometry.pooling import Pooling
from torch_pool._geometry.windows import Windows, sliding
from torch_pool._pooling.distributed import is_distributed, on_shards
from torch_pool._pooling.route import route


def _output_sizes(sizes: Sequence[int], output_size: Any, output_ratio: Any) -> list[int]:
    if output_size is not None:
        entries = check.per_dimension("output_size", output_size, len(sizes))
        return [check.bounded("output_size", entry, 0) for entry in entries]
    if output_ratio is None:
        raise PoolError("fractional pooling needs output_size or output_ratio, got None for both")
    ratios = check.per_dimension("output_ratio", output_ratio, len(sizes))
    for ratio in ratios:
        if not 0 <= check.number("output_ratio", ratio) <= 1:
            raise PoolError(f"output_ratio must be from 0 to 1, got {output_ratio!r}")
    return [torch.sym_int(size * ratios[d]) for d, size in enumerate(sizes)]


def _rounded(values: Tensor, dtype: torch.dtype) -> Tensor:
    """To the precision of a half type. Inductor and ONNX Runtime skip a cast there and back."""
    if dtype not in HALVES:
        return values
    limits = torch.finfo(dtype)
    step = torch.pow(2.0, values.clamp(min=limits.tiny).log2().floor()) * limits.eps
    return (values / step).round() * step


def _starts(samples: Tensor, last: int, count: int) -> Tensor:
    """Where each plane's windows start along one dimension. Each step rounds as torch's does."""
    dtype, samples = torch.float32 if samples.is_cuda else samples.dtype, widened(samples)
    steps = torch.arange(count, device=samples.device)
    length, gaps = (_rounded(samples.new_full((), n), dtype) for n in (last, count - 1))
    spacing = _rounded(length / gaps.clamp(min=1), dtype)
    shifted = _rounded(_rounded(steps.to(samples.dtype), dtype) + samples, dtype)
    starts = _rounded(shifted * spacing, dtype).long() - _rounded(samples * spacing, dtype).long()
    return torch.where(steps == count - 1, last, starts.clamp(0, last))


def _torchs_is_faster(input: Tensor, kernels: list[int], sizes: list[int], indexed: bool) -> bool:
    """It reads only the windows that it picks. The crossovers were measured with AVX2."""
    if not is_plain(input):  # Inductor's winners may be wrong, and ONNX has none
        return False
    if not input.is_cpu:  # where its backward adds in another order on each run
        return not may_be_differentiated(input)
    if input.dtype != torch.float32 or input.numel() < 2**17:
        return True
    reads = math.prod(sizes) * math.prod(kernels) / math.prod(input.shape[-len(sizes) :])
    return reads < (2 if indexed or may_be_differentiated(input) else 0.5)


def _samples_for(input: Tensor, samples: Tensor | None, rank: int) -> Tensor:
    """A number for each plane and pooled dimension, drawn as torch draws them."""
    shape = [*[1] * (rank + 2 - input.dim()), *input.shape[:-rank], rank]
    if samples is None:
        return torch.rand(shape, dtype=input.dtype, device=input.device)
    check.tensor("_random_samples", samples, (input.dtype,))
    check.same_device("_random_samples", samples, input)
    if list(samples.shape[1:]) != shape[1:] or exceeds(shape[0], samples.shape[0]):
        raise PoolError(f"_random_samples must have shape {shape}, got {tuple(samples.shape)}")
    return samples[: shape[0]]


def _composed(
    windows: Windows, sizes: list[int], return_indices: bool, input: Tensor, samples: Tensor
) -> Any:
    """`samples` is shaped like the input, but for a row of samples in place of each plane."""
    if is_distributed(input):
        on_one = functools.partial(_composed, windows, sizes, return_indices)
        return on_shards(on_one, [input, samples], windows)
    rank, samples = len(sizes), samples.detach().flatten(-len(sizes))
    picks = torch.zeros_like(samples[..., :1], dtype=torch.int64)
    for d, axis in enumerate(windows.axes):
        own = samples[..., 1 - d if rank == 2 else d, None]  # in 2-D, the width's comes first
        starts = _starts(own, axis.output_size - 1, sizes[d])
        picks = ((picks * axis.output_size)[..., None] + starts[..., None, :]).flatten(-2)

    def picked(every: Tensor) -> Tensor:
        return every.flatten(-rank).gather(-1, picks).unflatten(-1, sizes)

    name = "pool_with_indices" if return_indices else "pool"
    result = route(name, Pooling("max", windows), input, None)
    return (picked(result[0]), picked(result[1])) if return_indices else picked(result)


def fractional_max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Ints,
    output_size: Ints | None,
    output_ratio: Ratios | None,
    return_indices: bool,
    _random_samples: Tensor | None,
) -> Any:
    check.tensor("input", input, FLOATS)
    check_rank(input.shape, rank)
    kernels = check.positives("kernel_size", kernel_size, rank)
    sizes = _output_sizes(input.shape[-rank:], output_size, output_ratio)
    windows = sliding(input.shape, kernels, 1, 0, 1, False, None)
    torch_accepts = not statically_known(input.shape[-rank - 1] == 0)
    for size, axis in zip(sizes, windows.axes, strict=True):
        if exceeds(size, axis.output_size):
            raise PoolError(
                f"output_size {sizes} is too large for kernel_size {kernels} "
                f"on an input of {tuple(input.shape[-rank:])}"
            )
        if rank == 3 and statically_known(size == axis.output_size):  # it wants room to spare
            torch_accepts = False
    samples = _samples_for(input, _random_samples, rank)
    if torch_accepts and _torchs_is_faster(input, kernels, sizes, return_indices):
        stock = getattr(F, f"fractional_max_pool{rank}d")
        return stock(input, kernels, sizes, return_indices=return_indices, _random_samples=samples)
    samples = samples.reshape(*input.shape[:-rank], *[1] * (rank - 1), rank)
    return _composed(windows, sizes, bool(return_indices), autocast(input), autocast(samples))

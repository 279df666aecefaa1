"""Reading and writing at indices: row-major positions among the pooled dimensions, -1 for none."""

import math

import torch
from torch import Tensor
from torch.compiler import is_compiling

from torch_pool._base.check import PoolError
from torch_pool._decompose.elementwise import kept_where
from torch_pool._decompose.precision import for_summing
from torch_pool._decompose.taps import along
from torch_pool._geometry.windows import Windows


def flattened(tensor: Tensor, windows: Windows) -> Tensor:
    """With the pooled dimensions as one, the last."""
    rank = len(windows.axes)
    moved = tensor.movedim([axis.dim for axis in windows.axes], list(range(-rank, 0)))
    return moved.reshape([*moved.shape[:-rank], math.prod(moved.shape[-rank:])])


def unflattened(tensor: Tensor, sizes: list[int], windows: Windows) -> Tensor:
    tensor = tensor.reshape([*tensor.shape[:-1], *sizes])
    return tensor.movedim(list(range(-len(sizes), 0)), [axis.dim for axis in windows.axes])


def every_index(input: Tensor, windows: Windows) -> Tensor:
    """Each input's own index."""
    indices = torch.zeros((), dtype=torch.int64, device=input.device)
    for axis in windows.axes:
        own = torch.arange(axis.input_size, device=input.device)
        indices = indices * axis.input_size + along(own, axis)
    return indices.expand_as(input)


def take(input: Tensor, indices: Tensor, windows: Windows, missing: float) -> Tensor:
    indices = flattened(indices, windows)
    source = flattened(for_summing(input, windows), windows)  # for the sums in its backward
    values = source.gather(-1, indices.clamp(min=0))
    values = kept_where(indices >= 0, values, missing).to(input.dtype)
    return unflattened(values, [axis.output_size for axis in windows.axes], windows)


def add_at(values: Tensor, indices: Tensor, windows: Windows) -> Tensor:
    """The transpose of `take`."""
    sizes = [axis.input_size for axis in windows.axes]
    source = flattened(for_summing(values, windows), windows)
    padded = source.new_zeros([*source.shape[:-1], math.prod(sizes) + 1])  # the first is for -1
    sums = padded.scatter_add(-1, flattened(indices, windows) + 1, source)[..., 1:]
    return unflattened(sums.to(values.dtype), sizes, windows)


def put(values: Tensor, indices: Tensor, windows: Windows) -> Tensor:
    """`add_at`, but of duplicate indices only the last stays."""
    sizes = [axis.input_size for axis in windows.axes]
    source, size = flattened(values, windows), math.prod(sizes)
    padded = source.new_zeros([*source.shape[:-1], size + 1])
    try:
        padded = padded.scatter(-1, flattened(indices, windows) + 1, source)
    except RuntimeError as error:
        if is_compiling() or "out of bounds" not in str(error):
            raise
        wrong = indices[(indices < -1) | (indices >= size)][0]
        raise PoolError(f"indices must be -1 or from 0 to {size - 1}, got {wrong}") from None
    if values.is_cuda and not is_compiling():  # where `scatter` keeps any one of them
        places = flattened(indices, windows) + 1
        turns = torch.arange(places.shape[-1], device=places.device).expand_as(places)
        last = torch.zeros_like(padded, dtype=torch.int64).scatter_reduce(-1, places, turns, "amax")
        padded.detach().scatter_(-1, places, source.detach().gather(-1, last.gather(-1, places)))
    return unflattened(padded[..., 1:], sizes, windows)

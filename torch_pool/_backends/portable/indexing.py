"""Reading and writing at indices: row-major positions among the pooled dimensions, -1 for none."""

import math

from torch import Tensor
from torch.compiler import is_compiling

from torch_pool._backends.portable.elementwise import kept_where
from torch_pool._backends.portable.precision import for_summing
from torch_pool._base.check import PoolError
from torch_pool._geometry.memory_order import in_order
from torch_pool._geometry.windows import Windows


def _flattened(tensor: Tensor, windows: Windows) -> Tensor:
    """With the pooled dimensions as one, the last."""
    rank = len(windows.axes)
    moved = tensor.movedim([axis.dim for axis in windows.axes], list(range(-rank, 0)))
    return moved.reshape([*moved.shape[:-rank], math.prod(moved.shape[-rank:])])


def _unflattened(tensor: Tensor, sizes: list[int], windows: Windows) -> Tensor:
    tensor = tensor.reshape([*tensor.shape[:-1], *sizes])
    tensor = tensor.movedim(list(range(-len(sizes), 0)), [axis.dim for axis in windows.axes])
    return in_order(tensor, windows.order)


def take(input: Tensor, indices: Tensor, windows: Windows, missing: float) -> Tensor:
    indices = _flattened(indices, windows)
    source = _flattened(for_summing(input, windows), windows)  # for the sums in its backward
    values = source.gather(-1, indices.clamp(min=0))
    values = kept_where(indices >= 0, values, missing).to(input.dtype)
    return _unflattened(values, [axis.output_size for axis in windows.axes], windows)


def add_at(values: Tensor, indices: Tensor, windows: Windows) -> Tensor:
    """The transpose of `take`."""
    sizes = [axis.input_size for axis in windows.axes]
    source = _flattened(for_summing(values, windows), windows)
    padded = source.new_zeros([*source.shape[:-1], math.prod(sizes) + 1])  # the first is for -1
    sums = padded.scatter_add(-1, _flattened(indices, windows) + 1, source)[..., 1:]
    return _unflattened(sums.to(values.dtype), sizes, windows)


def put(values: Tensor, indices: Tensor, windows: Windows) -> Tensor:
    """`add_at`, but of duplicate indices only one stays."""
    sizes = [axis.input_size for axis in windows.axes]
    source, size = _flattened(values, windows), math.prod(sizes)
    padded = source.new_zeros([*source.shape[:-1], size + 1])
    try:
        padded = padded.scatter(-1, _flattened(indices, windows) + 1, source)
    except RuntimeError as error:
        if is_compiling() or "out of bounds" not in str(error):
            raise
        wrong = indices[(indices < -1) | (indices >= size)][0]
        raise PoolError(f"indices must be -1 or from 0 to {size - 1}, got {wrong}") from None
    return _unflattened(padded[..., 1:], sizes, windows)

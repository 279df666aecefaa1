"""Stock operators in a form that ONNX Runtime runs, and runs exactly, for every element type."""

import torch
from torch import Tensor

from torch_pool._base.dtypes import widened
from torch_pool._base.torch_private import is_exporting


def kept_where(condition: Tensor, tensor: Tensor, filler: float) -> Tensor:
    """`torch.where`, which ONNX Runtime has for few types narrower than 32 bits."""
    wide = tensor
    if is_exporting() and tensor.dtype.itemsize < 4:
        wide = widened(tensor) if tensor.is_floating_point() else tensor.int()
    return torch.where(condition, wide, wide.new_full((), filler)).to(tensor.dtype)


def sum_along(tensor: Tensor, dim: int) -> Tensor:
    """`sum` with `keepdim`, which ONNX Runtime rounds to 53 bits for int64."""
    if is_exporting() and not tensor.is_floating_point():
        return tensor.cumsum(dim).narrow(dim, -1, 1)
    return tensor.sum(dim, keepdim=True)

"""A `Backend`: each function is one compiled operator."""

import torch
from torch import Tensor

from torch_pool._backends.native import autograd, loader
from torch_pool._backends.native.dispatch import call, call_and_record
from torch_pool._base.check import PoolError
from torch_pool._geometry.windows import Windows

if loader.DEVICES:
    autograd.register_all()


def extreme(input: Tensor, windows: Windows, minimum: bool) -> Tensor:
    return call_and_record("extreme", input, windows.flat, windows.order, minimum)


def extreme_offsets(input: Tensor, windows: Windows, minimum: bool) -> tuple[Tensor, Tensor]:
    return call("extreme_offsets", input, windows.flat, windows.order, minimum)


def replace_offsets(offsets: Tensor, where: Tensor, by: Tensor | None) -> Tensor:
    if by is None:  # all bits set; see Note [Offsets] in csrc/core/axis.h
        return offsets.masked_fill(where, 255 if offsets.dtype == torch.uint8 else -1)
    return torch.where(where, by, offsets)


def indices(offsets: Tensor, windows: Windows) -> Tensor:
    return call("indices", offsets, windows.flat, windows.order)


def gather(input: Tensor, offsets: Tensor, windows: Windows) -> Tensor:
    return call("gather", input, offsets, windows.flat, windows.order)


def max_backward(grad_output: Tensor, offsets: Tensor, windows: Windows) -> Tensor:
    return call("max_backward", grad_output, offsets, windows.flat, windows.order)


def sum(input: Tensor, windows: Windows, counting: int, divisor: int) -> Tensor:
    return call_and_record("sum", input, windows.flat, windows.order, counting, divisor)


def integer_sum(input: Tensor, windows: Windows) -> Tensor:
    return call_and_record("integer_sum", input, windows.flat, windows.order)


def sum_backward(grad_output: Tensor, windows: Windows, counting: int, divisor: int) -> Tensor:
    return call("sum_backward", grad_output, windows.flat, windows.order, counting, divisor)


def tied_sum(input: Tensor, input_keys: Tensor, output_keys: Tensor, windows: Windows) -> Tensor:
    return call("tied_sum", input, input_keys, output_keys, windows.flat, windows.order)


def tied_sum_backward(
    grad_output: Tensor, input_keys: Tensor, output_keys: Tensor, windows: Windows
) -> Tensor:
    keys = (input_keys, output_keys)
    return call("tied_sum_backward", grad_output, *keys, windows.flat, windows.order)


def put(values: Tensor, indices: Tensor, windows: Windows) -> Tensor:
    try:
        return call("put", values, indices, windows.flat, windows.order)
    except RuntimeError as error:  # only the kernel looks at the indices
        if str(error).startswith("indices must be"):
            raise PoolError(str(error)) from None
        raise

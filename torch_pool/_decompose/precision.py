"""Keeps long sums accurate, which stock operators and ONNX Runtime add up term by term."""

import functools
import math

import torch
from torch import Tensor

from torch_pool._base.dtypes import widened
from torch_pool._base.symbolic import ceil_div, statically_known, sym_max
from torch_pool._base.torch_private import is_exporting
from torch_pool._geometry.windows import Axis, Windows

MAX_SUMMED = 160  # terms; see kMaxChain in csrc/core/elements.h
# So many equal terms, which is the worst that real data comes to, are off by 7.5e-6 of their sum.
MAX_STOCK_SUMMED = 512
ONNX_MEAN_LANES = 8  # ONNX Runtime's `ReduceMean` shares the terms among that many sums


def exports_onnx() -> bool:
    return is_exporting() and torch.onnx.is_in_onnx_export()


def _terms(axis: Axis) -> int:
    """A bound on the elements of a window, and on the windows that hold an element."""
    if axis.adaptive():
        return axis.kernel * ceil_div(axis.output_size, sym_max(axis.input_size, 1))
    longer = axis.input_size + axis.output_size
    return longer if statically_known(longer < axis.kernel) else axis.kernel


def has_long_sums(windows: Windows) -> bool:
    """True too if that depends on a symbolic size."""
    return not statically_known(math.prod([_terms(axis) for axis in windows.axes]) <= MAX_SUMMED)


def in_doubles(tensor: Tensor) -> Tensor:
    """Floats as float64, on every device that has it."""
    return as_doubles(tensor) if tensor.is_floating_point() else widened(tensor)


def as_doubles(tensor: Tensor) -> Tensor:
    """The same for integers too."""
    return tensor.float() if tensor.device.type == "mps" else tensor.double()


def for_summing(tensor: Tensor, windows: Windows) -> Tensor:
    """The tensor in a type that keeps sums over these windows accurate."""
    return in_doubles(tensor) if has_long_sums(windows) else widened(tensor)


def mean_in_two_steps(rank: int, inner: int, input: Tensor) -> Tensor:
    """Only the last `inner` dimensions are averaged in float32."""
    means = widened(input).mean(list(range(-inner, 0)), keepdim=True) if inner else input
    if inner < rank:
        means = in_doubles(means).mean(list(range(-rank, 0)), keepdim=True)
    return means.to(input.dtype)


def exported_mean(rank: int, inner: int, input: Tensor) -> Tensor:
    """Over the last `rank` dimensions, of which as many as is precise, up to `inner`, stay float32.

    Converting the whole input to float64 would take ONNX Runtime longer than the mean itself.
    """
    in_two_steps = functools.partial(mean_in_two_steps, rank, inner)
    if inner == 0:
        return in_two_steps(input)
    terms, most = math.prod(input.shape[-inner:]), ONNX_MEAN_LANES * MAX_SUMMED
    with_fewer = functools.partial(exported_mean, rank, inner - 1)
    if statically_known(terms <= most):
        return in_two_steps(input)
    # A branch within a branch would make ONNX Runtime copy the input.
    if statically_known(terms > most) or inner > 1 or not exports_onnx():
        return with_fewer(input)
    return torch.cond(terms <= most, in_two_steps, with_fewer, (input,))

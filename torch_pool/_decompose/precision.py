"""Keeps long sums accurate, which stock operators and ONNX Runtime add up term by term."""

import math

from torch import Tensor

from torch_pool._base.dtypes import widened
from torch_pool._base.symbolic import ceil_div, statically_known, sym_max
from torch_pool._geometry.windows import Axis, Windows

MAX_SUMMED = 160  # terms; see kMaxChain in csrc/core/elements.h
MAX_ONNX_MEAN = 4 * MAX_SUMMED  # ONNX Runtime adds up a mean in four lanes or more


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

"""The calls on which torch's own kernel may be as fast as ours, so that it keeps them.

The CPU's limits come from `python -m benchmarks enabled-sweep` on two cores of Zen 3. Those of CUDA
come from a simulated GPU; see docs/performance.md.
"""

import math

import torch
from torch import Tensor

from torch_pool._base.dtypes import HALVES
from torch_pool._geometry.windows import Windows, taps_in

_TINY = 256  # elements, below which our call alone takes longer than torch's pooling
_VECTOR_BYTES = 32
_LONG = 49  # taps
_HIDES_A_LAUNCH = 1 << 20  # elements, from which a GPU takes longer than our call's Python


def _overlap(windows: Windows) -> float:
    """How many windows hold each input. Adaptive ones of unequal lengths count as none."""
    if any(axis.adaptive() for axis in windows.axes):
        return 0
    return taps_in(windows.axes) / math.prod(
        a.stride if a.output_size > 1 else a.kernel for a in windows.axes
    )


def _torch_uses_vectors(input: Tensor, windows: Windows) -> bool:
    """Then it makes one pass, as we do, unless the windows overlap."""
    return bool(windows.order) and input.shape[1] * input.itemsize >= _VECTOR_BYTES


def _loses_average(input: Tensor, windows: Windows, is_backward: bool) -> bool:
    if _overlap(windows) > 1:
        return False
    if _torch_uses_vectors(input, windows):
        return not all(a.kernel == a.stride <= 2 and a.before == 0 for a in windows.axes)
    return is_backward and taps_in(windows.axes) >= _LONG


def _loses_maximum(input: Tensor, windows: Windows, has_indices: bool, is_backward: bool) -> bool:
    overlap = _overlap(windows)
    if is_backward:  # threads that share an image's channels share its cache lines too
        return bool(windows.order) and input.shape[0] < 4
    if not _torch_uses_vectors(input, windows):
        if len(windows.axes) == 1:  # torch has a kernel for just that
            is_slower = windows.axes[0].before > 0 or input.dtype == torch.float64
            return overlap <= 1 and is_slower and input.dtype not in HALVES
        return overlap == 0 and bool(windows.order)
    if has_indices:  # writing those takes most of the time
        return overlap <= 4
    return overlap <= 1 and input.dtype != torch.float32


def _wins_on_cuda(input: Tensor, windows: Windows, has_indices: bool) -> bool:
    """torch's kernels read each tap of each window, so we gain only where windows share taps."""
    if input.numel() < _HIDES_A_LAUNCH or not input.is_floating_point() or input.itemsize > 4:
        return False
    if has_indices:  # those take us a second launch
        return _overlap(windows) >= 25
    is_3x3_at_stride_2 = [(a.kernel, a.stride, a.dilation) for a in windows.axes] == [(3, 2, 1)] * 2
    return is_3x3_at_stride_2 or _overlap(windows) >= 9


def is_lost(
    input: Tensor, windows: Windows, averages: bool, has_indices: bool, is_backward: bool
) -> bool:
    if not input.is_cpu:
        return not _wins_on_cuda(input, windows, has_indices)
    if input.numel() < _TINY:
        return True
    if averages:
        return _loses_average(input, windows, is_backward)
    return _loses_maximum(input, windows, has_indices, is_backward)

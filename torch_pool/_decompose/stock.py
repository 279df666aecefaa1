"""A pooling as one of torch's or ONNX's own nodes, where that gives the right answer.

Each function returns None for windows that torch (or, in its export, ONNX) refuses or gets wrong.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_pool._base.dtypes import widened
from torch_pool._base.special_values import grades_of, is_all_finite, with_grades
from torch_pool._base.symbolic import ceil_div, is_constant, statically_known
from torch_pool._base.torch_private import is_exporting
from torch_pool._decompose.precision import exports_onnx, for_summing, has_long_sums
from torch_pool._geometry.memory_order import looks_channels_last
from torch_pool._geometry.windows import Axis, Windows, output_shape_of, output_size_of

LONGEST = 2**20  # keeps torch's 32-bit arithmetic from overflowing
# Before that, a branch may fail to return more than one dimension, even from a static graph.
_COND_MERGES_STRIDES = torch.__version__ >= "2.16"
_MAX_POOLS: Sequence[Callable[..., Any]] = (F.max_pool1d, F.max_pool2d, F.max_pool3d)
_AVG_POOLS: Sequence[Callable[..., Any]] = (F.avg_pool1d, F.avg_pool2d, F.avg_pool3d)


def onnx_miscounts(axis: Axis) -> bool:
    """Whether ceil mode reaches a window that starts after the input. torch and the runtimes drop
    it, but before opset 22 ONNX's shape inference counts it.
    """
    room = axis.input_size + axis.before + axis.after - axis.span()
    last_start = ceil_div(room, axis.stride) * axis.stride - axis.before
    return statically_known(last_start >= axis.input_size)


def _is_ordinary(input: Tensor, windows: Windows) -> bool:
    """Whether the windows are constant, modest, and sure to hold an element each."""
    if (
        len(windows.axes) > 3
        or windows.footprint is not None
        or not input.is_floating_point()
        or statically_known(input.numel() == 0)
    ):
        return False
    for axis in windows.axes:
        fields = (axis.kernel, axis.stride, axis.dilation, axis.before, axis.after)
        if not all(is_constant(n) for n in fields) or axis.adaptive():
            return False
        if max(axis.span(), axis.stride) > LONGEST or max(axis.before, axis.after) >= axis.kernel:
            return False
        if axis.dilation > 1 and axis.before > 0 and axis.input_size < axis.dilation:
            return False
    return True


def _ceil_mode(axes: Sequence[Axis], first_choice: bool) -> bool | None:
    """The `ceil_mode` that gives these axes their output sizes, if one does."""
    for ceil_mode in (first_choice, not first_choice):
        if ceil_mode and is_exporting() and any(onnx_miscounts(axis) for axis in axes):
            continue
        if all(
            statically_known(output_size_of(axis, ceil_mode) == axis.output_size) for axis in axes
        ):
            too_short = (a.input_size + a.before + a.after + a.stride <= a.span() for a in axes)
            return None if ceil_mode and any(too_short) else ceil_mode
    return None


def _torch_ceil_mode(windows: Windows, padding_counts: bool) -> bool | None:
    """The same for torch, which pads both ends alike and by at most half the kernel."""
    for axis in windows.axes:
        if axis.before > axis.kernel // 2 or (padding_counts and axis.before != axis.after):
            return None
    return _ceil_mode([Axis(*a[:-1], a.before) for a in windows.axes], windows.ceil_mode)


def _onnx_ceil_mode(windows: Windows) -> bool | None:
    return _ceil_mode(windows.axes, windows.ceil_mode) if exports_onnx() else None


def _fields(windows: Windows, name: str) -> list[int]:
    return [int(getattr(axis, name)) for axis in windows.axes]


def is_misread_on_cuda(batch: Tensor) -> bool:
    """Whether torch would take its channels-last CUDA kernels, which are not always right. The
    average's gradient forgets the padding (pytorch/pytorch 188344).
    """
    is_batch = batch.dim() in (3, 4) and batch.is_cuda and not is_exporting()
    return is_batch and looks_channels_last(batch.shape, batch.stride())


def _as_batch(input: Tensor, windows: Windows) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """`input` as [batch, channel, *pooled], and the way back for a result."""
    rank = len(windows.axes)
    dims, last = [axis.dim for axis in windows.axes], list(range(-rank, 0))
    batch = input if dims == last else input.movedim(dims, last)
    lead = batch.shape[:-rank]
    if len(lead) != 2:
        batch = batch.reshape([-1, 1, *batch.shape[-rank:]])
    if is_misread_on_cuda(batch):
        batch = batch.clone(memory_format=torch.contiguous_format)

    def restore(result: Tensor) -> Tensor:
        if len(lead) != 2:
            result = result.reshape([*lead, *result.shape[2:]])
        return result if dims == last else result.movedim(last, dims)

    return batch, restore


def _onnx_node(name: str, batch: Tensor, windows: Windows, **attributes: Any) -> Tensor:
    """ONNX's own node, which takes uneven padding."""
    sizes = [axis.output_size for axis in windows.axes]
    attributes |= {
        "kernel_shape": _fields(windows, "kernel"),
        "strides": _fields(windows, "stride"),
        "pads": _fields(windows, "before") + _fields(windows, "after"),
        "ceil_mode": int(bool(_onnx_ceil_mode(windows))),
    }
    shape = [*batch.shape[:2], *sizes]
    return torch.onnx.ops.symbolic(name, [batch], attributes, dtype=batch.dtype, shape=shape)


def with_special_values(
    pool: Callable[[Tensor], Tensor], input: Tensor, shape: Sequence[int]
) -> Tensor:
    """The maximum `pool(input)`, made right for ONNX Runtime; see Note [Special values]."""

    def mended(input: Tensor) -> Tensor:
        return with_grades(pool(input), pool(grades_of(input.detach())))

    if exports_onnx():  # Dynamo, which traces the branches, refuses to look into this
        torch.compiler.allow_in_graph(torch.onnx.ops.symbolic)
    if _COND_MERGES_STRIDES:
        return torch.cond(is_all_finite(input.detach()), pool, mended, (input,))
    if not all(is_constant(size) for size in shape[2:]):
        return mended(input)
    branches = (lambda x: pool(x).flatten(), lambda x: mended(x).flatten())
    return torch.cond(is_all_finite(input.detach()), *branches, (input,)).view(shape)


def _maximum(input: Tensor, windows: Windows, minimum: bool, with_indices: bool) -> list[Tensor]:
    if not _is_ordinary(input, windows) or (with_indices and is_exporting()):
        return []  # ONNX Runtime gives NaNs the wrong index
    ceil_mode = _torch_ceil_mode(windows, padding_counts=False)
    if ceil_mode is None and (with_indices or _onnx_ceil_mode(windows) is None):
        return []
    sums_gradients = input.requires_grad and not is_exporting()
    wide = for_summing(input, windows) if sums_gradients else widened(input)
    batch, restore = _as_batch(-wide if minimum else wide, windows)
    if batch.dim() == 5 and not exports_onnx():
        batch = batch.contiguous()  # from channels-last, a window of -inf gets a wrong index

    def pool(batch: Tensor) -> Any:
        if ceil_mode is None:
            return _onnx_node("MaxPool", batch, windows, dilations=_fields(windows, "dilation"))
        fields = [_fields(windows, name) for name in ("kernel", "stride", "before", "dilation")]
        # Without indices, torch's 1-D maximum fixes the length in an exported graph.
        indexed = with_indices or len(windows.axes) == 1
        results = _MAX_POOLS[len(windows.axes) - 1](batch, *fields, ceil_mode, indexed)
        return results[0] if indexed and not with_indices else results

    shape = [*batch.shape[:2], *[axis.output_size for axis in windows.axes]]
    results = with_special_values(pool, batch, shape) if is_exporting() else pool(batch)
    values, *rest = [restore(result) for result in (results if with_indices else [results])]
    return [(-values if minimum else values).to(input.dtype), *rest]


def _onnx_global_maximum(input: Tensor, windows: Windows) -> Tensor:
    dims = [axis.dim for axis in windows.axes]
    shape = output_shape_of(input.shape, windows)
    best = with_special_values(lambda each: each.amax(dims, keepdim=True), widened(input), shape)
    return best.to(input.dtype)


def extreme(input: Tensor, windows: Windows, minimum: bool, with_indices: bool) -> list[Tensor]:
    """The values, and perhaps the indices; an empty list in place of None."""
    is_global = all(a.adaptive() and statically_known(a.output_size == 1) for a in windows.axes)
    if is_global and not (minimum or with_indices) and input.is_floating_point() and exports_onnx():
        return [_onnx_global_maximum(input, windows)]
    return _maximum(input, windows, minimum, with_indices)


def average(input: Tensor, windows: Windows, count_padding: bool) -> Tensor | None:
    rank = len(windows.axes)
    if not _is_ordinary(input, windows) or any(axis.dilation > 1 for axis in windows.axes):
        return None
    if has_long_sums(windows) or (input.dtype == torch.float64 and is_exporting()):
        return None  # ONNX Runtime averages no float64
    ceil_mode = _torch_ceil_mode(windows, count_padding)
    if rank == 3 and any(axis.input_size < axis.kernel for axis in windows.axes):
        ceil_mode = None  # torch refuses that in 3-D, whatever the padding
    if ceil_mode is None and _onnx_ceil_mode(windows) is None:
        return None
    batch, restore = _as_batch(input, windows)
    if ceil_mode is None:
        return restore(
            _onnx_node("AveragePool", batch, windows, count_include_pad=int(count_padding))
        )
    fields = [_fields(windows, name) for name in ("kernel", "stride", "before")]
    return restore(_AVG_POOLS[rank - 1](batch, *fields, ceil_mode, count_padding))

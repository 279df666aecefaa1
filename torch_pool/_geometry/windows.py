"""Window geometry: from a shape and the pooling arguments to each dimension's windows."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from torch_pool._base import check
from torch_pool._base.check import PoolError
from torch_pool._base.symbolic import (
    ceil_div,
    exceeds,
    is_constant,
    statically_known,
    sym_max,
    sym_min,
)
from torch_pool._base.torch_private import is_plain

MAX_DIMENSIONS = 8
MAX_ELEMENTS = 2**60
NO_KERNEL_SIZE = (
    "kernel_size=None takes the footprint's shape, or else the whole of each dimension "
    "in dims, got footprint=None and dims=None"
)


class Axis(NamedTuple):
    """One pooled dimension. With stride 0 the windows are adaptive, and at most `kernel` long."""

    dim: int  # negative, so that batch dimensions can be added in front
    input_size: int
    output_size: int
    kernel: int
    stride: int
    dilation: int = 1
    before: int = 0  # this and `after` are the padding
    after: int = 0

    # Methods, because torch.compile in torch 2.10 cannot trace the properties of a NamedTuple.
    def adaptive(self) -> bool:
        return statically_known(self.stride == 0)

    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1


class Windows(NamedTuple):
    axes: tuple[Axis, ...]
    # The result's dimensions, outermost in memory first; () is contiguous.
    order: tuple[int, ...] = ()
    ceil_mode: bool = False
    footprint: Tensor | None = None  # shaped like the kernel, on the CPU

    def is_global(self) -> bool:
        return all(statically_known(axis.output_size == 1) for axis in self.axes)

    def with_axes(self, axes: Sequence[Axis]) -> "Windows":
        return Windows(tuple(axes), self.order, self.ceil_mode, self.footprint)

    def with_order(self, order: tuple[int, ...]) -> "Windows":
        return Windows(self.axes, order, self.ceil_mode, self.footprint)


def taps_in(axes: Sequence[Axis]) -> int:
    return math.prod([axis.kernel for axis in axes])


def input_shape_of(shape: Sequence[int], windows: Windows) -> list[int]:
    """`shape` with the input's size in each pooled dimension."""
    result = list(shape)
    for axis in windows.axes:
        result[axis.dim] = axis.input_size
    return result


def output_shape_of(shape: Sequence[int], windows: Windows) -> list[int]:
    """`shape` with the output's size in each pooled dimension."""
    result = list(shape)
    for axis in windows.axes:
        result[axis.dim] = axis.output_size
    return result


def output_size_of(axis: Axis, ceil_mode: bool) -> int:
    room = axis.input_size + axis.before + axis.after - axis.span()
    whole = room // axis.stride + 1
    if not ceil_mode:
        return whole
    starts = ceil_div(axis.input_size + axis.before, axis.stride)
    if not statically_known(axis.after < axis.span()):
        starts = sym_max(starts, whole)
    return sym_max(sym_min(ceil_div(room, axis.stride) + 1, starts), 1)


def without_dims(k: int, rank: int = 2) -> PoolError:
    """For a kernel that is one int. `rank` is the input's."""
    advice = f"For the last one, write kernel_size=({k},) or kernel_size={k}, dims=-1"
    if rank > 1:
        advice = f"For the last two, write kernel_size=({k}, {k}) or kernel_size={k}, dims=(-2, -1)"
    return PoolError(f"kernel_size={k} does not say which dimensions to pool. {advice}")


def _pooled_dims(shape: Sequence[int], kernel_size: Any, dims: Any) -> list[int]:
    rank = len(shape)
    if dims is not None:
        name, given = "dims", dims
        entries = [check.integer("dims", d) for d in check.entries_of("dims", dims)]
    elif check.is_sequence(kernel_size):
        name, given = "kernel_size", kernel_size
        entries = list(range(-len(check.entries_of(name, kernel_size)), 0))
    else:
        raise without_dims(check.integer("kernel_size", kernel_size), rank)
    if not 1 <= len(entries) <= MAX_DIMENSIONS:
        raise PoolError(f"{name} must have 1 to {MAX_DIMENSIONS} entries, got {given!r}")
    if not all(-rank <= d < rank for d in entries):
        raise PoolError(f"{name}={given!r} does not fit an input of shape {tuple(shape)}")
    negative = [d - rank if d >= 0 else d for d in entries]
    if any(negative[i] >= negative[i + 1] for i in range(len(negative) - 1)):
        raise PoolError(f"dims must be in increasing order, each once, got {dims!r}")
    return negative


def _size_to_pool(shape: Sequence[int], dim: int) -> int:
    if statically_known(shape[dim] == 0):
        raise PoolError(f"input of shape {tuple(shape)} is empty in pooled dimension {dim}")
    return shape[dim]


def _pad_to_same(axis: Axis, extra_before: bool) -> Axis:
    output_size = ceil_div(axis.input_size, axis.stride)
    total = axis.span() - 1 - (axis.input_size - 1) % axis.stride
    # A symbolic maximum becomes a guard when torch.compile loads the graph from its cache.
    if not statically_known(axis.span() >= axis.stride):
        total = sym_max(total, 0)
    less, more = total // 2, total - total // 2
    if statically_known(more > check.MAX_ARGUMENT):
        raise PoolError(
            f"padding='same' with kernel_size {axis.kernel} and dilation {axis.dilation} would "
            f"pad by {more}, and the limit is {check.MAX_ARGUMENT}"
        )
    before, after = (more, less) if extra_before else (less, more)
    return Axis(
        axis.dim,
        axis.input_size,
        output_size,
        axis.kernel,
        axis.stride,
        axis.dilation,
        before,
        after,
    )


def _pad(axis: Axis, padding: tuple[int, int], ceil_mode: bool) -> Axis:
    rest = (axis.kernel, axis.stride, axis.dilation, *padding)
    if statically_known(axis.input_size == 0):
        return Axis(axis.dim, 0, 0, *rest)
    if not ceil_mode and exceeds(axis.span(), axis.input_size + padding[0] + padding[1]):
        raise PoolError(
            f"the window is larger than the input in dimension {axis.dim}: kernel_size "
            f"{axis.kernel} with dilation {axis.dilation} spans {axis.span()}, and the input has "
            f"size {axis.input_size} with padding {padding}"
        )
    output_size = output_size_of(Axis(axis.dim, axis.input_size, 0, *rest), ceil_mode)
    return Axis(axis.dim, axis.input_size, output_size, *rest)


def check_size(name: str, value: object, shape: Sequence[int]) -> None:
    elements = 1
    for size in shape:
        elements *= size if is_constant(size) and size > 0 else 1
    if elements > MAX_ELEMENTS:
        raise PoolError(f"{name}={value!r} gives shape {tuple(shape)}, whose size overflows")


def sliding(
    shape: Sequence[int],
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: Any,
    dims: Any,
) -> Windows:
    pooled = _pooled_dims(shape, kernel_size, dims)
    kernels = check.positives("kernel_size", kernel_size, len(pooled))
    strides = check.strides(stride, kernels)
    dilations = check.positives("dilation", dilation, len(pooled))
    ceil_mode = check.flag("ceil_mode", ceil_mode)
    named = isinstance(padding, str)
    # These paddings give a window for every stride of inputs, and so none for no input.
    may_be_empty = named and check.choice("padding", padding, check.NAMED_PADDINGS) != "valid"
    sizes = [shape[dim] if may_be_empty else _size_to_pool(shape, dim) for dim in pooled]
    axes = [
        Axis(dim, sizes[i], 0, kernels[i], strides[i], dilations[i]) for i, dim in enumerate(pooled)
    ]
    if named and padding in ("same", "same_lower"):
        axes, ceil_mode = [_pad_to_same(axis, padding == "same_lower") for axis in axes], False
    elif named and padding == "causal":
        before = [check.bounded("padding='causal'", axis.span() - 1, 0) for axis in axes]
        axes = [_pad(axis, (before[i], 0), ceil_mode) for i, axis in enumerate(axes)]
    else:
        entries = check.per_dimension("padding", 0 if named else padding, len(pooled))
        axes = [
            _pad(axis, check.padding_pair(entries[i]), ceil_mode) for i, axis in enumerate(axes)
        ]
    windows = Windows(tuple(axes), (), ceil_mode)
    check_size("padding", padding, output_shape_of(shape, windows))
    return windows


def sliding_or_whole(shape: Sequence[int], kernel_size: Any, *rest: Any) -> Windows:
    """`sliding`, where a `kernel_size` of None is the whole of each dimension in `dims`."""
    if kernel_size is None:
        if rest[-1] is None:
            raise PoolError(NO_KERNEL_SIZE)
        kernel_size = [_size_to_pool(shape, dim) for dim in _pooled_dims(shape, None, rest[-1])]
    return sliding(shape, kernel_size, *rest)


def general(shape: Sequence[int], footprint: Any, kernel_size: Any, *rest: Any) -> Windows:
    """`sliding_or_whole`, where a footprint's shape is the default `kernel_size`."""
    if footprint is None:
        return sliding_or_whole(shape, kernel_size, *rest)
    flags = check.footprint(footprint, kernel_size)
    sizes = [int(size) for size in flags.shape]
    pooled = len(shape) if rest[-1] is None else len(check.entries_of("dims", rest[-1]))
    if len(sizes) > min(pooled, MAX_DIMENSIONS) or (rest[-1] is not None and len(sizes) != pooled):
        raise PoolError(
            f"footprint of shape {tuple(sizes)} does not fit dims={rest[-1]!r} of an input of "
            f"shape {tuple(shape)}"
        )
    windows = sliding(shape, sizes, *rest)
    is_full = is_plain(flags) and bool(flags.all())
    return windows if is_full else Windows(windows.axes, (), windows.ceil_mode, flags)


def _adaptive_axis(dim: int, input_size: int, output_size: int) -> Axis:
    if statically_known(output_size == 0):
        return Axis(dim, input_size, 0, 1, 0)
    if statically_known(input_size * output_size > MAX_ELEMENTS):
        raise PoolError(f"output_size {output_size} overflows with an input of size {input_size}")
    constant = is_constant(input_size) and is_constant(output_size)
    gcd = math.gcd(int(input_size), int(output_size)) if constant else 1
    longest = ceil_div(input_size + output_size - gcd, output_size)
    divides = is_constant(longest) and statically_known(gcd == output_size)
    even = divides and longest <= check.MAX_ARGUMENT
    return Axis(dim, input_size, output_size, longest, longest if even else 0)


def adaptive(shape: Sequence[int], output_size: Any, rank: int) -> Windows:
    if output_size is None:
        raise TypeError("output_size must be an int or a sequence, got None")
    axes = []
    for i, entry in enumerate(check.per_dimension("output_size", output_size, rank)):
        size = _size_to_pool(shape, i - rank)
        wanted = size if entry is None else check.bounded("output_size", entry, 0, MAX_ELEMENTS)
        axes.append(_adaptive_axis(i - rank, size, wanted))
    windows = Windows(tuple(axes))
    check_size("output_size", output_size, output_shape_of(shape, windows))
    return windows


def unpooling(
    shape: Sequence[int], rank: int, kernel_size: Any, stride: Any, padding: Any, output_size: Any
) -> Windows:
    """The pooling that an unpooling undoes. Only its input and output sizes mean anything."""
    kernels = check.positives("kernel_size", kernel_size, rank)
    strides = check.strides(stride, kernels)
    pairs = [check.padding_pair(entry) for entry in check.per_dimension("padding", padding, rank)]
    pooled = [_size_to_pool(shape, dim) for dim in range(-rank, 0)]
    if output_size is None:
        sizes = [(n - 1) * strides[i] + kernels[i] - sum(pairs[i]) for i, n in enumerate(pooled)]
        if any(statically_known(size < 0) for size in sizes):
            raise PoolError(f"padding={padding!r} leaves a negative output size, {sizes}")
    else:
        sizes = check.shape("output_size", output_size)
        if len(sizes) not in (rank, rank + 2, len(shape)):
            raise PoolError(
                f"output_size must have {rank} or {rank + 2} entries, got {output_size!r}"
            )
    windows = Windows(tuple([Axis(d, sizes[d], pooled[d], 1, 0) for d in range(-rank, 0)]))
    name, value = ("stride", stride) if output_size is None else ("output_size", output_size)
    check_size(name, value, input_shape_of(shape, windows))
    return windows

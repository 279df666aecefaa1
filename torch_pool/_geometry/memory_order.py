"""Memory orders: tuples of dimensions from the outermost to the innermost, () for contiguous."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torch_pool._base.symbolic import statically_known


def memory_order(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    """The order in which a tensor lies. Expanded dimensions keep their places."""
    places = [d for d in range(len(shape)) if not statically_known(strides[d] == 0)]
    ranked: list[int] = []
    for d in places:  # an insertion sort, which torch.compile can trace with symbolic strides
        at = len(ranked)
        while at > 0 and _lies_outside(d, ranked[at - 1], shape, strides):
            at -= 1
        ranked.insert(at, d)
    if ranked == places:
        return ()
    return tuple([ranked[places.index(d)] if d in places else d for d in range(len(shape))])


def _lies_outside(a: int, b: int, shape: Sequence[int], strides: Sequence[int]) -> bool:
    if statically_known(shape[b] == 1) and not statically_known(shape[a] == 1):
        return bool(strides[a] >= strides[b])
    return bool(strides[a] > strides[b])


def channels_last(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)


def looks_channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether torch takes a batch with these strides for channels-last, dense or not."""
    if statically_known(strides[1] == 0):
        return False
    inner = 0
    for d in reversed(channels_last(len(shape))):
        if (
            statically_known(shape[d] == 0)
            or strides[d] < inner
            or (d == 0 and inner == strides[1])
        ):
            return False
        inner = strides[d] * shape[d]
    return True


def empty_stack(like: Tensor, order: tuple[int, ...], count: int, dtype: torch.dtype) -> Tensor:
    """That many tensors of this shape and order, along a last dimension that lies outermost."""
    layout = (like.dim(), *(order or range(like.dim())))
    return torch.empty_permuted((*like.shape, count), layout, dtype=dtype, device=like.device)


def in_order(tensor: Tensor, order: tuple[int, ...]) -> Tensor:
    if not order:
        return tensor.contiguous()
    return tensor.permute(order).contiguous().permute([order.index(d) for d in range(len(order))])

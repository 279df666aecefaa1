"""DTensor: each rank pools its own shard, after gathering any pooled dimension that is sharded."""

import sys
from collections.abc import Callable
from typing import Any

from torch import Tensor

from torch_pool._geometry.windows import Windows

_MODULE = "torch.distributed.tensor"


def is_distributed(tensor: object) -> bool:
    # The module is slow to import, and until someone does there is no DTensor.
    if type(tensor) is Tensor or _MODULE not in sys.modules:
        return False
    from torch.distributed.tensor import DTensor

    return isinstance(tensor, DTensor)


def on_shards(
    function: Callable[..., Any], tensors: list[Any], windows: Windows, linear: bool = False
) -> Any:
    """`function(*tensors)`, sharded like the first tensor where that can be.

    The others may be None, broadcast to the first, or plain tensors that every rank holds whole.
    If the function is `linear` in the first, partial sums stay partial.
    """
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

    first = tensors[0]
    mesh, rank = first.device_mesh, first.dim()
    pooled = [axis.dim for axis in windows.axes]

    def stays(placement: Any) -> bool:
        if type(placement) is Partial:
            return linear and placement.reduce_op in ("sum", "avg")
        return type(placement) is Shard and placement.dim % rank - rank not in pooled

    placements = [p if stays(p) else Replicate() for p in first.placements]

    def shard(tensor: Any) -> Any:
        if not isinstance(tensor, Tensor):
            return tensor
        if tensor is first:  # every part of a sum gets the whole gradient
            of_gradient = [Replicate() if p.is_partial() else p for p in placements]
            return tensors[0].redistribute(mesh, placements).to_local(grad_placements=of_gradient)
        if not isinstance(tensor, DTensor):
            tensor = DTensor.from_local(tensor, mesh, [Replicate()] * mesh.ndim, run_check=False)
        if tensor.dim() < rank:
            tensor = tensor[(None,) * (rank - tensor.dim())]
        own = [
            p if isinstance(p, Shard) and tensor.shape[p.dim] == first.shape[p.dim] else Replicate()
            for p in placements
        ]
        return tensor.redistribute(mesh, own).to_local()

    def joined(local: Tensor) -> Tensor:
        shape = [(local if d - rank in pooled else first).shape[d] for d in range(rank)]
        stacked = range(rank, local.dim())  # a last dimension, which lies outermost
        shape += local.shape[rank:]
        strides, stride = [0] * local.dim(), 1
        for d in reversed([*stacked, *(windows.order or range(rank))]):
            strides[d], stride = stride, stride * shape[d]
        size = type(local.shape)(shape)
        return DTensor.from_local(local, mesh, placements, shape=size, stride=tuple(strides))

    result = function(*[shard(tensor) for tensor in tensors])
    return (
        joined(result) if isinstance(result, Tensor) else tuple([joined(part) for part in result])
    )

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
    function: Callable[..., Any], tensors: list[Any], windows: Windows, *options: Any
) -> Any:
    """`function(*tensors, windows, *options)`, sharded like the first tensor where that can be.

    The others may be None, broadcast to the first, or plain tensors that every rank holds whole.
    """
    from torch.distributed.tensor import DTensor, Replicate, Shard

    first = tensors[0]
    mesh, rank = first.device_mesh, first.dim()
    pooled = [axis.dim for axis in windows.axes]
    placements = [
        p if type(p) is Shard and p.dim % rank - rank not in pooled else Replicate()
        for p in first.placements
    ]

    def shard(tensor: Any) -> Any:
        if not isinstance(tensor, Tensor):
            return tensor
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
        shape = [local.shape[d] if d in pooled else first.shape[d] for d in range(-rank, 0)]
        strides, stride = [0] * rank, 1
        for d in reversed(windows.order or range(rank)):
            strides[d], stride = stride, stride * shape[d]
        size = type(local.shape)(shape)
        return DTensor.from_local(local, mesh, placements, shape=size, stride=tuple(strides))

    result = function(*[shard(tensor) for tensor in tensors], windows, *options)
    return tuple([joined(part) for part in result]) if isinstance(result, tuple) else joined(result)

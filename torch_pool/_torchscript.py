"""Under `torch.jit.trace`, torch's own pooling is recorded, around the faults that it has there."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_pool import _arguments as check
from torch_pool._errors import PoolError


def refuse_torchscript(what: str) -> PoolError:
    return PoolError(
        f"TorchScript and the TorchScript-based ONNX exporter hold only torch's own pooling, which "
        f"has no {what}. Use torch.export, or torch.onnx.export with dynamo=True"
    )


def _traced_divisor(rank: int, stock: Callable[..., Tensor], given: dict[str, Any]) -> Tensor:
    """An average with `divisor_override`, which the TorchScript-based ONNX exporter would drop."""
    kernels = check.positives("kernel_size", given["kernel_size"], rank)
    strides = check.strides(given["stride"], kernels)
    margins: list[int] = []
    taps = 1
    for d, amount in enumerate(check.per_dimension("padding", given["padding"], rank)):
        overhang = min(amount + strides[d] - 1, kernels[d] - 1) if given["ceil_mode"] else amount
        margins, taps = [amount, overhang, *margins], taps * kernels[d]
    means = stock(F.pad(given["input"], margins), kernels, strides)
    return means * (taps / check.divisor(given["divisor_override"]))


def _traced_unpool(rank: int, given: dict[str, Any]) -> Tensor:
    """Calls the operator itself: the checks in torch's function fail on traced sizes."""
    input, indices, sizes = given["input"], given["indices"], given["output_size"]
    kernels = check.positives("kernel_size", given["kernel_size"], rank)
    strides = check.strides(given["stride"], kernels)
    pads = check.per_dimension("padding", given["padding"], rank)
    if sizes is None:
        dims = range(-rank, 0)
        sizes = [(input.shape[d] - 1) * strides[d] + kernels[d] - 2 * pads[d] for d in dims]
    sizes, operators = list(sizes)[-rank:], torch.ops.aten
    if rank == 1:
        return operators.max_unpool2d(input[..., None], indices[..., None], [*sizes, 1]).squeeze(-1)
    if rank == 2:
        return operators.max_unpool2d(input, indices, sizes)
    return operators.max_unpool3d(input, indices, sizes, strides, pads)


def _has_empty_window(rank: int, given: dict[str, Any]) -> bool:
    """torch's maximum answers such a window with an index out of range, and writes through it."""
    dilations = check.per_dimension("dilation", given["dilation"], rank)
    paddings = check.per_dimension("padding", given["padding"], rank)
    sizes = given["input"].shape[-rank:]
    return any(
        d > 1 and p > 0 and n < d for d, p, n in zip(dilations, paddings, sizes, strict=False)
    )


def traced(stock: Callable[..., Any], given: dict[str, Any]) -> Any:
    """`stock(**given)`, for a function of `torch.nn.functional` and all of its arguments."""
    rank = int(stock.__name__[-2])
    if "indices" in given:
        return _traced_unpool(rank, given)
    if given.get("divisor_override") and given["input"].is_floating_point():
        return _traced_divisor(rank, stock, given)
    if "dilation" in given and _has_empty_window(rank, given):
        raise refuse_torchscript("answer for a window with no element")
    return stock(*given.values())

"""What is handed back to torch: TorchScript, and quantized and mkldnn tensors.

They go to torch's function of the same name, where that accepts the arguments.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_pool._base import check
from torch_pool._base.check import PoolError
from torch_pool._base.torch_private import is_tracing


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


def _traced(stock: Callable[..., Any], given: dict[str, Any]) -> Any:
    """`stock(**given)` under `torch.jit.trace`, around the faults that torch has there."""
    rank = int(stock.__name__[-2])
    if "indices" in given:
        return _traced_unpool(rank, given)
    if given.get("divisor_override") and given["input"].is_floating_point():
        return _traced_divisor(rank, stock, given)
    if "dilation" in given and _has_empty_window(rank, given):
        raise refuse_torchscript("answer for a window with no element")
    return stock(*given.values())


def beyond_torch(function: Callable[..., Any], arguments: Mapping[str, Any]) -> str | None:
    """The argument that torch's namesake would refuse, as "name=value". Ours are keyword-only."""
    defaults = inspect.unwrap(function).__kwdefaults__ or {}
    for name, default in defaults.items():
        value = arguments.get(name, default)
        plain = set(value) == {default} if isinstance(value, (tuple, list)) else value is default
        if not (plain or (isinstance(value, (int, str)) and value == default)):
            return "mask" if name == "mask" else f"{name}={value!r}"
    family, rank = function.__name__[:-2], int(function.__name__[-2])
    if family not in ("max_pool", "avg_pool"):  # only those let one entry stand for all
        for name in ("kernel_size", "output_size"):
            value = arguments.get(name)
            if isinstance(value, (tuple, list)) and len(value) < rank:
                return f"{name}={value!r}"
    padding = arguments.get("padding", 0)
    paddings = list(padding) if check.is_sequence(padding) else [padding]
    if isinstance(padding, str) or any(check.is_sequence(entry) for entry in paddings):
        return f"padding={padding!r}"
    if family in ("max_pool", "avg_pool"):
        kernel = arguments["kernel_size"]
        kernels = list(kernel) if check.is_sequence(kernel) else [kernel]
        for d in range(max(len(kernels), len(paddings)) if kernels and paddings else 0):
            amount = paddings[d % len(paddings)]
            if amount != 0 and amount > kernels[d % len(kernels)] // 2:
                return f"padding={padding!r}"
    return None


def _requantized(result: Any, like: Tensor) -> Any:
    if isinstance(result, tuple):
        return _requantized(result[0], like), *result[1:]
    if not result.is_floating_point():
        return result
    if like.qscheme() != torch.per_tensor_affine:
        raise PoolError(f"input must be quantized per tensor, got {like.qscheme()}")
    return torch.quantize_per_tensor(result, like.q_scale(), like.q_zero_point(), like.dtype)


def fall_back(function: Callable[..., Any], stock: Any, args: Any, kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, by its namesake `stock` if there is one and it can."""
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    input = bound.args[0]
    obstacle = beyond_torch(function, bound.arguments) if stock else function.__name__
    if obstacle is None:
        ours = function.__kwdefaults__ or {}
        given = {name: value for name, value in bound.arguments.items() if name not in ours}
        if given.get("stride", ()) is None and not inspect.isfunction(stock):
            given["stride"] = []
        return _traced(stock, given) if is_tracing() else stock(*given.values())
    if is_tracing():
        raise refuse_torchscript(obstacle)
    if input.is_quantized:
        return _requantized(function(input.dequantize(), *bound.args[1:], **bound.kwargs), input)
    if input.is_mkldnn:
        return function(input.to_dense(), *bound.args[1:], **bound.kwargs)
    return check.tensor("input", input)

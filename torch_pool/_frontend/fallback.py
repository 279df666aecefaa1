"""What is handed back to torch: TorchScript, and quantized and mkldnn tensors.

They go to torch's function of the same name, where that accepts the arguments.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.jit import is_tracing

from torch_pool._base import check
from torch_pool._base.check import PoolError
from torch_pool._frontend.tracing import traced


def refuse_torchscript(what: str) -> PoolError:
    return PoolError(
        f"TorchScript and the TorchScript-based ONNX exporter hold only torch's own pooling, which "
        f"has no {what}. Use torch.export, or torch.onnx.export with dynamo=True"
    )


def further_options(function: Callable[..., Any]) -> dict[str, Any]:
    """The options that a drop-in name adds to torch's, with their defaults."""
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}


def beyond_torch(function: Callable[..., Any], arguments: Mapping[str, Any]) -> str | None:
    """The argument that torch's namesake would refuse, as "name=value"."""
    for name, default in further_options(function).items():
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
        ours = further_options(function)
        given = {name: value for name, value in bound.arguments.items() if name not in ours}
        if given.get("stride", ()) is None and not inspect.isfunction(stock):
            given["stride"] = []
        return traced(stock, given) if is_tracing() else stock(*given.values())
    if is_tracing():
        raise refuse_torchscript(obstacle)
    if input.is_quantized:
        return _requantized(function(input.dequantize(), *bound.args[1:], **bound.kwargs), input)
    if input.is_mkldnn:
        return function(input.to_dense(), *bound.args[1:], **bound.kwargs)
    return check.tensor("input", input)

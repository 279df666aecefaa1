"""Drop-in calls under `torch.jit.trace` and the TorchScript-based ONNX exporter."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torch_pool._base import check
from torch_pool._decompose.precision import MAX_ONNX_MEAN, MAX_SUMMED
from torch_pool._decompose.stock import with_special_values
from torch_pool._frontend.scriptable import FUNCTIONS

_LISTS = ("kernel_size", "stride", "padding", "dilation", "output_size")


def _unpool(rank: int, given: dict[str, Any]) -> Tensor:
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


def _maximum(rank: int, input: Tensor, return_indices: bool, **window: Any) -> Any:
    alone, with_indices = FUNCTIONS[f"max_pool{rank}d"]
    if not torch.onnx.is_in_onnx_export() or not input.is_floating_point():
        return (with_indices if return_indices else alone)(input, **window)
    values = with_special_values(lambda each: alone(each, **window), input)
    return (values, with_indices(input, **window)[1]) if return_indices else values


def _average(stock: Callable[..., Tensor], input: Tensor, **window: Any) -> Tensor:
    kernels = window["kernel_size"]
    if torch.onnx.is_in_onnx_export():  # which fixes the kernel anyway
        window["kernel_size"] = [int(kernel) for kernel in kernels]
    elif any(isinstance(kernel, Tensor) for kernel in kernels):  # it must follow the input's size
        is_long = math.prod(kernels) ** (int(stock.__name__[-2]) // len(kernels)) > MAX_SUMMED
        source = input.double() if is_long and input.is_floating_point() else input
        window["stride"] = window["stride"] or []
        return stock(source, **window).to(input.dtype)
    return FUNCTIONS[stock.__name__](input, **window)


def _adaptive_average(rank: int, input: Tensor, output_size: list[Any]) -> Tensor:
    dims, sizes = range(-rank, 0), check.per_dimension("output_size", output_size, rank)
    sizes = [input.shape[d] if sizes[d] is None else sizes[d] for d in dims]
    if torch.onnx.is_in_onnx_export():  # ONNX Runtime averages no windows of float64
        kernels = [int(input.shape[d] // sizes[d]) for d in dims]
        if math.prod(sizes) == 1 and math.prod(kernels) > MAX_ONNX_MEAN:
            return input.double().mean(list(dims), keepdim=True).to(input.dtype)
        is_even = all(input.shape[d] % sizes[d] == 0 for d in dims)
        if math.prod(sizes) > 1 and math.prod(kernels) > MAX_SUMMED and is_even:
            return FUNCTIONS[f"avg_pool{rank}d"](input, kernels)
    return FUNCTIONS[f"adaptive_avg_pool{rank}d"](input, sizes)


def traced(stock: Callable[..., Any], given: dict[str, Any]) -> Any:
    """`stock(**given)`, around the faults that torch has there."""
    family, rank = stock.__name__[:-2], int(stock.__name__[-2])
    if family == "max_unpool":
        return _unpool(rank, given)
    if stock.__name__ not in FUNCTIONS:
        return stock(*given.values())
    for name in _LISTS:
        if given.get(name) is not None:
            given[name] = check.entries_of(name, given[name])
    if family == "max_pool":
        return _maximum(rank, **given)
    return _average(stock, **given) if family == "avg_pool" else _adaptive_average(rank, **given)

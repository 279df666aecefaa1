"""Drop-in calls under `torch.jit.trace` and the TorchScript-based ONNX exporter."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_pool._base import check
from torch_pool._base.special_values import grades_of, with_grades
from torch_pool._base.torch_private import script_as
from torch_pool._decompose.precision import MAX_SUMMED, ONNX_MEAN_LANES, mean_in_two_steps
from torch_pool._frontend.scriptable import BARE_MAXIMA, FUNCTIONS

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


def _maximum(stock: Callable[..., Any], input: Tensor, return_indices: bool, **window: Any) -> Any:
    """The graph may go on to ONNX, now or later. See Note [Special values]."""
    name, rank = stock.__name__, int(stock.__name__[-2])
    entries = [entry for value in window.values() if isinstance(value, list) for entry in value]
    if all(type(entry) is int for entry in entries):  # only a script can hold a branch
        return torch.jit.script_if_tracing(FUNCTIONS[name][return_indices])(input, **window)
    # A script would fix the sizes that were traced.
    alone, with_indices = (
        (stock, functools.partial(stock, return_indices=True))
        if "adaptive" in name
        else BARE_MAXIMA[rank]
    )
    values, *indices = with_indices(input, **window) if return_indices else [alone(input, **window)]
    if input.is_floating_point():
        values = with_grades(values, alone(grades_of(input), **window))
    return (values, *indices) if return_indices else values


def _max_of_finite(rank: int) -> Callable[..., Any]:
    def function(input: Tensor, *window: Any, ceil_mode: bool, return_indices: bool) -> Any:
        lists = [check.entries_of("kernel_size", value) for value in window]
        return BARE_MAXIMA[rank][return_indices](input, *lists, ceil_mode)

    script_as(function, BARE_MAXIMA[rank])
    return function


# What a converted module calls under TorchScript, where that is not our function of that name.
FOR_FINITE = {
    **{f"max_pool{rank}d": _max_of_finite(rank) for rank in (1, 2, 3)},
    **{name: getattr(F, name) for name in FUNCTIONS if name.startswith("adaptive_max")},
}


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
        if math.prod(sizes) == 1 and math.prod(kernels) > MAX_SUMMED:
            # `GlobalAveragePool` adds term by term, and is the slower.
            is_short = kernels[-1] <= ONNX_MEAN_LANES * MAX_SUMMED
            return mean_in_two_steps(rank, int(is_short), input)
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
    if family.endswith("max_pool"):
        if len(given.get("output_size", ())) == 1:
            given["output_size"] *= rank
        return _maximum(stock, **given)
    return _average(stock, **given) if family == "avg_pool" else _adaptive_average(rank, **given)

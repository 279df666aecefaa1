"""Registers Python functions as the kernels of torch's own pooling operators.

Note [Standing in]
A kernel at a device's autograd key sees every call, whoever makes it, before torch records anything
for backward. Inference mode skips that key, so there is a second kernel at BackendSelect. There is
none at the device's own key: `max_pool2d` is composite, and export would stop decomposing it.
"""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor

from torch_pool import functional
from torch_pool._backends.native.dispatch import shortcut_between
from torch_pool._base import cache
from torch_pool._base.dtypes import HALVES
from torch_pool._base.torch_private import dispatch_keys, hide_from_dynamo, is_unwatched
from torch_pool._frontend import stock

# Takes an operator's name, its input and its other arguments. None leaves the call to torch.
Handler = Callable[[str, Tensor, tuple[Any, ...]], Any]

AUTOGRAD_KEYS = {"cpu": "AutogradCPU", "cuda": "AutogradCUDA"}
_FAMILIES = ["max_pool{}d", "max_pool{}d_with_indices", "avg_pool{}d"]
_FAMILIES += ["adaptive_max_pool{}d", "adaptive_avg_pool{}d"]
RANKS = {family.format(rank): rank for family in _FAMILIES for rank in (1, 2, 3)}
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_DEFAULTS = (None, None, 0, 1, False)  # kernel_size, stride, padding, dilation, ceil_mode


def _torch_accepts(name: str, input: Tensor, arguments: tuple[Any, ...]) -> bool:
    averages = "avg" in name
    if name.startswith("adaptive"):
        return bool(stock.adaptive_sizes(input, RANKS[name], arguments[0], averages))
    if averages:  # which have no dilation, and two further arguments
        if arguments[5:] == (0,):
            return False
        arguments = (*arguments[:3], 1, arguments[3]) if len(arguments) > 3 else arguments
    window = (*arguments, *_DEFAULTS[len(arguments) :])  # the dispatcher drops defaults at the end
    return bool(stock.sliding_axes(input, RANKS[name], window, averages))


def _is_ordinary(input: Tensor) -> bool:
    """Whether it is dense, with no lazy negation, wrapper or other feature that has a key."""
    like = torch.empty(0, device=input.device)
    with torch.inference_mode(not like.is_inference()):
        other = torch.empty(0, device=input.device)
    return dispatch_keys(input) in (dispatch_keys(like), dispatch_keys(other))


def run_here(name: str, input: Tensor, arguments: tuple[Any, ...]) -> Any:
    """The `Handler` that runs our function, wherever torch would accept the call."""
    # See Note [Shortcuts] in _backends/native/dispatch.py. These also skip the checks below.
    dtype, tracked = input.dtype, input.requires_grad and torch.is_grad_enabled()
    autocast = dtype in HALVES and torch.is_autocast_enabled("cpu")
    key = cache.key_of((name, dtype, tracked, autocast, dispatch_keys(input)), input, arguments)
    if shortcut := cache.entries.get(key):
        return shortcut(input)
    if not _is_ordinary(input) or not _torch_accepts(name, input, arguments):
        return None
    ours = getattr(functional, name.removesuffix("_with_indices"))
    with_indices = name.endswith("indices") or name.startswith("adaptive_max")
    options = {"return_indices": True} if with_indices else {}
    result = ours(input, *arguments, **options)
    shortcut = shortcut_between(input, result)
    cache.store(key, arguments, shortcut or (lambda input: ours(input, *arguments, **options)))
    return result


def _autograd_kernel(name: str, key: str, handler: Handler) -> Callable[..., Any]:
    torchs = torch.library.get_kernel(f"aten::{name}", key).call_boxed

    def kernel(keyset: Any, input: Tensor, *arguments: Any) -> Any:
        if type(input) in _PLAIN_TYPES and input.layout is torch.strided and is_unwatched():
            result = handler(name, input, arguments)
            if result is not None:
                return result
        return torchs(keyset, input, *arguments)

    return hide_from_dynamo(kernel)


def _inference_kernel(name: str, devices: Collection[str], handler: Handler) -> Callable[..., Any]:
    operator, own_key = getattr(torch.ops.aten, name).default, torch.DispatchKey.BackendSelect
    on_cpu, on_cuda = "cpu" in devices, "cuda" in devices

    def kernel(keyset: Any, input: Tensor, *arguments: Any) -> Any:
        if (
            type(input) in _PLAIN_TYPES
            and (on_cpu if input.is_cpu else on_cuda and input.is_cuda)
            # Any other call has been through the autograd kernel, which left it to torch.
            and (torch.is_inference_mode_enabled() or input.is_inference())
            and input.layout is torch.strided
            and not input.is_nested
            and is_unwatched()
        ):
            result = handler(name, input, arguments)
            if result is not None:
                return result
        return operator.redispatch(keyset.remove(own_key), input, *arguments)

    return hide_from_dynamo(kernel)


def register(devices: Collection[str], handler: Handler) -> torch.library.Library:
    """Sends the pooling of plain tensors on these devices to `handler`, while the result lives."""
    library = torch.library.Library("aten", "IMPL")
    for name in RANKS:
        for key in (AUTOGRAD_KEYS[device] for device in devices):
            library.impl(name, _autograd_kernel(name, key, handler), key, with_keyset=True)
        kernel = _inference_kernel(name, devices, handler)
        library.impl(name, kernel, "BackendSelect", with_keyset=True)
    return library

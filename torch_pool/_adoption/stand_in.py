"""Registers Python functions as the kernels of torch's own pooling operators.

Note [Standing in]
A kernel at a device's autograd key sees every call, whoever makes it, before torch records anything
for backward. Inference mode skips that key, so there is a second kernel at BackendSelect. There is
none at the device's own key: `max_pool2d` is composite, and export would stop decomposing it.
"""

from collections import deque
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor

from torch_pool import functional
from torch_pool._backends import has_kernels
from torch_pool._backends.native.dispatch import shortcut_between
from torch_pool._base.dtypes import HALVES
from torch_pool._base.torch_private import hide_from_dynamo, is_unwatched
from torch_pool._frontend import accepted

# Is told of each call that ran here: the operator's name, its input, other arguments and result.
Observer = Callable[[str, Tensor, tuple[Any, ...], Any], None]
_Kernel = Callable[..., Any]

_MAX_SHAPES, _MAX_WINDOWS = 256, 8  # with shortcuts: for each operator; for each shape
AUTOGRAD_KEYS = {"cpu": "AutogradCPU", "cuda": "AutogradCUDA"}
_FAMILIES = ["max_pool{}d", "max_pool{}d_with_indices", "avg_pool{}d"]
_FAMILIES += ["adaptive_max_pool{}d", "adaptive_avg_pool{}d"]
RANKS = {family.format(rank): rank for family in _FAMILIES for rank in (1, 2, 3)}
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_STRIDED = torch.strided
_MAY_HAVE_NAMES = hasattr(Tensor, "has_names")  # in older versions of torch
_DEFAULTS = (None, None, 0, 1, False)  # kernel_size, stride, padding, dilation, ceil_mode
# Unregistering frees a kernel, even under a thread that has entered it and waits for the GIL.
_recent_kernels: deque[Any] = deque(maxlen=1024)


def _torch_accepts(name: str, input: Tensor, arguments: tuple[Any, ...]) -> bool:
    averages = "avg" in name
    if name.startswith("adaptive"):
        return bool(accepted.adaptive_sizes(input, RANKS[name], arguments[0], averages))
    if averages:  # which have no dilation, and two further arguments
        if arguments[5:] == (0,):
            return False
        arguments = (*arguments[:3], 1, arguments[3]) if len(arguments) > 3 else arguments
    window = (*arguments, *_DEFAULTS[len(arguments) :])  # the dispatcher drops defaults at the end
    return bool(accepted.sliding_axes(input, RANKS[name], window, averages))


def _function_for(name: str, arguments: tuple[Any, ...]) -> Callable[[Tensor], Any]:
    ours = getattr(functional, name.removesuffix("_with_indices"))
    with_indices = name.endswith("indices") or name.startswith("adaptive_max")
    options = {"return_indices": True} if with_indices else {}
    return lambda input: ours(input, *arguments, **options)


def _kernel(name: str, torchs: _Kernel, observer: Observer | None) -> _Kernel:
    """Runs our function where torch would accept the call, and `torchs` otherwise."""
    # See Note [Shortcuts] in _backends/native/dispatch.py. The dispatcher has made the arguments
    # plain, so comparing them is safe, and quicker than the shared cache.
    shortcuts: dict[Any, list[tuple[tuple[Any, ...], Callable[[Tensor], Any]]]] = {}

    def kernel(keyset: Any, input: Tensor, *arguments: Any) -> Any:
        plain = type(input) in _PLAIN_TYPES and input.layout is _STRIDED and is_unwatched()
        if not plain or (_MAY_HAVE_NAMES and input.has_names()):  # type: ignore[attr-defined]
            return torchs(keyset, input, *arguments)
        dtype, tracked = input.dtype, input.requires_grad and torch.is_grad_enabled()
        autocast = dtype in HALVES and torch.is_autocast_enabled("cpu")
        key = (input.shape, input.stride(), dtype, tracked, autocast, input.get_device())
        for known, shortcut in shortcuts.get(key, ()):
            if known == arguments:
                return shortcut(input)
        # Without kernels, our functions would call torch's, and those ours.
        if not has_kernels(input) or not _torch_accepts(name, input, arguments):
            return torchs(keyset, input, *arguments)
        function = _function_for(name, arguments)
        result = function(input)
        if observer is not None:
            observer(name, input, arguments, result)
        else:
            if len(shortcuts) >= _MAX_SHAPES:
                shortcuts.clear()
            direct = shortcut_between(input, result)
            shortcuts[key] = [
                (arguments, direct or function),
                *shortcuts.get(key, [])[:_MAX_WINDOWS],
            ]
        return result

    return hide_from_dynamo(kernel)


def _inference_kernel(name: str, devices: Collection[str], observer: Observer | None) -> _Kernel:
    operator, own_key = getattr(torch.ops.aten, name).default, torch.DispatchKey.BackendSelect

    def torchs(keyset: Any, *arguments: Any) -> Any:
        return operator.redispatch(keyset.remove(own_key), *arguments)

    on_cpu, on_cuda = (
        _kernel(name, torchs, observer) if d in devices else torchs for d in ("cpu", "cuda")
    )

    def kernel(keyset: Any, input: Tensor, *arguments: Any) -> Any:
        # Any other call has been through the autograd kernel, which left it to torch.
        if (torch.is_inference_mode_enabled() or input.is_inference()) and not input.is_nested:
            chosen = on_cpu if input.is_cpu else on_cuda if input.is_cuda else torchs
            return chosen(keyset, input, *arguments)
        return torchs(keyset, input, *arguments)

    return hide_from_dynamo(kernel)


def register(devices: Collection[str], observer: Observer | None) -> torch.library.Library:
    """Stands in on these devices, until the result is unregistered."""
    library = torch.library.Library("aten", "IMPL")

    def add(name: str, key: str, kernel: _Kernel) -> None:
        library.impl(name, kernel, key, with_keyset=True)
        _recent_kernels.append(torch.library.get_kernel(f"aten::{name}", key))

    for name in RANKS:
        for key in (AUTOGRAD_KEYS[device] for device in devices):
            torchs = torch.library.get_kernel(f"aten::{name}", key).call_boxed
            add(name, key, _kernel(name, torchs, observer))
        add(name, "BackendSelect", _inference_kernel(name, devices, observer))
    return library

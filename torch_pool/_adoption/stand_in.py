"""Puts our kernels in the place of torch's own, below autograd.

Note [Standing in]
BackendSelect is the dispatcher's last stop before a device's kernel. Autograd, transforms, modes
and subclasses have had their say by then, so they cannot tell whose kernel runs. Unlike an override
at the device's key, it leaves torch's kernel in place, and that can be called without the GIL.

`max_pool2d` and its kin become the form with indices at the autograd key, so they get a kernel
there too, for calls that need no gradient. Nothing is ever unregistered, which would race with
threads that are pooling; each kernel looks at `setting` instead.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import DispatchKey, Tensor
from torch.overrides import has_torch_function, has_torch_function_unary

from torch_pool._adoption.substitutes import (
    COMPOSITES,
    KERNELS,
    Operator,
    Substitute,
    substitute_for,
)
from torch_pool._base.torch_private import (
    hide_from_dynamo,
    is_in_forward_mode,
    is_tracked,
    without_torch_function,
)
from torch_pool._runtime.devices import has_kernels

# Is told of each call: its operator, input and options, and why it stays with torch, if it does.
Observer = Callable[[Operator, Tensor, tuple[Any, ...], str | None], None]
AUTOGRAD_KEYS = {"cpu": "AutogradCPU", "cuda": "AutogradCUDA"}
NO_KERNELS = "torch_pool has no working kernels for its device"
_DEVICES = {DispatchKey.CPU: "cpu", DispatchKey.CUDA: "cuda"}
_MAX_FORMS, _MAX_WINDOWS = 1024, 8  # that are remembered: in all; for each form
_MAY_HAVE_NAMES = hasattr(Tensor, "has_names")  # in older versions of torch


class Setting(NamedTuple):
    devices: frozenset[str] = frozenset()
    observer: Observer | None = None


setting = Setting()
# By operator and form of input. The dispatcher has made the options plain, so comparing them is
# safe, and quicker than making a key of them.
known: dict[Any, list[tuple[tuple[Any, ...], Substitute | None]]] = {}
_library = torch.library.Library("aten", "IMPL")


def _finder(operator: Operator) -> Callable[[Tensor, tuple[Any, ...]], Substitute | None]:
    name = operator.name

    def find(input: Tensor, options: tuple[Any, ...]) -> Substitute | None:
        if _MAY_HAVE_NAMES and input.has_names():  # type: ignore[attr-defined]
            return None
        form = (name, input.shape, input.stride(), input.dtype, input.get_device())
        observer = setting.observer
        for earlier, substitute in () if observer else known.get(form, ()):
            if earlier == options:
                return substitute
        has_them = has_kernels(input)
        found = substitute_for(operator, input, options) if has_them else NO_KERNELS
        substitute, reason = (None, found) if isinstance(found, str) else (found, None)
        if observer:
            observer(operator, input, options, reason)
        elif has_them:  # a GPU has none until it has passed its check
            if len(known) >= _MAX_FORMS:
                known.clear()
            known[form] = [(options, substitute), *known.get(form, [])[:_MAX_WINDOWS]]
        return substitute

    return find


def _backward_finder(operator: Operator) -> Callable[[Tensor, tuple[Any, ...]], Substitute | None]:
    find = _finder(operator)

    def find_backward(gradient: Tensor, rest: tuple[Any, ...]) -> Substitute | None:
        options, indices = (rest[1:-1], rest[-1:]) if operator.has_indices else (rest[1:], ())
        if operator.is_adaptive:
            options = (list(gradient.shape[-operator.rank :]),)
        substitute = find(rest[0], options)
        return substitute and (lambda gradient: substitute(gradient, *indices))

    return find_backward


def _torchs_values(operator: Operator) -> Callable[..., Tensor]:
    """What torch makes of a maximum that needs no autograd, without a second stop here."""
    with_indices = getattr(torch.ops.aten, f"{operator.name}_with_indices").default.redispatch
    return lambda keys, *arguments: with_indices(keys, *arguments)[0]


def _add_kernel(operator: Operator, key: str) -> None:
    is_early, is_backward = key != "BackendSelect", operator.is_backward
    find = (_backward_finder if is_backward else _finder)(operator)
    torchs = (
        torch.library.get_kernel(f"aten::{operator.name}", key).call_boxed
        if is_early
        else getattr(torch.ops.aten, operator.name).default.redispatch
    )
    at_device = _torchs_values(operator) if operator in COMPOSITES and operator.rank > 1 else None
    # For each set of dispatch keys: the device whose kernel comes next, and the keys that are left.
    routes: dict[int, tuple[str | None, Any]] = {}

    def route_of(keys: Any) -> tuple[str | None, Any]:
        below = keys.remove(getattr(DispatchKey, key)).remove(DispatchKey.BackendSelect)
        route = _DEVICES.get(below.highestPriorityTypeId()), below
        return routes.setdefault(keys.raw_repr(), route)

    def kernel(keys: Any, first: Tensor, *rest: Any) -> Any:
        device, below = routes.get(keys.raw_repr()) or route_of(keys)
        if device is not None:
            if has_torch_function_unary(first) or (is_backward and has_torch_function(rest)):
                with without_torch_function():
                    return kernel(keys, first, *rest)
            if not (is_early and (is_tracked(first) or is_in_forward_mode())):
                if device in setting.devices and (substitute := find(first, rest)):
                    try:
                        return substitute(first)
                    except RuntimeError:  # such as no memory, for which torch has its own error
                        pass
                if at_device:
                    return at_device(below, first, *rest)
        return torchs(keys if is_early else below, first, *rest)

    _library.impl(operator.name, hide_from_dynamo(kernel), key, with_keyset=True)


@functools.cache
def register(key: str) -> None:
    for operator in COMPOSITES + (KERNELS if key == "BackendSelect" else []):
        _add_kernel(operator, key)

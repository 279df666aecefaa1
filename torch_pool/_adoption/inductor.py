"""Under torch.compile, sends torch's pooling to our functions where they beat Inductor."""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx

from torch_pool import functional
from torch_pool._adoption import stand_in
from torch_pool._base.torch_private import before_inductor, cached_by_inductor
from torch_pool._frontend import accepted, compiled
from torch_pool._runtime.devices import has_kernels

_FAMILIES = ("max_pool{}d", "max_pool{}d_with_indices", "avg_pool{}d")


@functools.cache
def _names() -> dict[Any, str]:
    """Of every spelling of a pooling with sliding windows. Inductor is right to keep the rest."""
    names = {}
    for name in (family.format(rank) for family in _FAMILIES for rank in (1, 2, 3)):
        packet = getattr(torch.ops.aten, name)
        for target in (getattr(F, name), getattr(torch, name, packet), packet, packet.default):
            names[target] = name
    return names


def _example(value: Any) -> Any:
    return value.meta.get("example_value") if isinstance(value, fx.Node) else value


def retargeted(
    name: str, args: Any, kwargs: dict[str, Any], is_tracked: bool
) -> tuple[Callable[..., Any], dict[str, Any]] | None:
    """Our function and its arguments by name, if it is the faster."""
    ours = getattr(functional, name.removesuffix("_with_indices"))
    try:
        given = inspect.signature(ours).bind(*args, **kwargs).arguments
    except TypeError:
        return None
    if name.endswith("indices"):
        given["return_indices"] = True
    input, rank = _example(given["input"]), int(ours.__name__[-2])
    defaults = {"kernel_size": None, "stride": None, "padding": 0, "dilation": 1}
    window = (*[given.get(*pair) for pair in defaults.items()], given.get("ceil_mode", False))
    axes = accepted.sliding_axes(input, rank, window, "avg" in name)
    with torch.set_grad_enabled(is_tracked):
        return (ours, dict(given)) if axes and not compiled.inductor_wins(input, axes) else None


def _retarget(node: fx.Node, devices: Collection[str]) -> bool:
    name = _names().get(node.target) if node.op == "call_function" else None
    input, result = _example(node.args[0]) if name and node.args else None, _example(node)
    if name is None or not isinstance(input, Tensor) or input.device.type not in devices:
        return False
    values: Tensor = result[0] if isinstance(result, (tuple, list)) else result
    # In 1-D, torch's strides depend on whether there is a gradient, and ours do not.
    if not has_kernels(input) or ("1d" in name and not values.is_contiguous()):
        return False
    call = retargeted(name, node.args, node.kwargs, values.requires_grad)
    if call is not None:
        node.target, node.args, node.kwargs = call[0], (call[1].pop("input"),), call[1]
    return call is not None


@functools.cache
def _source_hash() -> str:
    sources = sorted(Path(functional.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()


def _prepare(graph: fx.GraphModule) -> contextlib.AbstractContextManager[Any]:
    devices, used = stand_in.setting.devices, set()
    for module in graph.modules() if devices else ():
        if isinstance(module, fx.GraphModule):
            changed = [node for node in module.graph.nodes if _retarget(node, devices)]
            used |= {f"{functional.__name__}.{node.target.__name__}" for node in changed}
            if changed:
                module.recompile()
    if not used:
        return contextlib.nullcontext()
    # Inductor caches a graph with a function that it does not know only if told its version.
    return cached_by_inductor(dict.fromkeys(sorted(used), _source_hash()))


@functools.cache
def register() -> None:
    before_inductor(_prepare)

"""The front door of the public functions, which turns away what our operators cannot take.

fx proxies record the call. Quantized and mkldnn tensors, and TorchScript, go to torch's function of
the same name where that accepts the arguments.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.overrides import handle_torch_function, has_torch_function_unary

from torch_pool import _arguments as check
from torch_pool._cache import entries, key_of, store
from torch_pool._elements import HALVES
from torch_pool._errors import PoolError
from torch_pool._internals import is_plain, is_tracing, script_as
from torch_pool._ops import shortcut_between
from torch_pool._torchscript import refuse_torchscript, traced

_Function = TypeVar("_Function", bound=Callable[..., Any])
_DTYPES = frozenset(check.DTYPES)
_STRIDED = torch.strided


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


def _elsewhere(function: Callable[..., Any], stock: Any, args: Any, kwargs: Any) -> Any:
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    input = bound.args[0]
    obstacle = beyond_torch(function, bound.arguments) if stock else function.__name__
    if obstacle is None:
        ours = function.__kwdefaults__ or {}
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


def public(function: _Function) -> _Function:
    name = function.__name__
    first = function.__code__.co_varnames[0]
    stock = getattr(F, name, None)
    takes_complex = name.startswith("adaptive_avg")  # torch does, for an output size of 1

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        input = args[0] if args else kwargs.get(first)
        if not isinstance(input, Tensor):
            if has_torch_function_unary(input):
                return handle_torch_function(checked, (input,), *args, **kwargs)
            check.tensor(first, input)
        elif (
            (dtype := input.dtype) not in _DTYPES or input.layout is not _STRIDED or input.is_nested
        ):
            if input.is_quantized or input.is_mkldnn or (takes_complex and input.is_complex()):
                return _elsewhere(function, stock, args, kwargs)
            check.tensor(first, input)
        elif not is_dynamo_compiling() and is_tracing():
            return _elsewhere(function, stock, args, kwargs)
        elif args and is_plain(input) and input.is_cpu:
            # Most calls come to one operator on the input itself, and a repeated one goes straight
            # there. So the key must hold all that a public function looks at.
            tracked = input.requires_grad and torch.is_grad_enabled()
            autocast = dtype in HALVES and torch.is_autocast_enabled("cpu")
            arguments = (args[1:], kwargs)
            key = key_of((function, dtype, tracked, autocast), input, arguments)
            if shortcut := entries.get(key):
                return shortcut(input)
            result = function(*args, **kwargs)
            if shortcut := shortcut_between(input, result):
                store(key, arguments, shortcut)
            return result
        return function(*args, **kwargs)

    def refuse() -> None:
        raise refuse_torchscript(name)

    # torch.compile counts recompilations per code object, so each function gets its own.
    checked.__code__ = checked.__code__.replace(co_name=name)  # type: ignore[attr-defined]
    if stock is None:
        checked.__prepare_scriptable__ = refuse  # type: ignore[attr-defined]
    else:
        script_as(checked, stock)
    return checked  # type: ignore[return-value]

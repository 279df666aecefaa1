"""The decorator of the public functions, for inputs that are no ordinary tensors."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.overrides import handle_torch_function, has_torch_function_unary

from torch_pool._base import check
from torch_pool._base.dtypes import DTYPES
from torch_pool._base.torch_private import is_tracing, script_as
from torch_pool._frontend import scriptable
from torch_pool._frontend.fallback import fall_back, refuse_torchscript

_Function = TypeVar("_Function", bound=Callable[..., Any])
_DTYPES = frozenset(DTYPES)
_STRIDED = torch.strided


def public(function: _Function) -> _Function:
    name = function.__name__
    first = function.__code__.co_varnames[0]
    stock = getattr(F, name, None)
    takes_complex = name.startswith("adaptive_avg")  # torch does, for an output size of 1

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        input = args[0] if args else kwargs.get(first)
        if not isinstance(input, Tensor):
            if has_torch_function_unary(input):  # an fx proxy, which records the call
                return handle_torch_function(checked, (input,), *args, **kwargs)
            check.tensor(first, input)
        elif input.dtype not in _DTYPES or input.layout is not _STRIDED or input.is_nested:
            if input.is_quantized or input.is_mkldnn or (takes_complex and input.is_complex()):
                return fall_back(function, stock, args, kwargs)
            check.tensor(first, input)
        elif not is_dynamo_compiling() and is_tracing():
            return fall_back(function, stock, args, kwargs)
        return function(*args, **kwargs)

    def refuse() -> None:
        raise refuse_torchscript(name)

    # torch.compile counts recompilations per code object, so each function gets its own.
    checked.__code__ = checked.__code__.replace(co_name=name)  # type: ignore[attr-defined]
    if stock is None:
        checked.__prepare_scriptable__ = refuse  # type: ignore[attr-defined]
    else:
        script_as(checked, scriptable.FUNCTIONS.get(name, stock))
    return checked  # type: ignore[return-value]

"""The decorator of the public functions, which looks a call up before it resolves it.

A public function takes one or two tensors, then options, and perhaps the keyword `mask`. If a call
comes down to one operator, the function returns that as a `Prepared`, and the decorator runs it.
"""

import functools
import inspect
from collections.abc import Callable
from marshal import dumps
from typing import Any, TypeVar

import torch.nn.functional as F
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.jit import is_tracing
from torch.overrides import handle_torch_function, has_torch_function_unary

from torch_pool._base import check
from torch_pool._base.cache import entries, form_of, store, without_arrays
from torch_pool._base.torch_private import is_unwatched, script_as
from torch_pool._frontend import scriptable
from torch_pool._frontend.fallback import fall_back, refuse_torchscript
from torch_pool._pooling.route import Prepared

_Function = TypeVar("_Function", bound=Callable[..., Any])


def public(function: _Function) -> _Function:
    name, parameters = function.__name__, list(inspect.signature(function).parameters)
    count = 2 if parameters[1] in ("input", "indices", "other") else 1  # of its leading tensors
    stock = getattr(F, name, None)
    takes_complex = name.startswith("adaptive_avg")  # torch does, for an output size of 1

    @functools.wraps(function)
    def entry(*args: Any, **kwargs: Any) -> Any:
        mask = kwargs.get("mask")
        key: Any = None
        if args and type(args[0]) is Tensor and is_unwatched():
            try:  # unlike the options themselves, their bytes tell 1 from True and 1.0
                options = (args[count:], kwargs and without_arrays(kwargs))
                key = (function, dumps(options, 2), form_of(args[0]))
                if count == 2 or mask is not None:
                    key += (*map(form_of, args[1:count]), mask is None or form_of(mask))
                call = entries.get(key)
            except (AttributeError, RuntimeError, TypeError, ValueError):  # an unusual argument
                key = call = None
            if call:
                return call(args[0], mask) if count == 1 else call(args[0], args[1], mask)
        return resolve(args, kwargs, mask, key)

    # Apart from `entry`, since Python sets up all of a function's variables at each call.
    def resolve(args: tuple[Any, ...], kwargs: dict[str, Any], mask: Any, key: Any) -> Any:
        input = args[0] if args else kwargs.get(parameters[0])
        if not isinstance(input, Tensor):
            if has_torch_function_unary(input):  # an fx proxy, which records the call
                return handle_torch_function(entry, (input,), *args, **kwargs)
        elif input.is_quantized or input.is_mkldnn or (takes_complex and input.is_complex()):
            return fall_back(entry, stock, args, kwargs)
        check.tensor(parameters[0], input)
        if not is_dynamo_compiling() and is_tracing():
            return fall_back(entry, stock, args, kwargs)

        result = function(*args, **kwargs)
        if not isinstance(result, Prepared):
            return result
        if key is not None:
            store(
                key, (args[count:], without_arrays(kwargs)), result.for_plain_tensors_like(args[0])
            )
        leading = [args[i] if i < len(args) else kwargs[parameters[i]] for i in range(count)]
        return result.run(*leading, mask)

    def refuse() -> None:
        raise refuse_torchscript(name)

    # torch.compile counts recompilations per code object, so each function gets its own.
    for each in (entry, resolve):
        each.__code__ = each.__code__.replace(co_name=name)  # type: ignore[union-attr]
    if stock is None:
        entry.__prepare_scriptable__ = refuse  # type: ignore[attr-defined]
    else:
        script_as(entry, scriptable.FUNCTIONS.get(name, stock))
    return entry  # type: ignore[return-value]


def in_functional(function: _Function) -> _Function:
    """`public`, for a function that is defined outside `torch_pool.functional`."""
    function.__module__ = "torch_pool.functional"  # where pickled graphs look for it
    return public(function)

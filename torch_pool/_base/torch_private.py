"""Every private name of torch's that this package uses."""

import sys
from collections.abc import Callable
from typing import Any, TypeGuard, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

_Function = TypeVar("_Function", bound=Callable[..., Any])

below_autograd: Callable[[], Any] = torch._C._AutoDispatchBelowAutograd
is_tracing: Callable[[], bool] = torch._C._is_tracing
_transforms_active = torch._C._are_functorch_transforms_active
_dispatch_modes = torch._C._len_torch_dispatch_stack
_function_modes = torch._C._len_torch_function_stack
_unwrap_if_dead = torch._C._functorch.unwrap_if_dead


def _export_flag() -> bool:
    return torch.compiler._is_exporting_flag


# In torch 2.10 the public function also says True under torch.compile.
is_exporting: Callable[[], bool] = (
    _export_flag if hasattr(torch.compiler, "_is_exporting_flag") else torch.compiler.is_exporting
)


def is_in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def may_be_transformed() -> bool:
    """Whether tensors may be batched or differentiated without `requires_grad` showing it."""
    return _transforms_active() or is_in_forward_mode()


def _records_before_dispatch() -> bool:
    return torch._C._dispatch_tls_is_dispatch_key_included(torch.DispatchKey.PreDispatch)


def is_unwatched() -> bool:
    """Whether operators just run, with no tracer, transform or dispatch mode watching.

    Every eager call asks this, so it calls as few Python functions as it can.
    """
    return not (
        is_dynamo_compiling()
        or torch.compiler._is_compiling_flag
        or _transforms_active()
        or forward_ad._current_level >= 0
        or _dispatch_modes()
        or is_tracing()
        or (_function_modes() and _records_before_dispatch())
    )


def is_plain(tensor: Tensor) -> bool:
    return type(tensor) is Tensor and is_unwatched()


# A context manager in which neither subclasses nor modes see the calls of torch's functions.
without_torch_function: Callable[[], Any] = torch._C.DisableTorchFunction


def is_fake(value: Any) -> TypeGuard[Tensor]:
    return isinstance(value, torch._subclasses.FakeTensor)


def redispatcher(overload: Any) -> Callable[..., Any]:
    """`overload.redispatch` without its Python wrapper."""
    return overload._handle.redispatch_boxed


def before_inductor(prepare: Callable[[Any], Any]) -> None:
    """From now on, `torch.compile` runs Inductor on each graph inside `with prepare(graph)`.

    Inductor's own hook, `pre_grad_custom_pass`, is one slot for each thread, which the user's pass
    needs. It would also change the cache key of every graph, and takes seconds to import.
    """
    compile_graph = torch._TorchCompileInductorWrapper.__call__

    def call(self: Any, graph: Any, *args: Any, **kwargs: Any) -> Any:
        with prepare(graph):
            return compile_graph(self, graph, *args, **kwargs)

    torch._TorchCompileInductorWrapper.__call__ = call  # type: ignore[method-assign,assignment]


def is_meant_to_be_compiled() -> bool:
    """Whether a compiled function is running, even if the stance has it run eagerly."""
    frame: Any = sys._getframe()
    while frame is not None:
        name, is_dynamos = frame.f_code.co_name, frame.f_code.co_filename.endswith("eval_frame.py")
        if is_dynamos and name in ("compile_wrapper", "_fn"):  # the latter is `disable`'s
            return name == "compile_wrapper"
        frame = frame.f_back
    return False


def hide_from_dynamo(function: Any) -> Any:
    """`torch.compiler.disable`, which would import all of Dynamo and slow each call down."""
    frames: Any = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
    if not hasattr(frames, "_FrameExecStrategy"):
        return torch.compiler.disable(function)
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def constant_under_dynamo(function: _Function) -> _Function:
    """`torch.compiler.assume_constant_result`, which would import all of Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def bare(overload: Any) -> Callable[..., Any]:
    """An operator without its Python wrapper."""
    return overload._op


def apply_to_plain(function: Any, first: Tensor, rest: Any) -> Any:
    """A Function's `apply` without its Python wrapper, for when no transform is active."""
    return super(torch.autograd.Function, function).apply(_unwrap_if_dead(first), rest)


def apply_at_one_level(function: Any, *arguments: Any) -> Any:
    """A Function's `apply` that leaves the outer levels of torch.func to the dispatcher."""
    with torch._functorch.utils.enable_single_level_autograd_function():
        return super(torch.autograd.Function, function).apply(*arguments)


def is_forward_mode_on() -> bool:
    return torch._C._is_fwd_grad_enabled()


def forward_mode(on: bool) -> Any:
    """A context manager."""
    return forward_ad._set_fwd_grad_enabled(on)


def is_tracked(input: Tensor) -> bool:
    return input.requires_grad and torch.is_grad_enabled()


def may_be_differentiated(input: Tensor) -> bool:
    return input.is_floating_point() and (
        is_tracked(input) or is_exporting() or may_be_transformed()
    )


def script_as(function: Any, other: Any) -> None:
    """Makes TorchScript compile calls of `function` as calls of `other`.

    That may be a pair of maxima, without indices and with them, between which a call then chooses.
    """
    dispatched = getattr(getattr(torch, "_jit_internal", None), "boolean_dispatched", {})
    register = getattr(getattr(torch.jit, "_builtins", None), "_register_builtin", None)
    if isinstance(other, tuple):
        choice = {"arg_name": "return_indices", "index": 6, "default": False}
        dispatched[function] = choice | {"if_false": other[0], "if_true": other[1]}
        other = other[0]
    elif not hasattr(other, "__code__"):
        if register is not None:
            register(function, f"aten::{other.__name__}")
    elif other in dispatched:
        dispatched[function] = dispatched[other]
    function.__prepare_scriptable__ = lambda: other


def is_root_of_script() -> bool:
    """In a module's `__prepare_scriptable__`: whether `torch.jit.script` was given that module.

    Any other module's result takes its place in its parent, in the user's own model.
    """
    return sys._getframe(2).f_locals.get("memo") == {}

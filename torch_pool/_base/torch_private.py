"""Every private name of torch's that this package uses, each with the reason for it.

Importing the package and eager pooling need none of them. If one is gone, only what uses it is
lost: some speed, or the transform or tool that it serves.
"""

import contextlib
import functools
import importlib
import operator
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling
from torch.jit import is_tracing

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _private(path: str, if_gone: Any = None) -> Any:
    try:
        return operator.attrgetter(path)(torch)
    except AttributeError:
        return if_gone


def constant_under_dynamo(function: _Function) -> _Function:
    """`torch.compiler.assume_constant_result`, which would take seconds to import Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def hide_from_dynamo(function: Any) -> Any:
    """`torch.compiler.disable`, which would import Dynamo too, and slow each call down."""
    try:
        frames: Any = torch._C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    except AttributeError:
        return torch.compiler.disable(function)
    return function


@constant_under_dynamo
def is_exporting() -> bool:
    """In torch 2.10, Dynamo takes the public function for True under torch.compile too."""
    return torch.compiler.is_exporting()


# No public name tells whether something watches the operators. A yes is always safe: the call then
# goes through the dispatcher, which takes 60 microseconds more.
_transforms_active = _private("_C._are_functorch_transforms_active", lambda: True)
_dispatch_modes = _private("_C._len_torch_dispatch_stack", lambda: 1)
_function_modes = _private("_C._len_torch_function_stack", lambda: 1)
_is_key_included = _private("_C._dispatch_tls_is_dispatch_key_included", lambda _: True)


def is_in_forward_mode() -> bool:
    return getattr(forward_ad, "_current_level", 0) >= 0


def may_be_transformed() -> bool:
    """Whether tensors may be batched or differentiated without `requires_grad` showing it."""
    return _transforms_active() or is_in_forward_mode()


def is_unwatched() -> bool:
    """Whether operators just run, with no tracer, transform or dispatch mode watching."""
    return not (
        is_compiling()
        or may_be_transformed()
        or _dispatch_modes()
        or is_tracing()
        or (_function_modes() and _is_key_included(torch.DispatchKey.PreDispatch))
    )


def is_plain(tensor: Tensor) -> bool:
    return type(tensor) is Tensor and is_unwatched()


def is_tracked(input: Tensor) -> bool:
    return input.requires_grad and torch.is_grad_enabled()


def may_be_differentiated(input: Tensor) -> bool:
    return input.is_floating_point() and (
        is_tracked(input) or is_exporting() or may_be_transformed()
    )


# An operator's autograd kernel needs these; see Note [Function behind the operator] in
# _pooling/registration.py. Without it, compiled code would have no forward mode.


def below_autograd() -> Any:
    """A context manager in which operators skip their autograd kernels."""
    return torch._C._AutoDispatchBelowAutograd()


def is_forward_mode_on() -> bool:
    return torch._C._is_fwd_grad_enabled()


def forward_mode(on: bool) -> Any:
    """A context manager."""
    return forward_ad._set_fwd_grad_enabled(on)


@functools.cache
def _single_level(function: Any) -> Any:
    methods = {name: vars(function)[name] for name in ("forward", "backward", "jvp")}
    return type(function.__name__, (torch.autograd.function._SingleLevelFunction,), methods)


def apply_at_one_level(function: Any, *arguments: Any) -> Any:
    """A Function's `apply` that leaves the outer levels of torch.func to the dispatcher."""
    if not _transforms_active():
        return function.apply(*arguments)
    with torch._functorch.utils.enable_single_level_autograd_function():
        return _single_level(function).apply(*arguments)


def without_torch_function() -> Any:
    """A context manager in which neither subclasses nor modes see the calls of torch's functions.

    Under `enable`, they would otherwise see calls that stock torch does not make.
    """
    return torch._C.DisableTorchFunction()


def before_inductor(prepare: Callable[[Any], Any]) -> None:
    """From now on, `torch.compile` runs Inductor on each graph inside `with prepare(graph)`.

    Inductor's own hook, `pre_grad_custom_pass`, is one slot for each thread, which the user's pass
    needs. It would also change the cache key of every graph, and takes seconds to import.
    """
    wrapper = _private("_TorchCompileInductorWrapper")
    if wrapper is None:  # compiled code then keeps Inductor's pooling
        return
    compile_graph = wrapper.__call__

    def call(self: Any, graph: Any, *args: Any, **kwargs: Any) -> Any:
        with prepare(graph):
            return compile_graph(self, graph, *args, **kwargs)

    wrapper.__call__ = call


def cached_by_inductor(versions: dict[str, str]) -> Any:
    """A context manager in which Inductor caches graphs that call the functions of these names."""
    known = _private("_inductor.config.unsafe_marked_cacheable_functions")
    if known is None:
        return contextlib.nullcontext()
    return torch._inductor.config.patch(unsafe_marked_cacheable_functions=known | versions)


def first_run_checker() -> Any:
    """The dispatch mode in which a compiled graph first runs; None before anything is compiled."""
    wrappers = sys.modules.get("torch._functorch._aot_autograd.runtime_wrappers")
    return getattr(wrappers, "_AnalyzeCustomOpInputOutputMode", None)


def is_meant_to_be_compiled() -> bool:
    """For `profile`: whether a compiled function is running, even if its stance is to be eager."""
    frame: Any = sys._getframe()
    while frame is not None:
        name, is_dynamos = frame.f_code.co_name, frame.f_code.co_filename.endswith("eval_frame.py")
        if is_dynamos and name in ("compile_wrapper", "_fn"):  # the latter is `disable`'s
            return name == "compile_wrapper"
        frame = frame.f_back
    return False


# Checks a tensor of one bool, in a way that `torch.export` records. ONNX drops the check.
assert_in_graph: Callable[[Tensor, str], None] = _private("_assert_async", lambda *_: None)


def let_stored_graphs_open() -> None:
    """Unpickling a graph from `make_fx` needs a module that older torch forgets to import.

    That import is slow, so it waits until torch asks for the module.
    """
    package = _private("_higher_order_ops")
    if package is None or "__getattr__" in vars(package):
        return

    def find(name: str) -> Any:
        if name != "triton_kernel_wrap":
            raise AttributeError(f"module {package.__name__!r} has no attribute {name!r}")
        return importlib.import_module(f"{package.__name__}.{name}")

    package.__getattr__ = find


def script_as(function: Any, other: Any) -> None:
    """Makes TorchScript compile calls of `function` as calls of `other`.

    That may be a pair of maxima, without indices and with them, between which a call then chooses.
    """
    dispatched = _private("_jit_internal.boolean_dispatched", {})
    register = _private("jit._builtins._register_builtin")
    if isinstance(other, tuple):
        index = other[0].__code__.co_varnames.index("return_indices")
        choice = {"arg_name": "return_indices", "index": index, "default": False}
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

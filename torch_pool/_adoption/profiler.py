"""`profile`: finds a call's pooling, then times each with torch's kernels and with ours."""

import functools
import inspect
import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from torch_pool import functional
from torch_pool._adoption import inductor
from torch_pool._adoption.convert import revert
from torch_pool._adoption.recorder import ALL_DEVICES, Recorded, Recorder, is_dense_kind
from torch_pool._adoption.report import Call, Report
from torch_pool._adoption.snapshot import Snapshot, objects_in
from torch_pool._adoption.stand_in import Setting
from torch_pool._adoption.switch import switch_to

_SECONDS_PER_POOLING, _SECONDS_FOR_WHOLE = 0.03, 0.5
_WINDOW = {"output_size": "output", "kernel_size": "kernel", "stride": "stride"}
_WINDOW |= {"padding": "padding", "dilation": "dilation"}
_Pool = Callable[[Tensor], Any]


def _first(result: Any) -> Tensor:
    return result[0] if isinstance(result, tuple) else result


def _seconds(
    run: Callable[[], object], budget: float, prepare: Callable[[], None] = lambda: None
) -> float:
    """The median of three runs or more; of one, if that takes ten times the budget."""
    times: list[float] = []
    while sum(times) < (10 * budget if len(times) < 3 else budget) and len(times) < 100:
        prepare()
        start = _now()
        run()
        times.append(_now() - start)
    return statistics.median(times)


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def _backward_from(result: Any, snapshot: Snapshot) -> None:
    """A backward pass, whose gradients the snapshot can take back."""
    outputs = [t for t in objects_in(result) if isinstance(t, Tensor) and t.grad_fn is not None]
    nodes: list[Any] = [output.grad_fn for output in outputs]
    seen = set(nodes)
    for node in nodes:  # the list grows until it holds the whole graph
        fresh = {earlier for earlier, _ in node.next_functions if earlier is not None} - seen
        seen |= fresh
        nodes += fresh
        if hasattr(node, "variable"):
            snapshot.add(node.variable)
    incoming = [torch.ones_like(output) for output in outputs]
    # An argument may bring a graph of its own, which must outlast this.
    torch.autograd.backward(outputs, incoming, retain_graph=True)


def _ours(pooling: Recorded) -> Any:
    return getattr(functional, pooling.name.removesuffix("_with_indices"))


def _window(pooling: Recorded) -> str:
    parameters = list(inspect.signature(_ours(pooling)).parameters)[1:]
    given = dict(zip(parameters, pooling.args, strict=False)) | pooling.kwargs
    parts = []
    for name, label in _WINDOW.items():
        sizes = list(value) if isinstance(value := given.get(name), (tuple, list)) else [value]
        if set(sizes) - {None, {"padding": 0, "dilation": 1}.get(name)}:
            parts.append(f"{label} {'x'.join(map(str, sizes))}")
    return ", ".join(parts)


def _time(pooling: Recorded, pool: _Pool) -> float:
    input = pooling.input.detach().requires_grad_(pooling.is_tracked)
    with torch.set_grad_enabled(pooling.is_tracked):
        output = _first(pool(input))
        incoming = torch.ones_like(output) if pooling.is_tracked else None

        def run() -> None:
            output = _first(pool(input))
            if incoming is not None:
                torch.autograd.grad(output, input, incoming)

        run()
        return _seconds(run, _SECONDS_PER_POOLING)


def _kept_bytes(pooling: Recorded, pool: _Pool) -> int:
    kept: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda kept: kept):
        pool(pooling.input.detach().requires_grad_())
    return sum(kept.values())


def _over_input(function: Callable[..., Any], pooling: Recorded) -> _Pool:
    args, kwargs = pooling.args, pooling.kwargs

    def pool(input: Tensor) -> Any:
        return function(input, *args, **kwargs)

    pool.__code__ = pool.__code__.replace()  # torch.compile counts recompilations per code object
    return pool


def _measure(pooling: Recorded) -> Call:
    """With `enable` off."""
    input, reason, seconds, saved = pooling.input, pooling.why_it_stays(), None, 0
    torchs, ours = _over_input(pooling.function, pooling), _over_input(_ours(pooling), pooling)
    if pooling.is_compiled:
        arguments = (input, *pooling.args)
        if inductor.retargeted(pooling.name, arguments, pooling.kwargs, pooling.is_tracked):
            compiled = torch.compile(torchs, dynamic=False)
            reason, seconds = None, (_time(pooling, compiled), _time(pooling, ours))
        else:
            reason = "Inductor compiles it together with its neighbours"
    elif is_dense_kind(input) and not input.is_meta:
        stock = _time(pooling, torchs)
        with switch_to(Setting(ALL_DEVICES)):
            seconds = (stock, stock if reason else _time(pooling, torchs))
        if pooling.is_tracked:
            saved = max(_kept_bytes(pooling, torchs) - _kept_bytes(pooling, ours), 0)
    name, shape = pooling.name.removesuffix("_with_indices"), tuple(input.shape)
    return Call("", name, shape, _window(pooling), seconds, saved, reason)


def profile(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Measures what `enable` and `convert` would gain on `function(*args, **kwargs)`. Print it.

    `function` is a model or any callable, compiled or not, and runs several times. If pooling in it
    needs a gradient, the times include the backward pass: the function's own, or else one from its
    result. Modules, tensors, gradients, optimizers and the random state are put back afterwards.

    >>> report = torch_pool.profile(torch.nn.MaxPool2d(2), torch.rand(4, 8, 32, 32))
    >>> "max_pool2d" in str(report)
    True
    """
    if not callable(function):
        raise TypeError(f"function must be callable, got {type(function).__name__}")
    snapshot = Snapshot()
    recorder = Recorder(snapshot)
    known = [*objects_in(function), *objects_in(args), *objects_in(kwargs)]
    call = functools.partial(function, *args, **kwargs)
    for each in known:
        recorder.meet(each)

    def prepare() -> None:
        snapshot.restore()
        for module in known:  # torch's time is that of its own functions
            if isinstance(module, nn.Module):
                revert(module)

    try:
        prepare()
        with (
            warnings.catch_warnings(),
            torch.compiler.set_stance("force_eager"),
            recorder.recording(),
        ):
            warnings.filterwarnings("ignore", ".*global hooks on modules")
            call()
        poolings = dict.fromkeys(pooling for *_, pooling in recorder.calls)
        is_tracked = any(pooling.is_tracked for pooling in poolings)
        adds_backward = is_tracked and not recorder.saw_backward
        whole = (lambda: _backward_from(call(), snapshot)) if adds_backward else call
        # A back end that is forced has cache entries of its own, so the user's stay as they were.
        with switch_to(Setting()), torch.compiler.set_stance(force_backend="inductor"):
            prepare()
            whole()  # which may compile
            seconds = _seconds(whole, _SECONDS_FOR_WHOLE, prepare)
            measured = {pooling: _measure(pooling) for pooling in poolings}
    finally:
        snapshot.restore()
    calls = [
        measured[pooling]._replace(
            module=name, saved_bytes=measured[pooling].saved_bytes * converts
        )
        for name, converts, pooling in recorder.calls
    ]
    on_cuda = any(pooling.input.is_cuda for pooling in poolings)
    return Report(calls, seconds, is_tracked or recorder.saw_backward, on_cuda)

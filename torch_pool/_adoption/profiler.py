"""`profile`: runs a call to find its pooling, then times each with torch's kernels and ours."""

import contextlib
import dataclasses
import functools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from torch_pool._adoption import stand_in
from torch_pool._adoption.convert import revert
from torch_pool._adoption.report import Call, Cost, Report
from torch_pool._adoption.snapshot import Snapshot, objects_in
from torch_pool._adoption.switch import Setting, switch_to

_ALL_DEVICES = frozenset(stand_in.AUTOGRAD_KEYS)
_SECONDS_PER_POOLING, _SECONDS_FOR_WHOLE = 0.03, 0.5


@dataclasses.dataclass(eq=False)
class _Pooling:
    """Calls that are alike, with the input of the first."""

    name: str
    input: Tensor
    arguments: tuple[Any, ...]
    tracked: bool
    ran_backward: bool = False

    def note_backward(self, _: Tensor) -> None:
        self.ran_backward = True

    def window(self) -> str:
        names = ["output"] if "adaptive" in self.name else ["kernel", "stride", "padding"]
        names += ["dilation"] if self.name.startswith("max") else []
        pairs = zip(names, self.arguments, strict=False)
        return ", ".join(f"{name} {'x'.join(map(str, sizes))}" for name, sizes in pairs if sizes)

    def cost(self, devices: frozenset[str]) -> Cost:
        """With these devices enabled."""
        kept: dict[int, int] = {}

        def note(tensor: Tensor) -> Tensor:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        def forward() -> Tensor:
            return _first(getattr(torch.ops.aten, self.name).default(input, *self.arguments))

        def both() -> None:
            torch.autograd.grad(forward(), input, incoming)

        input = self.input.detach().requires_grad_(self.tracked)
        with switch_to(Setting(devices)), torch.set_grad_enabled(self.tracked):
            with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
                incoming = torch.ones_like(forward())
            seconds = _seconds(both if self.ran_backward else forward, _SECONDS_PER_POOLING)
        return Cost(seconds, sum(kept.values()))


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


class _Recorder:
    """Notes each pooling call, and the module that makes it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.calls: list[tuple[str, _Pooling]] = []
        self.poolings: dict[str, _Pooling] = {}
        self._snapshot = snapshot
        self._names: dict[nn.Module, str] = {}
        self._running: list[nn.Module] = []

    def meet(self, module: nn.Module) -> None:
        self._snapshot.add(module)
        if module not in self._names:
            for name, each in module.named_modules():
                self._names.setdefault(each, name or type(module).__name__)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        with (
            register_module_forward_pre_hook(self._enter),
            register_module_forward_hook(self._leave, always_call=True),
            switch_to(Setting(_ALL_DEVICES, self._record)),
        ):
            yield

    def _enter(self, module: nn.Module, *_: Any) -> None:
        self.meet(module)
        self._running.append(module)

    def _leave(self, *_: Any) -> None:
        self._running.pop()

    def _record(self, name: str, input: Tensor, arguments: tuple[Any, ...], result: Any) -> None:
        tracked = _first(result).requires_grad
        key = repr(
            (name, input.shape, input.stride(), input.dtype, input.device, tracked, arguments)
        )
        if key not in self.poolings:
            self.poolings[key] = _Pooling(name, input.detach().clone(), arguments, tracked)
        if tracked:
            _first(result).register_hook(self.poolings[key].note_backward)
        module = self._names[self._running[-1]] if self._running else "-"
        self.calls.append((module, self.poolings[key]))


def profile(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Measures what `enable` would gain on `function(*args, **kwargs)`. Print the result.

    `function` is a model or any callable, and runs several times. If pooling in it needs a
    gradient, the times include the backward pass: the function's own, or else one from its result.

    The modules that it runs, the tensors that it is given, their gradients and the random state
    are put back afterwards. Other state, such as an optimizer's, is not.
    """
    if not callable(function):
        raise TypeError(f"function must be callable, got {type(function).__name__}")
    snapshot = Snapshot()
    recorder = _Recorder(snapshot)
    known = [*objects_in(function), *objects_in(args), *objects_in(kwargs)]
    call = functools.partial(function, *args, **kwargs)
    for each in known:
        recorder.meet(each) if isinstance(each, nn.Module) else snapshot.add(each)

    def prepare() -> None:
        snapshot.restore()
        for module in known:  # torch's time is that of its own classes
            if isinstance(module, nn.Module):
                revert(module)

    try:
        prepare()
        with recorder.recording():
            result = call()
            poolings = list(recorder.poolings.values())
            adds_backward = any(p.tracked for p in poolings)
            adds_backward &= not any(p.ran_backward for p in poolings)
            if adds_backward:
                _backward_from(result, snapshot)
        del result
        with switch_to(Setting()):
            whole = (lambda: _backward_from(call(), snapshot)) if adds_backward else call
            seconds = _seconds(whole, _SECONDS_FOR_WHOLE, prepare)
        costs = {p: (p.cost(frozenset()), p.cost(_ALL_DEVICES)) for p in poolings}
    finally:
        snapshot.restore()
    calls = [
        Call(module, p.name, tuple(p.input.shape), p.window(), *costs[p])
        for module, p in recorder.calls
    ]
    return Report(calls, seconds, any(p.ran_backward for p in poolings))

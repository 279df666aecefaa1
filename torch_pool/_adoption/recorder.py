"""Runs a function to find its pooling calls, and what `enable` would do with each."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.overrides import TorchFunctionMode

from torch_pool._adoption import stand_in
from torch_pool._adoption.convert import is_convertible
from torch_pool._adoption.snapshot import Snapshot
from torch_pool._adoption.stand_in import Setting
from torch_pool._adoption.substitutes import Operator
from torch_pool._adoption.switch import switch_to
from torch_pool._base.torch_private import (
    is_meant_to_be_compiled,
    is_tracked,
    is_unwatched,
    without_torch_function,
)
from torch_pool._runtime.devices import has_kernels

ALL_DEVICES = frozenset(stand_in.AUTOGRAD_KEYS)
_POOLING = re.compile(r"(adaptive_|fractional_)?(max|avg|lp)_(un)?pool[123]d(_with_indices)?")
_BACKWARDS = (Tensor.backward, torch.autograd.backward, torch.autograd.grad)


@dataclasses.dataclass(eq=False)
class Recorded:
    """Calls that are alike, with a copy of the first one's input."""

    name: str
    function: Callable[..., Any]
    input: Tensor
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    is_tracked: bool
    is_compiled: bool
    # For each of torch's kernels that it reaches, forward: why that stays torch's, or None.
    reasons: set[str | None] = dataclasses.field(default_factory=set)

    def why_it_stays(self) -> str | None:
        if self.reasons:
            return None if None in self.reasons else min(map(str, self.reasons))
        if not is_dense_kind(self.input) or self.input.device.type not in ALL_DEVICES:
            return "only strided, unquantized tensors on the CPU or on CUDA come here"
        if not has_kernels(self.input):
            return stand_in.NO_KERNELS
        if self.name.startswith("adaptive_avg"):
            return "torch computes a global average as a mean"
        return "only convert() takes unpooling and fractional pooling"


def is_dense_kind(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided and not (tensor.is_quantized or tensor.is_nested)


def _copy_as_it_lies(tensor: Tensor) -> Tensor:
    """`clone` would close the gaps of a slice, and fill out an expanded tensor."""
    if not is_dense_kind(tensor) or tensor.numel() == 0:
        return tensor.detach()
    shape, strides = tensor.shape, tensor.stride()
    extent = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return tensor.detach().as_strided([extent], [1]).clone().as_strided(shape, strides)


class Recorder(TorchFunctionMode):
    """As a mode it sees the calls that the user wrote. The stand-in tells it of the rest: those
    inside torch's functions, in transforms, in TorchScript and in other threads.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()
        # The module's name, whether `convert` would switch it, and its call.
        self.calls: list[tuple[str, bool, Recorded]] = []
        self.saw_backward = False
        self._snapshot = snapshot
        self._recorded: dict[str, Recorded] = {}
        self._names: dict[nn.Module, str] = {}
        self._running: list[nn.Module] = []
        self._current: Recorded | None = None

    def meet(self, value: Any) -> None:
        self._snapshot.add(value)
        if isinstance(value, nn.Module) and value not in self._names:
            for name, each in value.named_modules():
                name = name.replace("_orig_mod.", "").removesuffix("_orig_mod")  # torch.compile's
                self._names.setdefault(each, name or type(each).__name__)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        with (
            register_module_forward_pre_hook(self._enter),
            register_module_forward_hook(self._leave, always_call=True),
            register_optimizer_step_pre_hook(lambda optimizer, *_: self.meet(optimizer)),
            switch_to(Setting(ALL_DEVICES, self._observe)),
            self,
        ):
            yield

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "").removesuffix(".default")
        self.saw_backward |= any(func is each for each in _BACKWARDS)
        if not (_POOLING.fullmatch(name) and args and is_unwatched() and _is_local(args[0])):
            return func(*args, **kwargs)
        with without_torch_function():
            self._current = self._record(name, func, args[0], args[1:], kwargs)
        try:
            return func(*args, **kwargs)
        finally:
            self._current = None

    def _enter(self, module: nn.Module, *_: Any) -> None:
        self.meet(module)
        self._running.append(module)

    def _leave(self, *_: Any) -> None:
        self._running.pop()

    def _observe(
        self, operator: Operator, input: Tensor, options: tuple[Any, ...], reason: str | None
    ) -> None:
        if not operator.is_backward:
            function = getattr(torch.ops.aten, operator.name).default
            name = operator.name.lstrip("_")
            (self._current or self._record(name, function, input, options, {})).reasons.add(reason)

    def _record(self, name: str, function: Any, input: Tensor, args: Any, kwargs: Any) -> Recorded:
        strides = input.stride() if is_dense_kind(input) else ()
        how = (args, kwargs, is_tracked(input), is_meant_to_be_compiled())
        key = repr((name, input.shape, strides, input.dtype, input.device, how))
        if key not in self._recorded:
            self._recorded[key] = Recorded(name, function, _copy_as_it_lies(input), *how)
        module = self._running[-1] if self._running else None
        where = ("-", False) if module is None else (self._names[module], is_convertible(module))
        self.calls.append((*where, self._recorded[key]))
        return self._recorded[key]


def _is_local(input: Any) -> bool:
    """Not a wrapper of other tensors, such as a DTensor, whose own calls reach the stand-in."""
    return isinstance(input, Tensor) and type(input).__torch_dispatch__ is Tensor.__torch_dispatch__

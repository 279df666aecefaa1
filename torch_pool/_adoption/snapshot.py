"""Remembers modules, optimizers, tensors and random generators, to put them back after a run."""

import contextlib
import functools
import inspect
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy
import torch
from torch import Tensor, nn

# What a training step advances, beside the model.
_TRAINERS = (torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler, torch.GradScaler)


def objects_in(value: Any, depth: int = 3) -> Iterator[Any]:
    """The tensors, modules and trainers that a value holds or, if it is a function, names."""
    inside: list[Any] = []
    if isinstance(value, (Tensor, nn.Module, *_TRAINERS)):
        yield value
    elif isinstance(value, (tuple, list)):
        inside = list(value)
    elif isinstance(value, dict):
        inside = list(value.values())
    elif isinstance(value, functools.partial):
        inside = [value.func, *value.args, *value.keywords.values()]
    elif inspect.ismethod(value):
        inside = [value.__self__]
    elif inspect.isfunction(value):
        with contextlib.suppress(ValueError):  # a closure's variable is not yet set
            names = inspect.getclosurevars(value)
            inside = [*names.nonlocals.values(), *names.globals.values()]
    elif not inspect.ismodule(value) and not inspect.isclass(value):
        inside = list(getattr(value, "__dict__", {}).values())
    for each in inside if depth > 0 else ():
        yield from objects_in(each, depth - 1)


class Snapshot:
    def __init__(self) -> None:
        self._seen: dict[int, object] = {}  # holds them, so that no id is reused
        self._undo: list[Callable[[], object]] = []
        self._keep(random.setstate, random.getstate())
        self._keep(numpy.random.set_state, numpy.random.get_state())
        self._keep(torch.set_rng_state, torch.get_rng_state())
        if torch.cuda.is_initialized():
            self._keep(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())

    def add(self, value: Any) -> None:
        if id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, nn.Module):
            self._add_module(value)
        elif isinstance(value, Tensor) and not nn.parameter.is_lazy(value):
            self._add_tensor(value)
        elif isinstance(value, _TRAINERS):
            self.add(vars(value))
        elif isinstance(value, (dict, list)):
            self._keep(_refill, value, value.copy())
            for each in value.values() if isinstance(value, dict) else value:
                self.add(each)

    def restore(self) -> None:
        for undo in self._undo:
            undo()

    def _keep(self, function: Callable[..., object], *arguments: Any) -> None:
        self._undo.append(functools.partial(function, *arguments))

    def _add_module(self, module: nn.Module) -> None:
        if any(map(nn.parameter.is_lazy, module.parameters(recurse=False))):
            return  # its first call makes it another module, which cannot be undone
        self._keep(object.__setattr__, module, "__class__", type(module))
        for table in (vars(module), module._parameters, module._buffers):
            self._keep(_refill, table, dict(table))
        for each in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
            self.add(each)
        for child in module.children():
            self.add(child)

    def _add_tensor(self, tensor: Tensor) -> None:
        self._keep(_copy_back, tensor, tensor.detach().clone())
        if tensor.is_leaf and tensor.requires_grad:
            self._keep(setattr, tensor, "grad", tensor.grad)
            if tensor.grad is not None:
                self.add(tensor.grad)


def _refill(container: Any, entries: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict) else container.extend)(entries)


def _copy_back(tensor: Tensor, values: Tensor) -> None:
    comparable = tensor.layout is torch.strided and not tensor.is_meta
    if not (comparable and torch.equal(tensor, values)):
        with torch.inference_mode(tensor.is_inference()):
            tensor.data.copy_(values)

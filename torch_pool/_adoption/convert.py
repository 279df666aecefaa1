"""Switches the pooling modules of a model between torch's functions and ours."""

from collections.abc import Iterator
from typing import Any, TypeVar

import torch

from torch_pool import nn
from torch_pool._frontend.fallback import beyond_torch
from torch_pool._frontend.modules import DropIn

_Model = TypeVar("_Model", bound=torch.nn.Module)
_CLASSES = [getattr(nn, name) for name in nn.__all__]
_OURS = {ours._stock: ours for ours in _CLASSES if issubclass(ours, DropIn)}


def _modules_of(model: torch.nn.Module) -> Iterator[torch.nn.Module]:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    return model.modules()


def is_convertible(module: torch.nn.Module) -> bool:
    """A `forward` that is already set on the module is somebody's, and must go on running."""
    return type(module) in _OURS and "forward" not in vars(module)


def convert(model: _Model) -> _Model:
    """Makes each of torch's pooling modules in `model` call our function, and returns the model.

    Unlike `enable`, that also saves memory: a maximum keeps one byte per output for backward, and
    an average nothing. Each module keeps its class, and reads its attributes at call time, further
    options included. Subclasses and functional calls stay as they are.

    A pickle of the whole model needs this package, unless you call `revert` first.

    >>> model = torch.nn.Sequential(torch.nn.MaxPool2d(2))
    >>> torch_pool.convert(model)(torch.ones(1, 4, 4)).shape
    torch.Size([1, 2, 2])
    """
    for module in filter(is_convertible, _modules_of(model)):
        ours, attributes = _OURS[type(module)], vars(module)
        attributes.update(ours._further_options() | attributes)
        nn._Converted(module, ours)
    return model


def revert(model: _Model) -> _Model:
    """Undoes `convert`, and turns our own modules into torch's, in place.

    A module whose arguments torch would refuse stays as it is.

    >>> model = torch.nn.Sequential(torch_pool.nn.MaxPool2d(2))
    >>> type(torch_pool.revert(model)[0]) is torch.nn.MaxPool2d
    True
    """
    for module in _modules_of(model):
        attributes, converted = vars(module), nn._Converted.of(module)
        ours: Any = converted.ours if converted else type(module)
        if ours in _OURS.values() and beyond_torch(ours._function, attributes) is None:
            for name in ours._further_options():
                attributes.pop(name, None)
            if converted:
                for name in attributes.keys() - converted.without_methods(attributes):
                    del attributes[name]
            else:
                module.__class__ = ours._stock
    return model

"""Switches the pooling modules of a model between torch's classes and ours."""

from collections.abc import Iterator
from typing import TypeVar

import torch

from torch_pool import nn
from torch_pool._frontend.modules import DropIn

_Model = TypeVar("_Model", bound=torch.nn.Module)
_CLASSES = [getattr(nn, name) for name in nn.__all__]
_OURS = {ours._stock: ours for ours in _CLASSES if issubclass(ours, DropIn)}


def _modules_of(model: torch.nn.Module) -> Iterator[torch.nn.Module]:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    return model.modules()


def convert(model: _Model) -> _Model:
    """Switches each of torch's pooling modules in `model` to ours, in place, and returns the model.

    The modules stay the same objects, so hooks and sharing survive. Prefer `enable`, which has none
    of these limits:

    - It silently misses subclasses, such as timm's, and every functional call: 11 of the 14
      poolings in Inception-v3.
    - Tools that look up a module's exact type no longer know it. captum's DeepLift then silently
      gives other attributions, its LRP raises, thop counts no operations, and quantization skips
      the module. Call `revert` before using them.
    - A pickle of the whole model needs this package.
    """
    for module in _modules_of(model):
        if type(module) in _OURS:
            module.__class__ = _OURS[type(module)]
    return model


def revert(model: _Model) -> _Model:
    """Undoes `convert`, in place. A module whose arguments torch would refuse stays as it is."""
    for module in _modules_of(model):
        exactly_ours = isinstance(module, DropIn) and type(module) in _OURS.values()
        if exactly_ours and isinstance(module, DropIn) and module._beyond_torch() is None:
            for name in module._further_options():
                vars(module).pop(name, None)
            module.__class__ = module._stock  # type: ignore[assignment]
    return model

"""`enable` and `disable`: which devices' pooling runs here."""

import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple

import torch

from torch_pool._adoption import stand_in
from torch_pool._backends.native import loader
from torch_pool._base import check
from torch_pool._base.torch_private import CAN_STAND_IN, unregister

Device = Literal["cpu", "cuda"]


class Setting(NamedTuple):
    devices: frozenset[str] = frozenset()
    observer: stand_in.Observer | None = None


_lock = threading.RLock()
_setting = Setting()
_library: torch.library.Library | None = None


class _Restore(AbstractContextManager[None]):
    def __init__(self, earlier: Setting) -> None:
        self._earlier = earlier

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: Any) -> None:
        switch_to(self._earlier)


def switch_to(setting: Setting) -> AbstractContextManager[None]:
    """Takes effect at once. Leaving the result, as a context manager, switches back."""
    global _setting, _library
    if setting.devices and not CAN_STAND_IN:
        raise RuntimeError(
            f"torch_pool cannot stand in for the operators of torch {torch.__version__}; "
            "torch_pool.convert still works"
        )
    with _lock:
        earlier = _setting
        if setting != earlier:
            if _library is not None:
                unregister(_library)
            devices = setting.devices & loader.DEVICES
            _library = stand_in.register(devices, setting.observer) if devices else None
            _setting = setting
    return _Restore(earlier)


def enable(devices: Iterable[Device] | Device = ("cpu",)) -> AbstractContextManager[None]:
    """From now on, in every thread, torch's own max, average and adaptive pooling runs here.

    That holds however it is called, for plain tensors on these device types and on those that were
    enabled before. No module, class or graph changes, and what torch refuses still raises torch's
    error. The result is a context manager that restores the earlier state.

    Switch while no other thread is pooling, and not between a checkpointed forward pass and its
    backward pass.
    """
    if not isinstance(devices, Iterable):
        raise TypeError(f"devices must be a sequence of str, got {devices!r}")
    names = [devices] if isinstance(devices, str) else devices
    wanted = {check.choice("devices", name, tuple(stand_in.AUTOGRAD_KEYS)) for name in names}
    for device in wanted - loader.DEVICES:
        if device == "cpu" or torch.cuda.is_available():
            loader.warn_once(device)
    with _lock:
        return switch_to(_setting._replace(devices=_setting.devices | wanted))


def disable() -> None:
    """Undoes `enable`, for all devices."""
    switch_to(Setting())


def is_enabled() -> bool:
    """Whether `enable` is in force, for any device."""
    return bool(_setting.devices)

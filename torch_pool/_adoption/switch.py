"""`enable` and `disable`: which devices' pooling runs here."""

import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, Literal

import torch

from torch_pool._adoption import inductor, stand_in
from torch_pool._adoption.stand_in import Setting
from torch_pool._base import check
from torch_pool._runtime import loader

Device = Literal["cpu", "cuda"]
_lock = threading.RLock()


class _Restore(AbstractContextManager[None]):
    def __init__(self, earlier: Setting) -> None:
        self._earlier = earlier

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: Any) -> None:
        switch_to(self._earlier)


def switch_to(setting: Setting) -> AbstractContextManager[None]:
    """Takes effect at once. Leaving the result, as a context manager, switches back."""
    with _lock:
        for device in setting.devices & loader.DEVICES:
            stand_in.register("BackendSelect")
            stand_in.register(stand_in.AUTOGRAD_KEYS[device])
            inductor.register()
        earlier, stand_in.setting = stand_in.setting, setting
    return _Restore(earlier)


def enable(devices: Iterable[Device] | Device = ("cpu",)) -> AbstractContextManager[None]:
    """From now on, in every thread, our kernels do torch's own max, average and adaptive pooling.

    That holds however it is called, on these device types and on those that were enabled before.
    Only speed changes: autograd, what it keeps, strides, errors and exported graphs stay torch's,
    so you may switch at any moment. Compiled code keeps the kernels that it was compiled with.

    The result is a context manager that restores the earlier state.

    >>> with torch_pool.enable():
    ...     torch.nn.functional.max_pool2d(torch.ones(1, 4, 4), 2).shape
    torch.Size([1, 2, 2])
    """
    if not isinstance(devices, Iterable):
        raise TypeError(f"devices must be a sequence of str, got {devices!r}")
    names = [devices] if isinstance(devices, str) else devices
    wanted = {check.choice("devices", name, tuple(stand_in.AUTOGRAD_KEYS)) for name in names}
    for device in wanted - loader.DEVICES:
        if device == "cpu" or torch.cuda.is_available():
            loader.warn_once(device)
    with _lock:
        return switch_to(stand_in.setting._replace(devices=stand_in.setting.devices | wanted))


def disable() -> None:
    """Gives torch its own pooling kernels back, on all devices. That undoes `enable`.

    >>> torch_pool.disable()
    >>> torch_pool.is_enabled()
    False
    """
    switch_to(Setting())


def is_enabled() -> bool:
    """Whether `enable` has our kernels doing torch's pooling, on any device.

    >>> with torch_pool.enable():
    ...     torch_pool.is_enabled()
    True
    """
    return bool(stand_in.setting.devices)

"""Chooses between our kernels and the portable back end."""

from types import ModuleType

from torch import Tensor
from torch.compiler import is_compiling

from torch_pool import _extension, _native, _ops, _portable
from torch_pool._internals import is_exporting

NATIVE_DEVICES = {device for device, failure in _extension.FAILURES.items() if not failure}
if NATIVE_DEVICES:
    NATIVE_DEVICES.add("meta")
    _ops.register_all()


def backend_for(tensor: Tensor) -> ModuleType:
    if is_exporting():  # what leaves Python must load without this package
        return _portable
    device = "cpu" if tensor.is_cpu else tensor.device.type
    if device in NATIVE_DEVICES:
        return _native
    if _extension.FAILURES.get(device) and not is_compiling():
        _extension.warn_once(device)
    return _portable

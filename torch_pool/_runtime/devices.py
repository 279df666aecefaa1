"""Which tensors our kernels pool."""

from torch import Tensor

from torch_pool._base.torch_private import is_exporting
from torch_pool._runtime import loader, self_check


def has_kernels(tensor: Tensor) -> bool:
    if is_exporting():  # what leaves Python must load without this package
        return False
    device = "cpu" if tensor.is_cpu else tensor.device.type
    if device in loader.DEVICES:
        return device not in self_check.CHECKED or self_check.passes(tensor.device)
    if loader.FAILURES.get(device):
        loader.warn_once(device)
    return False

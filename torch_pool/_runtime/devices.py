"""Which tensors our kernels pool."""

from torch import Tensor

from torch_pool._base.torch_private import is_exporting
from torch_pool._runtime import loader, self_check

WITH_CUDA_KERNELS = {"cuda"}  # device types; the tests emulate them on the CPU


def has_kernels(tensor: Tensor, has_cuda_kernels: bool = True) -> bool:
    """The second argument says whether CUDA has kernels for the call at hand."""
    if is_exporting():  # what leaves Python must load without this package
        return False
    device = "cpu" if tensor.is_cpu else tensor.device.type
    if device in WITH_CUDA_KERNELS and not has_cuda_kernels:
        return False
    if device in loader.DEVICES:
        return device not in self_check.CHECKED or self_check.passes(tensor.device)
    if loader.FAILURES.get(device):
        loader.warn_once(device)
    return False

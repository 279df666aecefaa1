"""Fast pooling for PyTorch, forward and backward, in any number of dimensions."""

from torch_pool import functional, grad, ndimage, nn, reference
from torch_pool._adoption.convert import convert, revert
from torch_pool._adoption.profiler import profile
from torch_pool._adoption.switch import disable, enable, is_enabled
from torch_pool._base.check import PoolError
from torch_pool._filters.rolling import rolling
from torch_pool._frontend.general import output_shape

__version__ = "0.4.0.dev0"

__all__ = [
    "PoolError",
    "convert",
    "disable",
    "enable",
    "functional",
    "grad",
    "is_enabled",
    "ndimage",
    "nn",
    "output_shape",
    "profile",
    "reference",
    "revert",
    "rolling",
]

"""From tensors or anything that NumPy takes to tensors, and back."""

from typing import Any, TypeAlias

import numpy
import torch
from numpy.typing import ArrayLike, DTypeLike
from torch import Tensor
from torch.compiler import is_compiling

from torch_pool._base import check
from torch_pool._base.check import PoolError
from torch_pool._base.dtypes import DTYPES
from torch_pool._base.torch_private import is_plain

Array: TypeAlias = Tensor | ArrayLike
Output: TypeAlias = Tensor | numpy.ndarray | torch.dtype | DTypeLike | None

_COMPLEX = (torch.complex64, torch.complex128)
_DTYPES = {str(dtype).removeprefix("torch."): dtype for dtype in (*DTYPES, *_COMPLEX)}


def _torch_dtype(name: str, dtype: numpy.dtype) -> torch.dtype:
    if dtype.name not in _DTYPES:
        raise PoolError(f"{name} must hold bools or numbers of up to 64 bits, got dtype {dtype}")
    return _DTYPES[dtype.name]


def _from_array(name: str, array: numpy.ndarray) -> Tensor:
    _torch_dtype(name, array.dtype)
    fits = array.flags.writeable and array.flags.aligned and array.dtype.isnative
    fits = fits and all(step >= 0 and step % array.itemsize == 0 for step in array.strides)
    return torch.from_numpy(array.astype(array.dtype.name, copy=not fits).view(array.dtype.name))


def as_tensor(name: str, value: Any, takes_complex: bool = False) -> Tensor:
    """An array shares its memory, if torch can read it where it lies."""
    if not isinstance(value, Tensor):
        array = numpy.asarray(value)
        value = torch.as_tensor(array) if is_compiling() else _from_array(name, array)
    if value.is_complex() and not takes_complex:
        raise TypeError(f"{name} must be real, got dtype {value.dtype}")
    check.tensor(name, value, (*DTYPES, *_COMPLEX))
    if value.dtype == torch.bool and is_plain(value):
        return value.view(torch.uint8).bool()  # Pillow's true is 255, and torch's must be 1
    return value


def as_array(result: Tensor) -> numpy.ndarray:
    return result.detach().cpu().numpy()


def is_array(value: Any) -> bool:
    return isinstance(value, (Tensor, numpy.ndarray))


class Ends:
    """A filter's input as a tensor, and the way to SciPy's `output`: an array, a dtype or None."""

    def __init__(self, input: Any, output: Any, takes_complex: bool = False) -> None:
        self.input = as_tensor("input", input, takes_complex)
        self.output, self.gives_tensor = output, isinstance(input, Tensor)
        if is_array(output) and tuple(output.shape) != tuple(self.input.shape):
            raise PoolError(
                f"output must have the input's shape, {tuple(self.input.shape)}, got "
                f"{tuple(output.shape)}"
            )
        kind: Any = output.dtype if is_array(output) else output
        kind = self.input.dtype if kind is None else kind
        self.dtype = (
            kind if isinstance(kind, torch.dtype) else _torch_dtype("output", numpy.dtype(kind))
        )
        if self.dtype.is_complex and not takes_complex:
            raise TypeError(f"output must be real, got dtype {self.dtype}")

    def finish(self, result: Tensor) -> Any:
        if isinstance(self.output, Tensor):
            return self.output.copy_(result)
        if isinstance(self.output, numpy.ndarray):
            self.output[...] = as_array(result.to(self.dtype))
            return self.output
        result = result.to(self.dtype, copy=result is self.input)
        return result if self.gives_tensor else as_array(result.contiguous())

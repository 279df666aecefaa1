"""What Python knows of a reduction: its result, its derivative rule, and its decomposition."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_pool._geometry.offsets import offset_dtype
from torch_pool._geometry.pooling import Pooling
from torch_pool._runtime.operators import call


class Needs(NamedTuple):
    """Which tensors the derivatives need, and so which are saved for backward."""

    input: bool = False
    mask: bool = False
    kept: bool = False  # the second result of the operator `pool_and_keep`


REDUCTIONS: dict[str, "Reduction"] = {}  # by the names that the operators know them by


class Reduction:
    # Unless it is a Statistic, `jvp` and `backward` are linear maps that are each other's
    # transpose, and that gives every higher derivative.
    is_linear = False
    has_gradient = True
    results = 1  # tensors; several come from the operator `pool_several`

    def __init__(self, name: str) -> None:
        self.name = name
        REDUCTIONS[name] = self

    def options(self, **own: Any) -> dict[str, Any]:
        """From a public function's own options to those of `pooling_of`, such as `parameters`."""
        return own

    def result_dtype(self, pooling: Pooling, input: torch.dtype) -> torch.dtype:
        return input

    def stacked(self, pooling: Pooling) -> int:
        """How many results a window has. Several lie along a last, outermost dimension."""
        return 1

    def one_of(self, pooling: Pooling, result: int) -> Pooling:
        """The pooling for one of those."""
        return pooling

    def needs(self, pooling: Pooling) -> Needs:
        raise NotImplementedError

    def empty_kept(self, pooling: Pooling, values: Tensor) -> Tensor:
        """A tensor like the one that `pool_and_keep` gives beside these values."""
        raise RuntimeError(f"reduction {self.name!r} keeps nothing")

    def backward(self, pooling: Pooling, grad_output: Tensor, *saved: Any) -> Tensor:
        """`saved` is the input, the mask and the kept tensor, each None unless it is needed."""
        return call("pool_backward", pooling, grad_output, *saved)

    def jvp(self, pooling: Pooling, tangent: Tensor, *saved: Any) -> Tensor:
        return call("pool_jvp", pooling, tangent, *saved)

    def decomposed(
        self, pooling: Pooling, input: Tensor, mask: Tensor | None, with_indices: bool
    ) -> list[Tensor]:
        """The values, and perhaps the indices, from stock operators that autograd differentiates.

        The caller applies `min_count`, and gives them their dtype and memory order.
        """
        raise NotImplementedError

    def decomposed_backward(
        self, pooling: Pooling, grad_output: Tensor, input: Any, mask: Tensor | None
    ) -> Tensor:
        """The same for `backward`, if `torch_pool.grad` has it."""
        raise NotImplementedError


class Selection(Reduction):
    """Its result is one of the window's elements, and it keeps that element's offset."""

    def needs(self, pooling: Pooling) -> Needs:
        return _OFFSETS

    def empty_kept(self, pooling: Pooling, values: Tensor) -> Tensor:
        return torch.empty_like(values, dtype=offset_dtype(pooling))


_OFFSETS = Needs(kept=True)

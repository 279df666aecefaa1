"""What pools with every option, and the choice between the two that do."""

from typing import Any, Protocol

from torch import Tensor

from torch_pool._backends import stages
from torch_pool._backends.native import staged
from torch_pool._geometry.options import Divisor, Elements, Freedom
from torch_pool._geometry.windows import Windows
from torch_pool._pooling import composed


class Pooler(Protocol):
    """Its arguments have been checked, and its results lie in `windows.order`."""

    def extreme(
        self,
        input: Tensor,
        windows: Windows,
        elements: Elements,
        minimum: bool,
        ties: str,
        return_indices: bool,
    ) -> Any:
        """Each window's maximum or minimum, with the rule's derivatives; perhaps indices too."""

    def extreme_backward(
        self,
        grad_output: Tensor,
        input: Tensor,
        windows: Windows,
        elements: Elements,
        minimum: bool,
        ties: str,
    ) -> Tensor:
        """The gradient of `extreme`, differentiable in `grad_output`."""

    def switches(self, input: Tensor, windows: Windows, elements: Elements, ties: str) -> Tensor:
        """Where the maximum's gradient of ones is not zero."""

    def sum(
        self, input: Tensor, windows: Windows, elements: Elements, divisor: Divisor | None
    ) -> Tensor:
        """The average, or without a divisor the sum."""

    def sum_backward(
        self, grad_output: Tensor, windows: Windows, elements: Elements, divisor: Divisor
    ) -> Tensor:
        """The transpose of `sum`."""

    def variance(
        self, input: Tensor, windows: Windows, elements: Elements, freedom: Freedom
    ) -> Tensor:
        """Of each window, or its root."""

    def median(
        self, input: Tensor, windows: Windows, elements: Elements, return_indices: bool
    ) -> Any:
        """The lower one of each window; perhaps indices too."""


def pooler_for(tensor: Tensor) -> Pooler:
    return staged if stages(tensor) else composed

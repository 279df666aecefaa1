"""What the general names and their gradients share: windows in the input's own memory order."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from torch_pool._cache import remembered
from torch_pool._layout import memory_order
from torch_pool._windows import Windows, sliding


def _parse(shape: Sequence[int], strides: Sequence[int], *arguments: Any) -> Windows:
    return sliding(shape, *arguments).with_order(memory_order(shape, strides))


def windows_over(input: Tensor, *arguments: Any) -> Windows:
    """Takes kernel_size, stride, padding, dilation, ceil_mode and dims."""
    return remembered(_parse, input, arguments)

"""The options that decide which taps are elements, and what an average divides by."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from torch_pool._base import check
from torch_pool._base.check import PoolError
from torch_pool._base.symbolic import exceeds, statically_known
from torch_pool._geometry.windows import CONSTANT, ELEMENTS, PADDED, Windows


class Elements(NamedTuple):
    padding_mode: str  # "ignore" if there is no padding
    mask: Tensor | None  # of the input's rank

    def are_inputs(self) -> bool:
        return self.padding_mode == "ignore" and self.mask is None


def elements_of(
    shape: Sequence[int], windows: Windows, mode: Any, mask: Any, beside: Tensor
) -> Elements:
    """Checks the mode and the mask, which must be on the device of `beside`."""
    mode = check.choice("padding_mode", mode, check.PADDING_MODES)
    if all(statically_known(axis.before + axis.after == 0) for axis in windows.axes):
        mode = "ignore"
    for axis in windows.axes:
        limit = {"reflect": axis.input_size - 1, "circular": axis.input_size}.get(mode)
        if limit is not None and (exceeds(axis.before, limit) or exceeds(axis.after, limit)):
            raise PoolError(
                f"padding_mode={mode!r} can pad dimension {axis.dim}, of size {axis.input_size}, "
                f"by at most {limit}, got padding {(axis.before, axis.after)}"
            )
    if mask is not None:
        check.mask(mask, shape, beside)
        if mask.dim() < len(shape):
            mask = mask[(None,) * (len(shape) - mask.dim())]
    return Elements(mode, mask)


class Divisor(NamedTuple):
    counting: int
    constant: int = 1


ONE, BY_PADDED, BY_ELEMENTS = Divisor(CONSTANT), Divisor(PADDED), Divisor(ELEMENTS)


def divisor_of(count_include_pad: Any, divisor_override: Any) -> Divisor:
    count_include_pad = check.flag("count_include_pad", count_include_pad)
    if divisor_override is not None:
        return Divisor(CONSTANT, check.divisor(divisor_override))
    return BY_PADDED if count_include_pad else BY_ELEMENTS

"""The options that decide which taps are elements, and what an average or a variance divides by."""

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
        limit = axis.input_size - 1 if mode == "reflect" else axis.input_size
        if mode in ("reflect", "circular", "symmetric") and (
            exceeds(axis.before, limit) or exceeds(axis.after, limit)
        ):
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


class Freedom(NamedTuple):
    """A window has a variance if it has `min_count` elements, and more than `correction`."""

    correction: float
    min_count: int
    takes_root: bool


def freedom_of(correction: Any, min_count: Any, takes_root: bool) -> Freedom:
    least = 0 if min_count is None else check.min_count(min_count)
    return Freedom(check.correction(correction), least, takes_root)


def divisor_of(count_include_pad: Any, divisor_override: Any) -> Divisor:
    count_include_pad = check.flag("count_include_pad", count_include_pad)
    if divisor_override is not None:
        return Divisor(CONSTANT, check.divisor(divisor_override))
    return BY_PADDED if count_include_pad else BY_ELEMENTS

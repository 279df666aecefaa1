"""The options that decide which taps are elements, and what an average or a variance divides by."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from torch_pool._base import check
from torch_pool._base.check import PoolError
from torch_pool._base.symbolic import statically_known, sym_max, sym_min
from torch_pool._geometry.windows import CONSTANT, ELEMENTS, PADDED, Windows, output_shape_of

PERIODIC_MODES = ("reflect", "circular", "symmetric")
# A padded input is refused if it is both this large and this many times the input and the result.
_LARGE_PADDED = 2**26
_MAX_GROWTH = 64


class Elements(NamedTuple):
    padding_mode: str  # "ignore" if there is no padding
    mask: Tensor | None  # of the input's rank

    def are_inputs(self) -> bool:
        return self.padding_mode == "ignore" and self.mask is None


def check_padded_size(shape: Sequence[int], windows: Windows, mode: str, sizes: list[int]) -> None:
    """Refuses a padded input, with these pooled sizes, that dwarfs the input and the result."""
    padded = list(shape)
    for axis, size in zip(windows.axes, sizes, strict=True):
        padded[axis.dim] = size
    count = math.prod(padded)
    needed = math.prod(shape) + math.prod(output_shape_of(shape, windows))
    if statically_known(count > _LARGE_PADDED) and statically_known(count > _MAX_GROWTH * needed):
        raise PoolError(
            f"padding {[(a.before, a.after) for a in windows.axes]} with padding_mode={mode!r} "
            f"needs a copy of {count} elements; only padding_mode='ignore' needs none"
        )


def elements_of(
    shape: Sequence[int], windows: Windows, mode: Any, mask: Any, beside: Tensor
) -> Elements:
    """Checks the mode and the mask, which must be on the device of `beside`."""
    mode = check.choice("padding_mode", mode, check.PADDING_MODES)
    axes = windows.axes
    if all(statically_known(axis.before + axis.after == 0) for axis in axes) or any(
        statically_known(axis.input_size == 0) for axis in axes
    ):
        mode = "ignore"
    if mode in PERIODIC_MODES and any(
        statically_known(sym_max(axis.before, axis.after) > axis.input_size) for axis in axes
    ):  # no back end can skip the periods that its windows hold
        held = [sym_min(a.before + a.input_size + a.after, a.output_size * a.kernel) for a in axes]
        check_padded_size(shape, windows, mode, held)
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


def divisor_of(count_include_pad: Any, divisor_override: Any, min_count: Any = None) -> Divisor:
    count_include_pad = check.flag("count_include_pad", count_include_pad)
    if divisor_override is not None:
        return Divisor(CONSTANT, check.divisor(divisor_override))
    return BY_PADDED if count_include_pad and min_count is None else BY_ELEMENTS

"""A resolved call: all that a pooling is, apart from its tensors."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy
from torch import Tensor

from torch_pool._base import check
from torch_pool._base.check import PoolError
from torch_pool._base.symbolic import statically_known, sym_max, sym_min
from torch_pool._geometry.windows import Axis, Windows, output_shape_of

_PERIODIC_MODES = ("reflect", "circular", "symmetric")
# A padded input is refused if it is both this large and this many times the input and the result.
_LARGE_PADDED = 2**26
_MAX_GROWTH = 64


@dataclasses.dataclass
class Pooling:
    """Its fields are the operators' options, which csrc/ops/options.h describes."""

    reduction: str
    windows: Windows
    padding_mode: str = "ignore"
    min_count: int = 0
    ties: str = "first"
    count_include_pad: bool = True
    divisor: int | None = None
    correction: float = 1.0
    q: float | Tensor = 0.5  # a tensor has no dimensions, and is float32 or float64
    interpolation: str = "lower"

    def arguments(self) -> tuple[Any, ...]:
        """As an operator takes it, after its tensors."""
        axes = self.windows.axes
        q, q_tensor = (0.5, self.q) if isinstance(self.q, Tensor) else (self.q, None)
        if q_tensor is not None and not q_tensor.is_cpu:
            q_tensor = q_tensor.cpu()
        return (
            self.reduction,
            *[[axis[field] for axis in axes] for field in range(Axis._fields.index("before"))],
            [amount for axis in axes for amount in (axis.before, axis.after)],
            list(self.windows.order),
            self.padding_mode,
            self.min_count,
            self.ties,
            self.count_include_pad,
            self.divisor,
            self.correction,
            q,
            self.interpolation,
            self.windows.footprint,
            q_tensor,
        )

    @staticmethod
    def from_arguments(reduction: str, *rest: Any) -> "Pooling":
        """The reverse of `arguments`."""
        *sizes, padding, order = rest[: len(Axis._fields)]
        axes = zip(*sizes, padding[::2], padding[1::2], strict=True)
        given, count = rest[len(Axis._fields) :], len(dataclasses.fields(Pooling)) - 2
        footprint, q_tensor = (*given[count:], None, None)[:2]  # defaults may be left out
        windows = Windows(tuple([Axis(*fields) for fields in axes]), tuple(order), False, footprint)
        pooling = Pooling(reduction, windows, *given[:count])
        return pooling if q_tensor is None else dataclasses.replace(pooling, q=q_tensor)

    @functools.cached_property
    def text(self) -> str:
        """The arguments as one string. See Note [Prepared] in csrc/ops/boxing.h."""
        *first, divisor, correction, q, interpolation, footprint, q_tensor = self.arguments()
        flags = b"" if footprint is None else numpy.where(footprint.numpy(), b"1", b"0").tobytes()
        of_q = [0] if q_tensor is None else [q_tensor.itemsize, q_tensor.item()]
        last = [correction, q, interpolation, flags.decode(), *of_q]
        return "".join(map(_words, [*first, [] if divisor is None else [divisor], *last]))


def _words(value: Any) -> str:
    if isinstance(value, list):
        return "".join(map(_words, [len(value), *value]))
    if isinstance(value, float):
        numerator, denominator = value.as_integer_ratio()
        return f"{numerator} {1 - denominator.bit_length()} "
    return f"{value} " if isinstance(value, str) else f"{value:d} "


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


def _padding_mode(shape: Sequence[int], windows: Windows, mode: Any) -> str:
    """The mode, or "ignore" if there is no padding to fill."""
    mode = check.choice("padding_mode", mode, check.PADDING_MODES)
    axes = windows.axes
    if all(statically_known(axis.before + axis.after == 0) for axis in axes) or any(
        statically_known(axis.input_size == 0) for axis in axes
    ):
        return "ignore"
    if mode in _PERIODIC_MODES and any(
        statically_known(sym_max(axis.before, axis.after) > axis.input_size) for axis in axes
    ):  # even the kernels must visit every period that a window holds
        held = [sym_min(a.before + a.input_size + a.after, a.output_size * a.kernel) for a in axes]
        check_padded_size(shape, windows, mode, held)
    return mode


def pooling_of(
    reduction: str,
    shape: Sequence[int],
    windows: Windows,
    padding_mode: Any = "ignore",
    min_count: Any = None,
    ties: Any = "first",
    count_include_pad: Any = True,
    divisor_override: Any = None,
    correction: Any = 1,
    q: float | Tensor | None = None,  # a float default would turn symbolic under torch.compile
    interpolation: Any = "lower",
) -> Pooling:
    """Checks a public function's options, for an input of this shape."""
    return Pooling(
        reduction,
        windows,
        _padding_mode(shape, windows, padding_mode),
        0 if min_count is None else check.min_count(min_count),
        check.choice("ties", ties, check.TIES),
        check.flag("count_include_pad", count_include_pad) and min_count is None,
        None if divisor_override is None else check.divisor(divisor_override),
        float(check.correction(correction)),
        0.5 if q is None else q,
        check.choice("interpolation", interpolation, check.INTERPOLATIONS),
    )

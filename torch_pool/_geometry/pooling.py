"""A resolved call: all that a pooling is, apart from its tensors."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy
import torch
from torch import Tensor

from torch_pool._base import check
from torch_pool._base.check import PoolError
from torch_pool._base.symbolic import is_constant, statically_known, sym_max, sym_min
from torch_pool._geometry.windows import Axis, Windows, output_shape_of, taps_in

_PERIODIC_MODES = ("reflect", "circular", "symmetric")
# A padded input is refused if it is both this large and this many times the input and the result.
_LARGE_PADDED = 2**26
_MAX_GROWTH = 64
# The options from `padding_mode` on. Graphs of release 0.3 have `correction`, `q` and
# `interpolation` in place of `parameters`.
_DEFAULTS = ("ignore", 0, "first", True, None, 1.0, 0.5, "lower", None, None, (), 0)
OPTION_COUNT = 1 + len(Axis._fields) + len(_DEFAULTS)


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
    parameters: tuple[float, ...] = ()  # which only the reduction understands
    q: Tensor | None = None  # its entries, of float32 or float64, are further parameters
    which: int = 0

    def arguments(self) -> tuple[Any, ...]:
        """As an operator takes it, between its leading tensors and `other`."""
        q = self.q if self.q is None or self.q.is_cpu else self.q.cpu()
        former = (1.0, 0.5, "lower")  # as a global, these would turn symbolic under torch.compile
        own = (self.windows.footprint, q, list(self.parameters), self.which)
        return (*self._shared(), *former, *own)

    def _shared(self) -> tuple[Any, ...]:
        """The arguments that mean the same to every reduction."""
        axes = self.windows.axes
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
        )

    @staticmethod
    def from_arguments(reduction: str, *rest: Any) -> "Pooling":
        """The reverse of `arguments`."""
        *sizes, padding, order = rest[: len(Axis._fields)]
        axes = zip(*sizes, padding[::2], padding[1::2], strict=True)
        given = rest[len(Axis._fields) :]
        given = (*given, *_DEFAULTS[len(given) :])
        *shared, correction, q, interpolation, footprint, q_tensor, parameters, which = given
        if not parameters and reduction in ("var", "std"):
            parameters = [correction]
        elif not parameters and reduction == "quantile":
            parameters = quantile_parameters(interpolation, [q] if q_tensor is None else q_tensor)
        windows = Windows(tuple([Axis(*fields) for fields in axes]), tuple(order), False, footprint)
        own: tuple[Any, ...] = (*shared, tuple(parameters), q_tensor, which)
        return Pooling(reduction, windows, *own)

    @functools.cached_property
    def text(self) -> str:
        """The arguments as one string. See Note [Prepared] in csrc/ops/boxing.h."""
        *first, divisor = self._shared()
        footprint = self.windows.footprint
        flags = b"" if footprint is None else numpy.where(footprint.numpy(), b"1", b"0").tobytes()
        numbers = [*self.parameters, *([] if self.q is None else self.q.reshape(-1).tolist())]
        last = [flags.decode(), [float(number) for number in numbers], self.which]
        return "".join(map(_words, [*first, [] if divisor is None else [divisor], *last]))

    @functools.cached_property
    def for_other(self) -> "Pooling":
        """For the gradient of a statistic's second input."""
        return dataclasses.replace(self, which=1)

    @functools.cached_property
    def for_one_input(self) -> "Pooling | None":
        """For a linear pooling whose one window is the whole input: the same over just one tap."""
        axes = self.windows.axes
        is_whole = all(
            all(map(is_constant, a))
            and (a.output_size, a.kernel, a.dilation, a.before) == (1, a.input_size, 1, 0)
            for a in axes
        )
        if (
            not is_whole
            or taps_in(axes) < 2
            or self.min_count
            or self.windows.footprint is not None
        ):
            return None
        windows = self.windows.with_axes([Axis(a.dim, 1, 1, 1, 1) for a in axes])
        divisor = (self.divisor or taps_in(axes)) if self.reduction == "mean" else None
        return Pooling(self.reduction, windows, divisor=divisor)


def quantile_parameters(interpolation: str, qs: list[float] | Tensor) -> tuple[float, ...]:
    """Those of `Quantile` in csrc/core/reductions/rank.h. A tensor is passed beside them."""
    number = float(check.INTERPOLATIONS.index(interpolation))
    if isinstance(qs, Tensor):
        return number, float(qs.dtype == torch.float32)
    return number, 0.0, *qs


def _words(value: Any) -> str:
    if isinstance(value, list):
        return "".join(map(_words, [len(value), *value]))
    if isinstance(value, float):
        fraction, exponent = math.frexp(value)
        return f"{int(fraction * 2**53)} {exponent - 53} "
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
    parameters: tuple[float, ...] = (),
    q: Tensor | None = None,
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
        parameters,
        q,
    )

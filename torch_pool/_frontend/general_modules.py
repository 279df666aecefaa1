"""The modules of the general names: each keeps its function's options as attributes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor

from torch_pool._base import check
from torch_pool._base.check import (
    Footprint,
    Interpolation,
    Ints,
    Padding,
    PaddingMode,
    PoolError,
    Ties,
)
from torch_pool._frontend.fallback import refuse_torchscript
from torch_pool._frontend.modules import Leaf, check_options
from torch_pool._geometry.windows import NO_KERNEL_SIZE, without_dims


class General(Leaf):
    _function: ClassVar[Callable[..., Any]]
    _options: ClassVar[tuple[str, ...]] = (
        *("kernel_size", "stride", "padding"),
        *("dilation", "ceil_mode", "dims", "padding_mode", "min_count", "footprint"),
    )
    # Modules that earlier releases pickled lack these.
    min_count: int | None = None
    footprint: Tensor | None = None

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init__(
        self, kernel_size: Ints | None = None, stride: Ints | None = None, padding: Padding = 0, *,
        footprint: Footprint | None = None,
        dilation: Ints = 1, ceil_mode: bool = False, dims: Ints | None = None,
        padding_mode: PaddingMode = "ignore", min_count: int | None = None,
    ) -> None:  # fmt: skip
        self._keep(locals())

    def _keep(self, arguments: dict[str, Any]) -> None:
        Leaf.__init__(self)
        options = {name: value for name, value in arguments.items() if name in self._options}
        footprint = options.pop("footprint")
        check_options(**options)
        if footprint is not None:  # which stays on the CPU, and out of `state_dict`
            self.footprint = check.footprint(footprint, options["kernel_size"])
        elif options["kernel_size"] is None and options["dims"] is None:
            raise PoolError(NO_KERNEL_SIZE)
        elif options["dims"] is None and not check.is_sequence(options["kernel_size"]):
            raise without_dims(options["kernel_size"])
        for name, value in options.items():
            setattr(self, name, value)

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Any:
        options = {name: getattr(self, name) for name in self._options}
        return type(self)._function(input, mask=mask, **options)

    def extra_repr(self) -> str:
        values = {name: repr(getattr(self, name)) for name in self._options}
        if self.footprint is not None:
            values["footprint"] = f"<{int(self.footprint.sum())} of {tuple(self.footprint.shape)}>"
        hidden = [name for name in ("min_count", "footprint") if getattr(self, name) is None]
        return ", ".join(f"{name}={text}" for name, text in values.items() if name not in hidden)

    def __prepare_scriptable__(self) -> None:
        raise refuse_torchscript(type(self).__name__)


class Extreme(General):
    _options = (*General._options, "ties", "return_indices")

    def __init__(
        self, kernel_size: Ints | None = None, stride: Ints | None = None, padding: Padding = 0, *,
        footprint: Footprint | None = None,
        dilation: Ints = 1, ceil_mode: bool = False, dims: Ints | None = None,
        padding_mode: PaddingMode = "ignore", min_count: int | None = None,
        ties: Ties = "first", return_indices: bool = False,
    ) -> None:  # fmt: skip
        self._keep(locals())


class Average(General):
    _options = (*General._options, "count_include_pad", "divisor_override")

    def __init__(
        self, kernel_size: Ints | None = None, stride: Ints | None = None, padding: Padding = 0, *,
        footprint: Footprint | None = None,
        dilation: Ints = 1, ceil_mode: bool = False, dims: Ints | None = None,
        padding_mode: PaddingMode = "ignore", min_count: int | None = None,
        count_include_pad: bool = True, divisor_override: int | None = None,
    ) -> None:  # fmt: skip
        self._keep(locals())


class Variance(General):
    _options = (*General._options, "correction")

    def __init__(
        self, kernel_size: Ints | None = None, stride: Ints | None = None, padding: Padding = 0, *,
        footprint: Footprint | None = None,
        dilation: Ints = 1, ceil_mode: bool = False, dims: Ints | None = None,
        padding_mode: PaddingMode = "ignore", min_count: int | None = None,
        correction: float = 1,
    ) -> None:  # fmt: skip
        self._keep(locals())


class OfTwo(General):
    def forward(self, input: Tensor, other: Tensor, mask: Tensor | None = None) -> Any:  # type: ignore[override]
        options = {name: getattr(self, name) for name in self._options}
        return type(self)._function(input, other, mask=mask, **options)


class Covariance(OfTwo, Variance):
    pass


class Correlation(OfTwo):
    _options = (*General._options, "eps")

    def __init__(
        self, kernel_size: Ints | None = None, stride: Ints | None = None, padding: Padding = 0, *,
        footprint: Footprint | None = None,
        dilation: Ints = 1, ceil_mode: bool = False, dims: Ints | None = None,
        padding_mode: PaddingMode = "ignore", min_count: int | None = None,
        eps: float = 0.0,
    ) -> None:  # fmt: skip
        self._keep(locals())


class Median(General):
    _options = (*General._options, "return_indices")

    def __init__(
        self, kernel_size: Ints | None = None, stride: Ints | None = None, padding: Padding = 0, *,
        footprint: Footprint | None = None,
        dilation: Ints = 1, ceil_mode: bool = False, dims: Ints | None = None,
        padding_mode: PaddingMode = "ignore", min_count: int | None = None,
        return_indices: bool = False,
    ) -> None:  # fmt: skip
        self._keep(locals())


class Quantile(General):
    _options = ("q", *General._options, "interpolation")

    def __init__(
        self, q: float | Sequence[float] | Tensor, kernel_size: Ints | None = None,
        stride: Ints | None = None, padding: Padding = 0, *, footprint: Footprint | None = None,
        dilation: Ints = 1, ceil_mode: bool = False, dims: Ints | None = None,
        padding_mode: PaddingMode = "ignore", min_count: int | None = None,
        interpolation: Interpolation = "linear",
    ) -> None:  # fmt: skip
        self._keep(locals())

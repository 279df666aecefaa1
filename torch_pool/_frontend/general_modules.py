"""The modules of the general names: each keeps its function's options as attributes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor

from torch_pool._base.check import Ints, Padding, PaddingMode, PoolError, Ties
from torch_pool._frontend.fallback import refuse_torchscript
from torch_pool._frontend.modules import Leaf, check_options


class General(Leaf):
    _function: ClassVar[Callable[..., Any]]
    _options: ClassVar[tuple[str, ...]] = (
        *("kernel_size", "stride", "padding"),
        *("dilation", "ceil_mode", "dims", "padding_mode", "min_count"),
    )
    min_count: int | None = None  # which modules pickled by release 0.1.0 lack

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init__(
        self, kernel_size: Ints | None, stride: Ints | None = None, padding: Padding = 0, *,
        dilation: Ints = 1, ceil_mode: bool = False, dims: Ints | None = None,
        padding_mode: PaddingMode = "ignore", min_count: int | None = None,
    ) -> None:  # fmt: skip
        self._keep(locals())

    def _keep(self, arguments: dict[str, Any]) -> None:
        Leaf.__init__(self)
        options = {name: value for name, value in arguments.items() if name in self._options}
        check_options(**options)
        if options["kernel_size"] is None and options["dims"] is None:
            raise PoolError(
                "kernel_size=None pools the whole of each dimension in dims, got dims=None"
            )
        for name, value in options.items():
            setattr(self, name, value)

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Any:
        options = {name: getattr(self, name) for name in self._options}
        return type(self)._function(input, mask=mask, **options)

    def extra_repr(self) -> str:
        shown = [
            name for name in self._options if name != "min_count" or self.min_count is not None
        ]
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)

    def __prepare_scriptable__(self) -> None:
        raise refuse_torchscript(type(self).__name__)


class Extreme(General):
    _options = (*General._options, "ties", "return_indices")

    def __init__(
        self, kernel_size: Ints | None, stride: Ints | None = None, padding: Padding = 0, *,
        dilation: Ints = 1, ceil_mode: bool = False, dims: Ints | None = None,
        padding_mode: PaddingMode = "ignore", min_count: int | None = None,
        ties: Ties = "first", return_indices: bool = False,
    ) -> None:  # fmt: skip
        self._keep(locals())


class Average(General):
    _options = (*General._options, "count_include_pad", "divisor_override")

    def __init__(
        self, kernel_size: Ints | None, stride: Ints | None = None, padding: Padding = 0, *,
        dilation: Ints = 1, ceil_mode: bool = False, dims: Ints | None = None,
        padding_mode: PaddingMode = "ignore", min_count: int | None = None,
        count_include_pad: bool = True, divisor_override: int | None = None,
    ) -> None:  # fmt: skip
        self._keep(locals())


class Variance(General):
    _options = (*General._options, "correction")

    def __init__(
        self, kernel_size: Ints | None, stride: Ints | None = None, padding: Padding = 0, *,
        dilation: Ints = 1, ceil_mode: bool = False, dims: Ints | None = None,
        padding_mode: PaddingMode = "ignore", min_count: int | None = None,
        correction: float = 1,
    ) -> None:  # fmt: skip
        self._keep(locals())


class Median(General):
    _options = (*General._options, "return_indices")

    def __init__(
        self, kernel_size: Ints | None, stride: Ints | None = None, padding: Padding = 0, *,
        dilation: Ints = 1, ceil_mode: bool = False, dims: Ints | None = None,
        padding_mode: PaddingMode = "ignore", min_count: int | None = None,
        return_indices: bool = False,
    ) -> None:  # fmt: skip
        self._keep(locals())

"""What the modules of one family share, whatever their rank."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from torch_pool._base.check import Ints, Padding, PaddingMode, Ties
from torch_pool._frontend.fallback import beyond_torch, refuse_torchscript


def _renamed(function: Any, name: str) -> Callable[..., Any]:
    """A copy of a function: TorchScript files a method under the function's own name."""
    copy = FunctionType(function.__code__, function.__globals__, name, function.__defaults__)
    copy.__annotations__ = function.__annotations__
    return copy


class DropIn(nn.Module):
    """Comes before a torch class among the bases. `convert` gives a module our class without
    calling `__init__`, so every further option has its default on the class.

    TorchScript compiles `_stock_forward`, torch's own. It takes a return annotation literally, so a
    `forward` whose type depends on `return_indices` cannot have one.
    """

    _function: ClassVar[Callable[..., Any]]
    _stock: ClassVar[type[nn.Module]]
    _stock_forward: ClassVar[Callable[..., Any]]

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if cls.__module__ == "torch_pool.nn":
            cls._stock = getattr(nn, cls.__name__)
            cls._stock_forward = _renamed(cls._stock.forward, "_stock_forward")

    def __prepare_scriptable__(self) -> "DropIn":
        if obstacle := self._beyond_torch():
            raise refuse_torchscript(obstacle)
        return self

    def _beyond_torch(self) -> str | None:
        return beyond_torch(type(self)._function, vars(self))

    def _further_options(self) -> dict[str, Any]:
        """The options that torch's class lacks, with their defaults."""
        defaults = type(self)._function.__wrapped__.__kwdefaults__ or {}  # type: ignore[attr-defined]
        return {name: default for name, default in defaults.items() if name != "mask"}

    def extra_repr(self) -> str:
        options = self._further_options().items()
        changed = [
            f"{k}={getattr(self, k)!r}" for k, default in options if getattr(self, k) != default
        ]
        return ", ".join([super().extra_repr(), *changed])


class Max(DropIn):
    padding_mode = "ignore"
    ties = "first"

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        dilation: Ints = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
        *,
        padding_mode: PaddingMode = "ignore",
        ties: Ties = "first",
    ) -> None:
        super().__init__(kernel_size, stride, padding, dilation, return_indices, ceil_mode)
        self.padding_mode, self.ties = padding_mode, ties

    def forward(self, input: Tensor, mask: Tensor | None = None):  # type: ignore[no-untyped-def]
        if torch.jit.is_scripting():
            assert mask is None, "TorchScript holds only torch's own pooling, which has no mask"
            return self._stock_forward(input)
        else:
            return type(self)._function(
                input,
                self.kernel_size,
                self.stride,
                self.padding,
                self.dilation,
                self.ceil_mode,
                self.return_indices,
                padding_mode=self.padding_mode,
                mask=mask,
                ties=self.ties,
            )


class Avg(DropIn):
    divisor_override: int | None = None
    padding: Any
    dilation: Any = 1
    padding_mode = "ignore"

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        dilation: Ints = 1,
        padding_mode: PaddingMode = "ignore",
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)
        if isinstance(padding, str):  # torch's AvgPool1d makes a tuple of its letters
            self.padding = padding
        self.divisor_override = divisor_override
        self.dilation, self.padding_mode = dilation, padding_mode

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        if torch.jit.is_scripting():
            assert mask is None, "TorchScript holds only torch's own pooling, which has no mask"
            return self._stock_forward(input)
        else:
            return type(self)._function(
                input,
                self.kernel_size,
                self.stride,
                self.padding,
                self.ceil_mode,
                self.count_include_pad,
                divisor_override=self.divisor_override,
                dilation=self.dilation,
                padding_mode=self.padding_mode,
                mask=mask,
            )


class AdaptiveMax(DropIn):
    def forward(self, input: Tensor):  # type: ignore[no-untyped-def]
        if torch.jit.is_scripting():
            return self._stock_forward(input)
        else:
            return type(self)._function(input, self.output_size, self.return_indices)


class AdaptiveAvg(DropIn):
    def forward(self, input: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return self._stock_forward(input)
        else:
            return type(self)._function(input, self.output_size)


class Unpool(DropIn):
    def forward(
        self, input: Tensor, indices: Tensor, output_size: list[int] | None = None
    ) -> Tensor:
        if torch.jit.is_scripting():
            return self._stock_forward(input, indices, output_size)
        else:
            return type(self)._function(
                input, indices, self.kernel_size, self.stride, self.padding, output_size
            )


class Lp(DropIn):
    norm_type: float

    def forward(self, input: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return self._stock_forward(input)
        else:
            return type(self)._function(
                input, float(self.norm_type), self.kernel_size, self.stride, self.ceil_mode
            )


class General(nn.Module):
    _function: ClassVar[Callable[..., Any]]
    _options: ClassVar[tuple[str, ...]] = (
        "kernel_size",
        "stride",
        "padding",
        "dilation",
        "ceil_mode",
        "dims",
        "padding_mode",
    )

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        *,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        dims: Ints | None = None,
        padding_mode: PaddingMode = "ignore",
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.dilation, self.ceil_mode, self.dims = dilation, ceil_mode, dims
        self.padding_mode = padding_mode

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Any:
        options = {name: getattr(self, name) for name in self._options}
        return type(self)._function(input, mask=mask, **options)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._options)

    def __prepare_scriptable__(self) -> None:
        raise refuse_torchscript(type(self).__name__)


class GeneralExtreme(General):
    _options = (*General._options, "ties", "return_indices")

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        *,
        ties: Ties = "first",
        return_indices: bool = False,
        **window: Any,
    ) -> None:
        super().__init__(kernel_size, stride, padding, **window)
        self.ties, self.return_indices = ties, return_indices


class GeneralAverage(General):
    _options = (*General._options, "count_include_pad", "divisor_override")

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        *,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        **window: Any,
    ) -> None:
        super().__init__(kernel_size, stride, padding, **window)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

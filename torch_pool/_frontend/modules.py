"""What the drop-in modules of one family share, whatever their rank."""

from __future__ import annotations

import copy
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor, fx, nn

from torch_pool._base import check
from torch_pool._base.check import Ints, Padding, PaddingMode, Ties
from torch_pool._base.torch_private import is_root_of_script
from torch_pool._frontend import exported, tracing
from torch_pool._frontend.fallback import beyond_torch, further_options, refuse_torchscript

_OPTIONAL = ("kernel_size", "stride", "dims", "divisor_override", "min_count")


def _for_torchscript(forward: Any, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy of torch's `forward` that calls this function in place of torch's of that name.

    TorchScript files a method under the function's own name, so the copy has a new one.
    """
    functions = ModuleType("functional")
    setattr(functions, name, function)
    names = forward.__globals__ | {"F": functions}
    method = FunctionType(forward.__code__, names, "_stock_forward", forward.__defaults__)
    method.__annotations__ = forward.__annotations__
    return method


def check_options(**options: Any) -> None:
    """Refuses what would be wrong for any input."""
    for name, value in options.items():
        if name == "padding" and isinstance(value, str):
            check.choice(name, value, check.NAMED_PADDINGS)
        elif name == "padding":
            for entry in check.entries_of(name, value):
                check.padding_pair(entry)
        elif name in ("padding_mode", "ties"):
            check.choice(name, value, check.TIES if name == "ties" else check.PADDING_MODES)
        elif name in ("ceil_mode", "return_indices", "count_include_pad"):
            check.flag(name, value)
        elif value is None and name in _OPTIONAL:
            continue
        elif name == "q":
            check.quantiles(value)
        elif name == "interpolation":
            check.choice(name, value, check.INTERPOLATIONS)
        elif name == "divisor_override":
            check.divisor(value)
        elif name in ("correction", "eps", "min_count"):
            getattr(check, name)(value)
        else:
            for entry in check.entries_of(name, value):
                check.integer(name, entry) if name == "dims" else check.bounded(name, entry, 1)


def _wider(padding: Any) -> Any:
    """The padding if it has a form that torch lacks. torch's own arguments wait for the call."""
    nested = any(map(check.is_sequence, check.entries_of("padding", padding)))
    return padding if nested or isinstance(padding, str) else 0


class Leaf(nn.Module):
    """`torch.fx` records it as one call, if it would do so for torch's own class."""

    _stock: ClassVar[type[nn.Module]] = nn.Identity

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        first = args[0] if args else kwargs.get("input")
        if isinstance(first, fx.Proxy) and isinstance(first.tracer, fx.Tracer):
            tracer, ours = first.tracer, type(self).__module__ == "torch_pool.nn"
            path = tracer.path_of_module(self)
            stock = object.__new__(self._stock)
            vars(stock).update(vars(self))
            if ours and tracer.is_leaf_module(stock, path):

                def record(*args: Any, **kwargs: Any) -> Any:
                    return tracer.create_proxy("call_module", path, args, kwargs)

                return tracer.call_module(self, record, args, kwargs)
        return super().__call__(*args, **kwargs)


def _unmasked_forward(self, input: Tensor):  # type: ignore[no-untyped-def]
    return self._stock_forward(input)


class DropIn(Leaf):
    """Comes before a torch class among the bases. A pickled module may lack the further options,
    so each has its default on the class.

    TorchScript compiles `_stock_forward`, torch's own. It takes a return annotation literally, so a
    `forward` whose type depends on `return_indices` cannot have one.
    """

    _function: ClassVar[Callable[..., Any]]
    _rank: ClassVar[int]
    _stock_forward: ClassVar[Callable[..., Any]]
    _finite_forward: ClassVar[Callable[..., Any]]  # the same for a converted module
    _call_for: ClassVar[Callable[..., Any]]  # `forward`, for a module of our class or of torch's

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if cls.__module__ == "torch_pool.nn":
            cls._stock = getattr(nn, cls.__name__)
            forward, name = cls._stock.forward, cls._function.__name__
            cls._stock_forward = _for_torchscript(forward, name, cls._function)
            cls._finite_forward = _for_torchscript(
                forward, name, tracing.FOR_FINITE.get(name, cls._function)
            )
            cls._rank = int(name[-2])

    def forward(self, input: Tensor):  # type: ignore[no-untyped-def]
        if torch.jit.is_scripting():
            return self._stock_forward(input)
        else:
            return self._call_for(self, input)

    def __prepare_scriptable__(self) -> DropIn:
        self._check_scriptable(self)
        if type(self).forward not in (Max.forward, Avg.forward) or not is_root_of_script():
            return self
        # The ONNX exporter cannot leave out an argument, so a scripted root has no mask.
        twin = copy.copy(self)
        twin.__class__ = type(type(self).__name__, (type(self),), {"forward": _unmasked_forward})
        return twin

    @classmethod
    def _check_scriptable(cls, module: nn.Module) -> nn.Module:
        if obstacle := beyond_torch(cls._function, vars(module)):
            raise refuse_torchscript(obstacle)
        return module

    @classmethod
    def _exports_as_stock(cls, module: Any, input: Tensor) -> bool:
        """For a converted module. If not, it exports as our function does."""
        return False

    @classmethod
    def _further_options(cls) -> dict[str, Any]:
        """The options that torch's class lacks, with their defaults."""
        defaults = further_options(cls._function)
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
        check_options(padding=_wider(padding), padding_mode=padding_mode, ties=ties)
        super().__init__(kernel_size, stride, padding, dilation, return_indices, ceil_mode)
        self.padding_mode, self.ties = padding_mode, ties

    def forward(self, input: Tensor, mask: Tensor | None = None):  # type: ignore[no-untyped-def]
        if torch.jit.is_scripting():
            assert mask is None, "TorchScript holds only torch's own pooling, which has no mask"
            return self._stock_forward(input)
        else:
            return self._call_for(self, input, mask)

    @classmethod
    def _call_for(cls, module: Any, input: Tensor, mask: Tensor | None = None) -> Any:
        return cls._function(
            input,
            module.kernel_size,
            module.stride,
            module.padding,
            module.dilation,
            module.ceil_mode,
            module.return_indices,
            padding_mode=module.padding_mode,
            mask=mask,
            ties=module.ties,
        )

    @classmethod
    def _exports_as_stock(cls, module: Any, input: Tensor) -> bool:
        window = (module.kernel_size, module.stride, module.padding, module.dilation)
        is_plain = module.padding_mode == "ignore" and module.ties == "first"
        return is_plain and exported.leaves_max(
            input, cls._rank, (*window, module.ceil_mode), module.return_indices, finite=True
        )


class Avg(DropIn):
    if TYPE_CHECKING:  # TorchScript cannot read these annotations
        divisor_override: int | None
        padding: Any
        dilation: Any
    divisor_override = None
    dilation = 1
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
        check_options(padding=_wider(padding), dilation=dilation, padding_mode=padding_mode)
        if self._stock is nn.AvgPool1d:  # the others have it in torch too
            check_options(divisor_override=divisor_override)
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
            return self._call_for(self, input, mask)

    @classmethod
    def _call_for(cls, module: Any, input: Tensor, mask: Tensor | None = None) -> Any:
        return cls._function(
            input,
            module.kernel_size,
            module.stride,
            module.padding,
            module.ceil_mode,
            module.count_include_pad,
            divisor_override=module.divisor_override,
            dilation=module.dilation,
            padding_mode=module.padding_mode,
            mask=mask,
        )

    @classmethod
    def _exports_as_stock(cls, module: Any, input: Tensor) -> bool:
        window = (module.kernel_size, module.stride, module.padding, module.dilation)
        divisor = (module.count_include_pad, module.divisor_override)
        return module.padding_mode == "ignore" and exported.leaves_average(
            input, cls._rank, (*window, module.ceil_mode), *divisor, finite=True
        )


class AdaptiveMax(DropIn):
    @classmethod
    def _call_for(cls, module: Any, input: Tensor) -> Any:
        return cls._function(input, module.output_size, module.return_indices)

    @classmethod
    def _exports_as_stock(cls, module: Any, input: Tensor) -> bool:
        return exported.leaves_adaptive(
            input, cls._rank, module.output_size, False, module.return_indices, finite=True
        )


class AdaptiveAvg(DropIn):
    @classmethod
    def _call_for(cls, module: Any, input: Tensor) -> Any:
        return cls._function(input, module.output_size)

    @classmethod
    def _exports_as_stock(cls, module: Any, input: Tensor) -> bool:
        return exported.leaves_adaptive(
            input, cls._rank, module.output_size, True, False, finite=True
        )


class Unpool(DropIn):
    def forward(  # type: ignore[override]
        self, input: Tensor, indices: Tensor, output_size: list[int] | None = None
    ) -> Tensor:
        if torch.jit.is_scripting():
            return self._stock_forward(input, indices, output_size)
        else:
            return self._call_for(self, input, indices, output_size)

    @classmethod
    def _call_for(cls, module: Any, input: Tensor, indices: Tensor, output_size: Any = None) -> Any:
        window = (module.kernel_size, module.stride, module.padding)
        return cls._function(input, indices, *window, output_size)


class Lp(DropIn):
    @classmethod
    def _call_for(cls, module: Any, input: Tensor) -> Any:
        window = (module.kernel_size, module.stride, module.ceil_mode)
        return cls._function(input, float(module.norm_type), *window)


class FractionalMax(DropIn):
    @classmethod
    def _call_for(cls, module: Any, input: Tensor) -> Any:
        sizes = (module.kernel_size, module.output_size, module.output_ratio)
        return cls._function(input, *sizes, module.return_indices, module._random_samples)

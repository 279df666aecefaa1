"""The `forward` that `convert` sets on a module of torch's own class."""

import functools
from types import FunctionType, MethodType
from typing import Any

from torch import nn

from torch_pool._frontend.modules import DropIn


def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
    return self.ours._call_for(self.module, *args, **kwargs)


@functools.cache
def _forward_over(stock: FunctionType) -> Any:
    """To TorchScript and to `inspect`, it is torch's own `forward` over our function."""
    function: Any = FunctionType(forward.__code__, stock.__globals__)
    function.__wrapped__ = stock
    return function


class Converted:
    """Holds the methods. One bound to the module itself would be torch's again once unpickled."""

    def __init__(self, module: nn.Module, ours: type[DropIn]) -> None:
        self.module, self.ours = module, ours

    @property
    def forward(self) -> MethodType:
        return MethodType(_forward_over(self.ours._stock_forward), self)

    def check_scriptable(self) -> nn.Module:
        return self.ours._check_scriptable(self.module)

"""The methods that `convert` sets on a module of torch's own class."""

import functools
from types import FunctionType, MethodType
from typing import Any

from torch import nn
from torch.compiler import is_dynamo_compiling
from torch.jit import is_tracing

from torch_pool._base.torch_private import is_exporting
from torch_pool._frontend import exported
from torch_pool._frontend.modules import DropIn

# The name of each method on the module, and on Converted. Python and torch look the last two up on
# the module when they copy it, so each copy can get methods that read its own attributes.
_METHODS = {
    "forward": "forward",
    "__prepare_scriptable__": "check_scriptable",
    "__reduce_ex__": "reduce",
    "_replicate_for_data_parallel": "replicate",
}


def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
    return self.call(*args, **kwargs)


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
        vars(module).update({name: getattr(self, own) for name, own in _METHODS.items()})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.3.0 pickled this object, and a module with only the first two methods."""
        Converted.__init__(self, **state)

    @staticmethod
    def of(module: nn.Module) -> "Converted | None":
        owner = getattr(vars(module).get("forward"), "__self__", None)
        return owner if isinstance(owner, Converted) else None

    @classmethod
    def blank(cls, kind: type[nn.Module], ours: type[DropIn]) -> nn.Module:
        """A converted module that still lacks its state."""
        return cls(kind.__new__(kind), ours).module

    def without_methods(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """A method that another tool has put in the place of ours stays."""
        return {
            name: value
            for name, value in attributes.items()
            if name not in _METHODS or not isinstance(getattr(value, "__self__", None), Converted)
        }

    @property
    def forward(self) -> MethodType:
        return MethodType(_forward_over(self.ours._finite_forward), self)

    def call(self, *args: Any, **kwargs: Any) -> Any:
        """In a graph that leaves Python, it is torch's node if that is right for finite inputs."""
        module, ours = self.module, self.ours
        if is_exporting():
            if len(args) == 1 and not kwargs and ours._exports_as_stock(module, args[0]):
                return exported.mark_as_torchs(type(module).forward(module, args[0]))
        elif not is_dynamo_compiling() and is_tracing() and len(args) == 1 and not kwargs:
            return ours._finite_forward(self.check_scriptable(), args[0])
        return ours._call_for(module, *args, **kwargs)

    def check_scriptable(self) -> nn.Module:
        return self.ours._check_scriptable(self.module)

    def reduce(self, protocol: int) -> tuple[Any, ...]:
        state = self.without_methods(self.module.__getstate__())
        return self.blank, (type(self.module), self.ours), state

    def replicate(self) -> nn.Module:
        replica = type(self.module)._replicate_for_data_parallel(self.module)
        others = self.without_methods(vars(replica))
        vars(type(self)(replica, self.ours).module).update(others)
        return replica

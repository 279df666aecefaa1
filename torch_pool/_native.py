"""The back end of our own kernels. `_portable` has the same functions, and documents them."""

from torch import Tensor

from torch_pool._errors import PoolError
from torch_pool._ops import call, call_alone
from torch_pool._windows import Windows


def extreme(cells: Tensor, windows: Windows, minimum: bool) -> Tensor:
    return call_alone("extreme", cells, windows.flat, windows.order, minimum)


def extreme_offsets(cells: Tensor, windows: Windows, minimum: bool) -> tuple[Tensor, Tensor]:
    return call("extreme_offsets", cells, windows.flat, windows.order, minimum)


def indices(offsets: Tensor, windows: Windows) -> Tensor:
    return call("indices", offsets, windows.flat, windows.order)


def gather(cells: Tensor, offsets: Tensor, windows: Windows) -> Tensor:
    return call("gather", cells, offsets, windows.flat, windows.order)


def scatter(values: Tensor, offsets: Tensor, windows: Windows) -> Tensor:
    return call("scatter", values, offsets, windows.flat, windows.order)


def total(cells: Tensor, windows: Windows, counting: int, divisor: int) -> Tensor:
    return call_alone("sum", cells, windows.flat, windows.order, counting, divisor)


def spread(values: Tensor, windows: Windows, counting: int, divisor: int) -> Tensor:
    return call("spread", values, windows.flat, windows.order, counting, divisor)


def tied_total(cells: Tensor, cell_keys: Tensor, window_keys: Tensor, windows: Windows) -> Tensor:
    return call("tied_sum", cells, cell_keys, window_keys, windows.flat, windows.order)


def tied_spread(values: Tensor, cell_keys: Tensor, window_keys: Tensor, windows: Windows) -> Tensor:
    return call("tied_spread", values, cell_keys, window_keys, windows.flat, windows.order)


def put(values: Tensor, positions: Tensor, windows: Windows) -> Tensor:
    try:
        return call("put", values, positions, windows.flat, windows.order)
    except RuntimeError as error:  # only the kernel looks at the indices
        if str(error).startswith("indices must be"):
            raise PoolError(str(error)) from None
        raise

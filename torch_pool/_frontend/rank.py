"""Each element's rank within its own window."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from torch_pool._base.check import Footprint, Ints, Padding, PaddingMode, PoolError
from torch_pool._base.symbolic import statically_known
from torch_pool._frontend import general
from torch_pool._frontend.entry import public
from torch_pool._reductions.rank import OWN_RANK


@public
def rank_pool(
    input: Tensor,
    kernel_size: Ints | None = None,
    padding: Padding = "causal",
    *,
    dilation: Ints = 1,
    dims: Ints | None = None,
    padding_mode: PaddingMode = "ignore",
    mask: Tensor | None = None,
    footprint: Footprint | None = None,
    min_count: int | None = None,
    method: str = "average",
    ascending: bool = True,
    pct: bool = False,
) -> Tensor:
    """Ranks count from 1. `method`, `ascending` and `pct` are those of pandas's `rank`.

    The stride is 1, and the padding must leave each element a tap of the window at its position.
    A masked element, and one whose window holds a NaN, gives NaN. Integers give float64.
    """
    window = (footprint, kernel_size, 1, padding, dilation, False, dims)
    own: dict[str, Any] = {"method": method, "ascending": ascending, "pct": pct}
    call = general.pool(OWN_RANK, input, mask, window, padding_mode, min_count, **own)
    for axis in call.pooling.windows.axes:
        is_own = (axis.before + axis.after + 1 == axis.span()) & (axis.before % axis.dilation == 0)
        if not is_own and not statically_known(axis.input_size == 0):
            raise PoolError(f"padding must put each element in its own window, got {padding!r}")
    return call

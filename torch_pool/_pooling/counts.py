"""`min_count`: what becomes of windows with too few elements."""

import math
from typing import Any

import torch
from torch import Tensor

from torch_pool._backends.portable.elementwise import kept_where
from torch_pool._base import check
from torch_pool._base.check import PoolError
from torch_pool._base.symbolic import statically_known
from torch_pool._base.torch_private import is_plain
from torch_pool._geometry.memory_order import in_order
from torch_pool._geometry.options import ONE, Elements
from torch_pool._geometry.taps import tap_counts
from torch_pool._geometry.windows import ELEMENTS, PADDED, Windows, input_shape_of
from torch_pool._pooling.pooler import pooler_for


def _too_few(like: Tensor, windows: Windows, elements: Elements, min_count: Any) -> Tensor:
    """Which windows those are. It broadcasts wherever the mask does."""
    min_count = check.min_count(min_count)
    if not like.is_floating_point():
        raise PoolError(f"min_count={min_count} needs a result that can be NaN, got {like.dtype}")
    mode, mask = elements
    # Floats are quicker, as long as they count exactly.
    is_small = statically_known(math.prod([axis.kernel for axis in windows.axes]) <= 2**24)
    dtype = torch.float32 if is_small else torch.float64
    counts = tap_counts(windows, ELEMENTS if mode == "ignore" else PADDED, like.device, dtype)
    if mask is None:
        return counts < min_count
    hidden = (~mask).expand(input_shape_of(mask.shape, windows))
    missing = pooler_for(hidden).sum(
        hidden, windows, Elements(mode, None), ONE if is_small else None
    )
    return missing > counts - min_count


def _filled(tensor: Tensor, where: Tensor, value: float, windows: Windows) -> Tensor:
    if is_plain(tensor) and not tensor.requires_grad:
        return tensor.masked_fill_(where, value)
    return in_order(kept_where(~where, tensor, value), windows.order)


def require_elements(result: Any, windows: Windows, elements: Elements, min_count: Any) -> Any:
    """A fresh result, perhaps with indices, with NaN and -1 in those windows."""
    if min_count is None:
        return result
    values = result[0] if isinstance(result, tuple) else result
    too_few = _too_few(values, windows, elements, min_count)
    # As a view, it is not taken for one operator's own result; see Note [Shortcuts].
    values = _filled(values.view_as(values), too_few, math.nan, windows)
    if isinstance(result, tuple):
        return values, _filled(result[1], too_few, -1, windows)
    return values


def gradient_of_required(
    grad_output: Tensor, windows: Windows, elements: Elements, min_count: Any
) -> Tensor:
    """The transpose of `require_elements`."""
    if min_count is None:
        return grad_output
    return kept_where(~_too_few(grad_output, windows, elements, min_count), grad_output, 0)

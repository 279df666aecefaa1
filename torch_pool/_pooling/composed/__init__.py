"""A `Pooler` for any back end: masks, padding modes and tie rules, composed from its operators."""

from torch_pool._pooling.composed.extremes import extreme, extreme_backward, switches
from torch_pool._pooling.composed.statistics import median, variance
from torch_pool._pooling.composed.sums import sum, sum_backward

__all__ = ["extreme", "extreme_backward", "median", "sum", "sum_backward", "switches", "variance"]

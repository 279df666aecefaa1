"""Pooling modules. Each drop-in is a subclass of its `torch.nn` namesake.

All read their attributes at call time. Pickles name these classes, so they stay in this module.
"""

from torch import nn as _nn

from torch_pool import functional as _functional
from torch_pool._frontend import converted as _converted
from torch_pool._frontend import general_modules as _general
from torch_pool._frontend import modules as _modules

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "CorrPool",
    "CovPool",
    "FractionalMaxPool2d",
    "FractionalMaxPool3d",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "MaxPool",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
    "MedianPool",
    "MinPool",
    "ModePool",
    "QuantilePool",
    "StdPool",
    "SumPool",
    "VarPool",
]


class _Converted(_converted.Converted):
    """What `convert` sets on a module, under the name that pickles know."""


class MaxPool(_general.Extreme):
    """`functional.max_pool` as a module; `forward` takes the mask."""

    _function = staticmethod(_functional.max_pool)


class MinPool(_general.Extreme):
    """`functional.min_pool` as a module; `forward` takes the mask."""

    _function = staticmethod(_functional.min_pool)


class SumPool(_general.General):
    """`functional.sum_pool` as a module; `forward` takes the mask."""

    _function = staticmethod(_functional.sum_pool)


class AvgPool(_general.Average):
    """`functional.avg_pool` as a module; `forward` takes the mask."""

    _function = staticmethod(_functional.avg_pool)


class QuantilePool(_general.Quantile):
    """`functional.quantile_pool` as a module; `forward` takes the mask."""

    _function = staticmethod(_functional.quantile_pool)


class ModePool(_general.General):
    """`functional.mode_pool` as a module; `forward` takes the mask."""

    _function = staticmethod(_functional.mode_pool)


class VarPool(_general.Variance):
    """`functional.var_pool` as a module; `forward` takes the mask."""

    _function = staticmethod(_functional.var_pool)


class StdPool(_general.Variance):
    """`functional.std_pool` as a module; `forward` takes the mask."""

    _function = staticmethod(_functional.std_pool)


class CovPool(_general.Covariance):
    """`functional.cov_pool` as a module; `forward` takes both inputs and the mask."""

    _function = staticmethod(_functional.cov_pool)


class CorrPool(_general.Correlation):
    """`functional.corr_pool` as a module; `forward` takes both inputs and the mask."""

    _function = staticmethod(_functional.corr_pool)


class MedianPool(_general.Median):
    """`functional.median_pool` as a module; `forward` takes the mask."""

    _function = staticmethod(_functional.median_pool)


class MaxPool1d(_modules.Max, _nn.MaxPool1d):
    """`torch.nn.MaxPool1d`, with the further options of `MaxPool`."""

    _function = staticmethod(_functional.max_pool1d)


class MaxPool2d(_modules.Max, _nn.MaxPool2d):
    """`torch.nn.MaxPool2d`, with the further options of `MaxPool`."""

    _function = staticmethod(_functional.max_pool2d)


class MaxPool3d(_modules.Max, _nn.MaxPool3d):
    """`torch.nn.MaxPool3d`, with the further options of `MaxPool`."""

    _function = staticmethod(_functional.max_pool3d)


class AvgPool1d(_modules.Avg, _nn.AvgPool1d):
    """`torch.nn.AvgPool1d`, with the further options of `AvgPool`."""

    _function = staticmethod(_functional.avg_pool1d)


class AvgPool2d(_modules.Avg, _nn.AvgPool2d):
    """`torch.nn.AvgPool2d`, with the further options of `AvgPool`."""

    _function = staticmethod(_functional.avg_pool2d)


class AvgPool3d(_modules.Avg, _nn.AvgPool3d):
    """`torch.nn.AvgPool3d`, with the further options of `AvgPool`."""

    _function = staticmethod(_functional.avg_pool3d)


class AdaptiveMaxPool1d(_modules.AdaptiveMax, _nn.AdaptiveMaxPool1d):
    """`torch.nn.AdaptiveMaxPool1d`."""

    _function = staticmethod(_functional.adaptive_max_pool1d)


class AdaptiveMaxPool2d(_modules.AdaptiveMax, _nn.AdaptiveMaxPool2d):
    """`torch.nn.AdaptiveMaxPool2d`."""

    _function = staticmethod(_functional.adaptive_max_pool2d)


class AdaptiveMaxPool3d(_modules.AdaptiveMax, _nn.AdaptiveMaxPool3d):
    """`torch.nn.AdaptiveMaxPool3d`."""

    _function = staticmethod(_functional.adaptive_max_pool3d)


class AdaptiveAvgPool1d(_modules.AdaptiveAvg, _nn.AdaptiveAvgPool1d):
    """`torch.nn.AdaptiveAvgPool1d`."""

    _function = staticmethod(_functional.adaptive_avg_pool1d)


class AdaptiveAvgPool2d(_modules.AdaptiveAvg, _nn.AdaptiveAvgPool2d):
    """`torch.nn.AdaptiveAvgPool2d`."""

    _function = staticmethod(_functional.adaptive_avg_pool2d)


class AdaptiveAvgPool3d(_modules.AdaptiveAvg, _nn.AdaptiveAvgPool3d):
    """`torch.nn.AdaptiveAvgPool3d`."""

    _function = staticmethod(_functional.adaptive_avg_pool3d)


class MaxUnpool1d(_modules.Unpool, _nn.MaxUnpool1d):
    """`torch.nn.MaxUnpool1d`."""

    _function = staticmethod(_functional.max_unpool1d)


class MaxUnpool2d(_modules.Unpool, _nn.MaxUnpool2d):
    """`torch.nn.MaxUnpool2d`."""

    _function = staticmethod(_functional.max_unpool2d)


class MaxUnpool3d(_modules.Unpool, _nn.MaxUnpool3d):
    """`torch.nn.MaxUnpool3d`."""

    _function = staticmethod(_functional.max_unpool3d)


class LPPool1d(_modules.Lp, _nn.LPPool1d):
    """`torch.nn.LPPool1d`."""

    _function = staticmethod(_functional.lp_pool1d)


class LPPool2d(_modules.Lp, _nn.LPPool2d):
    """`torch.nn.LPPool2d`."""

    _function = staticmethod(_functional.lp_pool2d)


class LPPool3d(_modules.Lp, _nn.LPPool3d):
    """`torch.nn.LPPool3d`."""

    _function = staticmethod(_functional.lp_pool3d)


class FractionalMaxPool2d(_modules.FractionalMax, _nn.FractionalMaxPool2d):
    """`torch.nn.FractionalMaxPool2d`."""

    _function = staticmethod(_functional.fractional_max_pool2d)


class FractionalMaxPool3d(_modules.FractionalMax, _nn.FractionalMaxPool3d):
    """`torch.nn.FractionalMaxPool3d`."""

    _function = staticmethod(_functional.fractional_max_pool3d)

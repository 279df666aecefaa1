"""What is measured."""

import dataclasses
import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor


@dataclasses.dataclass(frozen=True)
class Workload:
    name: str
    op: str
    shape: tuple[int, ...]
    kernel_size: Any
    stride: Any
    padding: Any = 0
    options: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def rank(self) -> int:
        return len(self.shape) - 2

    def function(self, library: ModuleType) -> Callable[[Tensor], Tensor]:
        """The public call in `torch.nn.functional` or `torch_pool.functional`."""
        window = {"kernel_size": self.kernel_size, "stride": self.stride, "padding": self.padding}
        pool = getattr(library, f"{self.op}_pool{self.rank}d")
        return functools.partial(pool, **window, **self.options)

    def each(self, value: Any) -> list[int]:
        return [value] * self.rank if isinstance(value, int) else list(value)


def channels_last(tensor: Tensor) -> Tensor:
    return tensor.movedim(1, -1).clone(memory_format=torch.contiguous_format).movedim(-1, 1)


LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "default": Tensor.contiguous,
    "channels-last": channels_last,
}

# Layers of well-known networks, at the sizes they train or run at.
NETWORKS = [
    Workload("resnet_stem", "max", (8, 64, 112, 112), 3, 2, 1),
    Workload("vgg", "max", (8, 128, 112, 112), 2, 2),
    Workload("vgg_late", "max", (32, 512, 14, 14), 2, 2),
    Workload("googlenet", "max", (8, 192, 56, 56), 3, 2, 0, {"ceil_mode": True}),
    Workload("googlenet_late", "max", (16, 832, 7, 7), 3, 1, 1),
    Workload("yolo_sppf", "max", (16, 128, 20, 20), 5, 1, 2),
    Workload("centernet_peaks", "max", (1, 80, 128, 128), 3, 1, 1),
    Workload("superpoint_peaks", "max", (1, 1, 768, 1024), 9, 1, 4),
    Workload("mask_dilation", "max", (1, 3, 512, 512), 31, 1, 15),
    Workload("unet3d", "max", (1, 32, 64, 64, 64), 2, 2),
    Workload("cldice3d", "max", (2, 1, 96, 96, 96), 3, 1, 1),
    Workload("snapkv", "max", (1, 32, 31468), 7, 1, 3),
    Workload("inception", "avg", (8, 192, 35, 35), 3, 1, 1),
    Workload("densenet", "avg", (8, 128, 56, 56), 2, 2),
    Workload("poolformer", "avg", (8, 64, 56, 56), 3, 1, 1, {"count_include_pad": False}),
    Workload("pranet_loss", "avg", (4, 1, 352, 352), 31, 1, 15),
    Workload("autoformer_trend", "avg", (32, 512, 120), 25, 1),
]

# Shapes of no particular network, to show that the gains are general.
OTHERS = [
    Workload("odd_55_s2", "max", (8, 96, 55, 55), 3, 2),
    Workload("narrow_13_s2", "max", (32, 256, 13, 13), 3, 2),
    Workload("tiny_4", "max", (128, 256, 4, 4), 2, 2),
    Workload("unpadded_s1", "max", (8, 48, 61, 67), 3, 1),
    Workload("stride_3", "max", (8, 32, 100, 100), 3, 3),
    Workload("stride_4", "max", (4, 32, 160, 160), 5, 4, 2),
    Workload("rectangular", "max", (8, 64, 32, 101), (2, 5), (2, 1), (0, 2)),
    Workload("dilated", "max", (4, 64, 65, 65), 3, 1, 1, {"dilation": 2}),
    Workload("k13_on_20", "max", (8, 128, 20, 20), 13, 1, 6),
    Workload("rgb_photo", "max", (2, 3, 481, 643), 3, 2, 1),
    Workload("audio_s4", "max", (8, 64, 4000), 4, 4),
    Workload("one_signal", "max", (1, 1, 1_000_000), 51, 1, 25),
    Workload("video_s2", "max", (2, 32, 15, 45, 45), 3, 2, 1),
    Workload("avg_17_s3", "avg", (8, 384, 17, 17), 5, 3),
    Workload("avg_odd_s2", "avg", (8, 64, 57, 57), 3, 2, 1, {"count_include_pad": False}),
    Workload("avg_s4", "avg", (8, 32, 128, 128), 4, 4),
    Workload("avg_ssim", "avg", (4, 3, 256, 256), 11, 1),
    Workload("avg_1d_s2", "avg", (16, 128, 1001), 3, 2, 1),
    Workload("avg_3d", "avg", (2, 16, 31, 33, 35), 3, 1, 1),
]

BY_NAME = {workload.name: workload for workload in NETWORKS + OTHERS}

"""Whole models with torch's pooling and with ours, in eager mode and compiled."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

import torch_pool
from benchmarks.timing import Call, check, figures, heading, milliseconds, row, switch_for


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def _unit(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return _conv(inputs, outputs, kernel, stride).append(nn.ReLU(True))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            _conv(inputs, outputs, 3, stride), nn.ReLU(True), _conv(outputs, outputs, 3)
        )
        self.skip = nn.Identity() if stride == 1 else _conv(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.skip(x)).relu_()


def resnet18() -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [_conv(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)]
    return nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head)


class PoolFormerBlock(nn.Module):
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.norm, self.pool = (
            nn.GroupNorm(1, width),
            nn.AvgPool2d(3, 1, 1, count_include_pad=False),
        )
        self.mlp = nn.Sequential(
            nn.GroupNorm(1, width),
            nn.Conv2d(width, 4 * width, 1),
            nn.GELU(),
            nn.Conv2d(4 * width, width, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        x = x + self.pool(normed) - normed
        return x + self.mlp(x)


class SoftSkeleton(nn.Module):
    """clDice's skeleton: what an opening removes, gathered over ten erosions."""

    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(()))
        kernels = [(3, 1, 1), (1, 3, 1), (1, 1, 3)]
        self.lines = nn.ModuleList(
            nn.MaxPool3d(k, 1, (k[0] // 2, k[1] // 2, k[2] // 2)) for k in kernels
        )
        self.dilate = nn.MaxPool3d(3, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = (self.gain * x).sigmoid()
        skeleton = torch.zeros_like(x)
        for _ in range(11):
            eroded = -functools.reduce(torch.maximum, [line(-x) for line in self.lines])
            ridge = (x - self.dilate(eroded)).relu()
            skeleton, x = skeleton + (ridge - skeleton * ridge).relu(), eroded
        return skeleton


class MonaiLoss(nn.Module):
    """On MONAI's own tensors, as its loaders yield them."""

    def __init__(self) -> None:
        from monai.losses import SoftclDiceLoss

        super().__init__()
        self.gain, self.loss = nn.Parameter(torch.ones(())), SoftclDiceLoss()

    def forward(self, x: Tensor) -> Tensor:
        from monai.data import MetaTensor

        scan = MetaTensor(x)
        return self.loss((self.gain * scan).softmax(1), (scan > 0).float()).as_tensor()


class Inception(nn.Module):
    def __init__(self, inputs: int, *widths: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            [
                _unit(inputs, widths[0], 1),
                nn.Sequential(_unit(inputs, widths[1], 1), _unit(widths[1], widths[2], 3)),
                nn.Sequential(_unit(inputs, widths[3], 1), _unit(widths[3], widths[4], 3)),
                nn.Sequential(nn.MaxPool2d(3, 1, 1, ceil_mode=True), _unit(inputs, widths[5], 1)),
            ]
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.branches], 1)


def googlenet() -> nn.Module:
    """With the widths and poolings of torchvision's."""

    def halve(kernel: int = 3) -> nn.Module:
        return nn.MaxPool2d(kernel, 2, ceil_mode=True)

    return nn.Sequential(
        *(_unit(3, 64, 7, 2), halve(), _unit(64, 64, 1), _unit(64, 192, 3), halve()),
        Inception(192, 64, 96, 128, 16, 32, 32),
        Inception(256, 128, 128, 192, 32, 96, 64),
        halve(),
        Inception(480, 192, 96, 208, 16, 48, 64),
        Inception(512, 160, 112, 224, 24, 64, 64),
        Inception(512, 128, 128, 256, 24, 64, 64),
        Inception(512, 112, 144, 288, 32, 64, 64),
        Inception(528, 256, 160, 320, 32, 128, 128),
        halve(2),
        Inception(832, 256, 160, 320, 32, 128, 128),
        Inception(832, 384, 192, 384, 48, 128, 128),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1024, 1000)),
    )


class Sppf(nn.Module):
    def __init__(self, width: int = 256) -> None:
        super().__init__()
        self.narrow = nn.Sequential(_conv(width, width // 2, 1), nn.SiLU())
        self.pool = nn.MaxPool2d(5, 1, 2)
        self.mix = nn.Sequential(_conv(2 * width, width, 1), nn.SiLU())

    def forward(self, x: Tensor) -> Tensor:
        scales = [self.narrow(x)]
        for _ in range(3):
            scales.append(self.pool(scales[-1]))
        return self.mix(torch.cat(scales, 1))


def vgg_stages() -> nn.Module:
    """The first two of VGG-16."""
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 64), (64, 128)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(True)]
        layers += [nn.Conv2d(outputs, outputs, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(2)]
    return nn.Sequential(*layers)


class SqueezeExcite(nn.Module):
    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.body = nn.Sequential(_conv(width, width, 1), nn.SiLU())
        narrow, wide = nn.Conv2d(width, width // 16, 1), nn.Conv2d(width // 16, width, 1)
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), narrow, nn.SiLU(), wide, nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        x = self.body(x)
        return x * self.gate(x)


def large_maximum() -> nn.Module:
    return nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.Sigmoid(), nn.MaxPool2d(31, 1, 15))


def _step(model: nn.Module, input: Tensor, trains: bool) -> Tensor:
    with torch.set_grad_enabled(trains):
        loss = model.train(trains)(input).square().mean()
    if trains:
        loss.backward()
        torch.optim.SGD(model.parameters(), 1e-6).step()
        model.zero_grad()
    return loss.detach()


def _peak_megabytes(call: Call) -> float:
    """The most memory that torch's allocator held at once, beyond what it held before."""
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    events = profile.profiler.kineto_results.events()
    held = peak = 0
    for event in sorted((e for e in events if e.name() == "[memory]"), key=lambda e: e.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    return peak / 1e6


_MODELS: list[tuple[str, Callable[[], nn.Module], tuple[int, ...], bool]] = [
    ("ResNet-18, training", resnet18, (8, 3, 224, 224), True),
    ("PoolFormer block, training", PoolFormerBlock, (8, 64, 56, 56), True),
    ("3-D soft skeleton, training", SoftSkeleton, (2, 1, 64, 64, 64), True),
    ("GoogLeNet, inference", googlenet, (4, 3, 224, 224), False),
    ("MONAI's clDice loss, training", MonaiLoss, (2, 2, 48, 48, 48), True),
    ("YOLO SPPF, inference", Sppf, (16, 256, 20, 20), False),
]


_COMPILED: list[tuple[str, Callable[[], nn.Module], tuple[int, ...]]] = [
    ("VGG-16, two stages", vgg_stages, (2, 3, 224, 224)),
    ("ResNet-18", resnet18, (4, 3, 224, 224)),
    ("squeeze-excite block", SqueezeExcite, (16, 128, 56, 56)),
    ("31x31 maximum", large_maximum, (2, 3, 128, 128)),
]
_COLUMNS = ("model", "input", "ms per step", "speed-up", "peak MB")


def _compare(name: str, shape: tuple[int, ...], steps: list[Call]) -> None:
    expected = steps[0]()
    for step in steps[1:]:
        check(step(), expected)
    rounds = [milliseconds(dict(enumerate(steps))) for _ in range(4)]  # steps count as slow
    times = [min(each[i] for each in rounds) for i in range(len(steps))]
    peaks = [_peak_megabytes(step) for step in steps]
    gain = figures([times[0] / time for time in times[1:]], "x")
    row(name, "x".join(map(str, shape)), figures(times), gain, figures(peaks))


def _three_of(build: Callable[[], nn.Module], device: str) -> list[nn.Module]:
    stock = build().to(device)
    return [stock, copy.deepcopy(stock), torch_pool.convert(copy.deepcopy(stock))]


def _steps(models: list[Any], input: Tensor, trains: bool) -> list[Call]:
    """Of a stock model, of the same under `enable`, and of a converted one."""
    stock, same, converted = (functools.partial(_step, each, input, trains) for each in models)

    def enabled() -> Tensor:
        with switch_for(input):
            return same()

    return [stock, enabled, converted]


def run(device: str) -> None:
    heading("Whole models: stock / enabled / converted", *_COLUMNS)
    for name, build, shape, trains in _MODELS:
        if build is MonaiLoss and not hasattr(torch.jit, "script"):
            continue  # MONAI cannot be imported without TorchScript
        input = torch.randn(shape, device=device)
        _compare(name, shape, _steps(_three_of(build, device), input, trains))


def run_compiled(device: str) -> None:
    heading("Under torch.compile: stock / enabled / converted", *_COLUMNS)
    for name, build, shape in _COMPILED:
        for task, trains in (("inference", False), ("training", True)):
            torch.compiler.reset()
            input, models = torch.randn(shape, device=device), _three_of(build, device)
            # Equal models would share one compiled graph, were their options equal too.
            options: list[Any] = [None, {"epilogue_fusion": True}, None]
            compiled = [
                torch.compile(model, fullgraph=True, options=own)
                for model, own in zip(models, options, strict=True)
            ]
            _compare(f"{name}, {task}", shape, _steps(compiled, input, trains))

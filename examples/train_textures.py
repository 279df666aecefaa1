"""Trains a small CNN to tell brick, grass and gravel apart: stock, under `enable`, and converted.

The photographs ship with scikit-image. Training crops come from their left part and test crops from
the right.
"""

import argparse
import copy
import statistics
import time
from typing import Any

import torch
import torch.nn.functional as F
from skimage import data
from torch import Tensor, nn
from tqdm import trange

import torch_pool

CROP, BATCH, TRAINING_COLUMNS = 96, 32, 384
POOLS = (nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d)


def network() -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.MaxPool2d(3, 2, 1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 16, 3, padding=1), nn.MaxPool2d(2), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.AvgPool2d(2), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 3)),
    )


def crops(photos: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Random crops and their labels, each normalised so that brightness gives nothing away."""
    views = photos.unfold(1, CROP, 1).unfold(2, CROP, 1)
    labels, rows, columns = (torch.randint(size, (count,)) for size in views.shape[:3])
    images = views[labels, rows, columns].unsqueeze(1)
    return F.layer_norm(images, (CROP, CROP)), labels


class Meter:
    """Adds up the time that a model spends in its pooling layers, forward and backward."""

    def __init__(self, model: nn.Module) -> None:
        self.seconds = 0.0
        for module in model.modules():
            if isinstance(module, POOLS):
                module.register_forward_pre_hook(self.start)
                module.register_forward_hook(self.after_forward)

    def start(self, *_: Any) -> None:
        self.seconds -= time.perf_counter()

    def stop(self, *_: Any) -> None:
        self.seconds += time.perf_counter()

    def after_forward(self, module: nn.Module, inputs: Any, output: Tensor) -> None:
        self.stop()
        if output.grad_fn is not None:
            output.grad_fn.register_prehook(self.start)
            output.grad_fn.register_hook(self.stop)


def megabytes_kept(model: nn.Module, images: Tensor) -> float:
    """What a forward pass keeps for backward, counting each storage once."""
    storages: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model(images)
    return sum(storages.values()) / 1e6


def train(name: str, model: nn.Module, photos: Tensor, steps: int) -> dict[str, float]:
    torch.manual_seed(1)  # all runs see the same crops
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    meter, losses, step_times, pool_times = Meter(model), [], [], []
    for _ in (progress := trange(steps, desc=f"{name:>9}")):
        images, labels = crops(photos[..., :TRAINING_COLUMNS], BATCH)
        meter.seconds, start = 0, time.perf_counter()
        optimizer.zero_grad()
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        step_times.append(time.perf_counter() - start)
        pool_times.append(meter.seconds)
        losses.append(loss.item())
        progress.set_postfix(loss=f"{losses[-1]:.4f}", refresh=False)
    test_images, test_labels = crops(photos[..., TRAINING_COLUMNS:], 300)
    with torch.no_grad():
        correct = model.eval()(test_images).argmax(1) == test_labels
    return {
        "first loss": losses[0],
        "last loss (mean of 20)": statistics.mean(losses[-20:]),
        "test accuracy, %": 100 * correct.float().mean().item(),
        "ms per step": 1e3 * statistics.median(step_times),
        "ms of that in pooling": 1e3 * statistics.median(pool_times),
        "MB kept for backward": megabytes_kept(model.train(), images),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    steps = parser.parse_args().steps
    if steps < 1:
        parser.error(f"--steps must be at least 1, got {steps}")
    photos = torch.stack([torch.tensor(load()) for load in (data.brick, data.grass, data.gravel)])
    torch.manual_seed(0)
    stock = network()
    same, converted = copy.deepcopy(stock), torch_pool.convert(copy.deepcopy(stock))
    results = {"stock": train("stock", stock, photos.float(), steps)}
    with torch_pool.enable():  # for speed: nothing else changes
        results["enabled"] = train("enabled", same, photos.float(), steps)
    results["converted"] = train("converted", converted, photos.float(), steps)  # and for memory
    print(f"\n{'':<24}" + "".join(f"{name:>12}" for name in results))
    for label in results["stock"]:
        print(f"{label:<24}" + "".join(f"{each[label]:>12.4g}" for each in results.values()))


if __name__ == "__main__":
    main()

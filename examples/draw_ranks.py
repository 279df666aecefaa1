"""Draws rank filters and morphology by a disc, and a label map downsampled by its mode."""

import argparse
from typing import Any

import torch
from matplotlib.figure import Figure
from skimage import data, morphology

from torch_pool import functional as P


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("png", nargs="?", default="ranks.png")
    path = parser.parse_args().png
    photo = torch.tensor(data.coins()[:300])
    small, large = (morphology.disk(radius) for radius in (5, 31))
    same: dict[str, Any] = {"stride": 1, "padding": "same"}
    opened = P.max_pool(P.min_pool(photo, footprint=large, **same), footprint=large, **same)
    labels = photo // 52
    panels = {
        "input": photo,
        "median, disc of radius 5": P.median_pool(photo, footprint=small, **same),
        "quantile 0.9, the same disc": P.quantile_pool(photo, 0.9, footprint=small, **same),
        "opening, disc of radius 31": opened,
        "top-hat: input less opening": photo - opened,
        "labels: five grey levels": labels,
        "labels: every sixth pixel": labels[::6, ::6],
        "labels: mode of 6x6": P.mode_pool(labels, (6, 6)),
    }
    figure = Figure(figsize=(10.5, 4.5), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(2, 4).flat, panels.items(), strict=True):
        colours, most = ("viridis", 4) if title.startswith("labels") else ("gray", 255)
        axes.imshow(image, colours, vmin=0, vmax=most, interpolation="nearest")
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    figure.savefig(path, dpi=100)
    print(f"wrote {path}")


if __name__ == "__main__":
    main()

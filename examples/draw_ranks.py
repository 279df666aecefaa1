"""Draws rank filters and morphology by a disc, and a label map downsampled by its mode."""

import argparse

import torch
from matplotlib.figure import Figure
from skimage import data, morphology

from torch_pool import functional as P
from torch_pool import ndimage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("png", nargs="?", default="ranks.png")
    path = parser.parse_args().png
    photo = torch.tensor(data.coins()[:300])
    small, large = (morphology.disk(radius) for radius in (5, 31))
    opened = ndimage.grey_opening(photo, footprint=large)
    labels = photo // 52
    panels = {
        "input": photo,
        "median, disc of radius 5": ndimage.median_filter(photo, footprint=small),
        "percentile 90, the same disc": ndimage.percentile_filter(photo, 90, footprint=small),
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

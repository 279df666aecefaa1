"""Draws max, min and average pooling of a photograph, the switches, and the tie rules."""

import argparse

import torch
from matplotlib.figure import Figure
from skimage import data

from torch_pool import functional, grad

WINDOW = ((4, 4), 4)  # kernel size and stride
LEVELS = 12  # few grey levels make many ties


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("png", nargs="?", default="poolings.png")
    path = parser.parse_args().png
    photo = (torch.tensor(data.camera()[60:252, 150:342]) / 255 * LEVELS).round() / LEVELS
    ones = torch.ones_like(functional.max_pool(photo, *WINDOW))
    panels = {
        f"input, {LEVELS + 1} grey levels": photo,
        "max_pool, 4x4": functional.max_pool(photo, *WINDOW),
        "min_pool": functional.min_pool(photo, *WINDOW),
        "avg_pool": functional.avg_pool(photo, *WINDOW),
        'max_switches, ties="all"': functional.max_switches(photo, *WINDOW, ties="all"),
    }
    for ties in ("first", "all", "split"):
        panels[f'gradient, ties="{ties}"'] = grad.max_pool(ones, photo, *WINDOW, ties=ties)

    figure = Figure(figsize=(10.5, 5.3), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(2, 4).flat, panels.items(), strict=True):
        colours = "magma" if title.startswith("gradient") else "gray"
        shown = axes.imshow(image, colours, vmin=0, vmax=1, interpolation="nearest")
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    figure.colorbar(shown, ax=axes, label="share of the window's gradient")
    figure.savefig(path, dpi=100)
    print(f"wrote {path}")


if __name__ == "__main__":
    main()

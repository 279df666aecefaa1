"""Gives the GPU benchmark's layers to the program that check_launches.cpp builds.

python check_launches.py PROGRAM
"""

import itertools
import subprocess
import sys

import torch
import torch.nn.functional as F

from benchmarks.gpu import LAYERS


def lines():
    for layer, size, last in itertools.product(LAYERS, (4, 2), (False, True)):
        batch, channels, *inputs = layer.shape
        outputs = layer.function(F)(torch.empty(layer.shape, device="meta")).shape[2:]
        axes = zip(inputs, outputs, *layer.window()[:3], strict=True)
        words = [
            f"{layer.name},{8 * size}-bit,{'channels-last' if last else 'default'}",
            "max" if layer.op == "max" else "mean",
            size,
            int(layer.arguments.get("count_include_pad", True)),
            *((batch, channels) if last else (batch * channels, 1)),
            layer.rank,
            *itertools.chain(*axes),
        ]
        yield " ".join(map(str, words))


if __name__ == "__main__":
    sys.exit(subprocess.run(sys.argv[1:], input="\n".join(lines()), text=True).returncode)

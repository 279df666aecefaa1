"""Random calls of the drop-in names that torch accepts and answers correctly."""

import math

import torch
import torch.nn.functional as F

from torch_pool import functional
from torch_pool._geometry.memory_order import looks_channels_last

import support

DROP_IN = [name for name in functional.__all__ if hasattr(F, name)]
LONGEST = {1: 300, 2: 70, 3: 18}


def random_input(rng, rank, dtype, specials=True):
    while True:
        lead = [rng.choice([0, *[1, 2, 3] * 6]), support.random_size(rng, 70)][rng.random() < 0.2 :]
        shape = lead + [support.random_size(rng, LONGEST[rank]) for _ in range(rank)]
        if math.prod(shape) < 60_000:
            input = support.random_layout(rng, support.random_values(rng, shape, dtype, specials))
            # torch's 3-D pools refuse an unbatched input that looks like a channels-last batch.
            refused = (rank, len(shape)) == (3, 4) and looks_channels_last(shape, input.stride())
            return input.clone(memory_format=torch.contiguous_format) if refused else input


def random_window(rng, sizes, dilated):
    """Arguments that torch accepts and answers correctly: no window is empty."""
    columns = []
    for size in sizes:
        while True:
            kernel = rng.choice([1, 2, 2, 3, 3, 3, 4, 5, 7, 9, 13, 17, 31])
            dilation = rng.choice([1, 1, 1, 2, 3]) if dilated else 1
            padding = rng.choice([0, kernel // 2, rng.randint(0, kernel // 2)])
            fits = size + 2 * padding > dilation * (kernel - 1) and size >= dilation
            if fits and (dilated or len(sizes) < 3 or size >= kernel):
                columns.append((kernel, rng.choice([1, 1, 2, 2, 3, 4, kernel]), padding, dilation))
                break
    names = ["kernel_size", "stride", "padding", "dilation"][: 3 + dilated]
    return dict(zip(names, zip(*columns, strict=True), strict=False), ceil_mode=rng.random() < 0.4)


def gradient_of(function, input, grad_output):
    input = input.detach().requires_grad_()
    output = function(input)
    output = output[0] if isinstance(output, tuple) else output
    return torch.autograd.grad(output, input, grad_output.to(output.dtype))[0]


def example_arguments(name, input):
    if "unpool" in name:
        return [torch.zeros_like(input, dtype=torch.int64), 2]
    return [2, 2] if name.startswith(("lp", "fractional")) else [2]

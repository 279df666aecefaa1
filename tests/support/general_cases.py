"""Random calls of the general names, with every option in play at once."""

import math

import torch

import support
from support import MODES


def random_call(rng, dtype, specials=True, most_elements=4000):
    """An input and window options that the contract accepts."""
    while True:
        rank = rng.choice([1, 1, 2, 2, 2, 3, 4])
        shape = [
            support.random_size(rng, rng.choice([3, 9, 40]))
            for _ in range(rank + rng.randint(0, 3))
        ]
        dims = sorted(rng.sample(range(len(shape)), rank))
        if rng.random() < 0.3:
            dims = list(range(len(shape) - rank, len(shape)))
        options = _random_window(rng, [shape[d] for d in dims])
        if (
            options
            and math.prod(shape) <= most_elements
            and _padded_work(shape, dims, options) < 3e5
        ):
            break
    options["dims"] = [d - len(shape) * rng.randint(0, 1) for d in dims]
    if rng.random() < 0.03 and len(shape) > rank:
        shape[rng.choice([d for d in range(len(shape)) if d not in dims])] = 0
    elif isinstance(options["padding"], str) and rng.random() < 0.1:
        shape[rng.choice(dims)] = 0
    if rng.random() < 0.3:
        taps = math.prod(options["kernel_size"])
        flags = [rng.random() < density for density in [rng.choice([0.2, 0.6, 0.95])] * taps]
        flags[rng.randrange(taps)] = True
        options["footprint"] = torch.tensor(flags).view(options["kernel_size"])
    if rng.random() < 0.35:
        mask_shape = [rng.choice([1, n, n]) for n in shape][rng.choice([0, 0, 1]) :]
        options["mask"] = support.random_layout(
            rng, support.random_values(rng, mask_shape, torch.bool)
        )
    return support.random_layout(rng, support.random_values(rng, shape, dtype, specials)), options


def _padded_work(shape, dims, options):
    grown = [
        (shape[d] + 2 * k) / shape[d] * k for d, k in zip(dims, options["kernel_size"], strict=True)
    ]
    return math.prod(shape) * math.prod(grown)


def _random_window(rng, sizes):
    kernels = [rng.choice([1, 2, 2, 3, 3, 4, 5, 8, 18]) for _ in sizes]
    dilations = [rng.choice([1, 1, 1, 2, 3]) for _ in sizes]
    spans = [d * (k - 1) + 1 for k, d in zip(kernels, dilations, strict=True)]
    options = {
        "kernel_size": kernels,
        "stride": rng.choice([None, *[[rng.choice([1, 1, 2, 3, 5]) for _ in sizes]] * 4]),
        "dilation": dilations,
        "ceil_mode": rng.random() < 0.4,
        "padding_mode": rng.choice(["ignore"] * 3 + MODES),
    }
    if rng.random() < 0.25:
        options["padding"] = rng.choice(["same", "same_lower", "causal"])
        is_causal = options["padding"] == "causal"
        pairs = [(span - 1, 0) if is_causal else (span // 2,) * 2 for span in spans]  # at most
    else:
        pairs = [(rng.randint(0, k + 1), rng.randint(0, k + 1)) for k in kernels]
        pairs = rng.choice(
            [pairs, pairs, [(k // 2, k // 2) for k in kernels], [(0, 0)] * len(sizes)]
        )
        options["padding"] = [a if a == b else (a, b) for a, b in pairs]
    for size, span, pair in zip(sizes, spans, pairs, strict=True):
        if size + sum(pair) < span and not options["ceil_mode"]:
            return None
    return options


def random_divisor(rng):
    return {
        "count_include_pad": rng.random() < 0.5,
        "divisor_override": rng.choice([None] * 4 + [1, -1, 6]),
    }


def random_min_count(rng, input):
    is_wanted = input.is_floating_point() and rng.random() < 0.25
    return {"min_count": rng.choice([0, 1, 2, 3, 6, 20])} if is_wanted else {}


def for_numpy(options):
    return {
        k: support.to_numpy(v) if isinstance(v, torch.Tensor) else v for k, v in options.items()
    }


def summary(input, options):
    shown = {k: v.shape if isinstance(v, torch.Tensor) else v for k, v in options.items()}
    return support.described(shape=input.shape, strides=input.stride(), dtype=input.dtype, **shown)

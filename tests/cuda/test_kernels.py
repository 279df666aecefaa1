"""Every CUDA kernel family on tensors of many blocks, against torch on the CPU.

It is short enough for compute-sanitizer. With `--overlay` it checks their emulation.
"""

import random

import pytest
import torch
import torch.nn.functional as F

from torch_pool import functional as P

import support
from support import assert_equal, assert_rounded
from support.drop_in_cases import gradient_of

# Small planes, rows of planes, parts of rows, and series.
SHAPES = [(5, 24, 7, 7), (1, 8, 57, 56), (1, 1, 11, 2100), (2, 8, 999)]
WINDOWS = {"2, 2": (2, 2), "3, 2": (3, 2, 1), "3, 1": (3, 1, 1), "general": (4, 3, 2)}
DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)


def bind(module, name, window, options):
    return lambda x: getattr(module, name)(x, *window, **options)


def check(rng, shape, dtype, window):
    values = support.random_values(rng, shape, dtype)
    plain = values.cpu().double()
    incoming = None
    for family in ("max", "avg"):
        name = f"{family}_pool{len(shape) - 2}d"
        options = {"return_indices": True} if family == "max" else {"count_include_pad": False}
        ours, theirs = (bind(module, name, window, options) for module in (P, F))
        exact = theirs(plain)
        if incoming is None:
            incoming = support.random_values(rng, exact[0].shape, dtype, specials=False)
        gradients = [gradient_of(theirs, plain, g.cpu()) for g in (incoming, incoming.abs())]
        for input in (values, support.channels_last(values)):
            with support.described(name=name, shape=shape, strides=input.stride()):
                if family == "max":
                    assert_equal(ours(input), (exact[0].to(dtype), exact[1]))
                    assert_equal(getattr(P, name)(input, *window), exact[0].to(dtype))
                else:
                    assert_rounded(ours(input), exact, theirs(plain.abs()))
                assert_rounded(gradient_of(ours, input, incoming), *gradients)


@DTYPES
@pytest.mark.parametrize("window", WINDOWS)
def test_small_windows(window, dtype):
    rng = random.Random(f"{window} {dtype}")
    for shape in SHAPES:
        check(rng, shape, dtype, WINDOWS[window])


@DTYPES
def test_global_pooling(dtype):
    rng = random.Random(str(dtype))
    for shape in SHAPES[:3]:
        check(rng, shape, dtype, [shape[2:]])


@DTYPES
def test_long_windows(dtype):
    rng = random.Random(str(dtype))
    check(rng, (1, 3, 50, 70), dtype, (15, 1, 7))
    check(rng, (1, 2, 3000), dtype, (400, 2, 200))

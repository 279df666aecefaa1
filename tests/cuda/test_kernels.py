"""Every CUDA kernel family on tensors of many blocks, against torch and the NumPy reference.

It is short enough for compute-sanitizer. With `--overlay` it checks their emulation.
"""

import functools
import math
import random

import pytest
import torch
import torch.nn.functional as F

from torch_pool import functional as P
from torch_pool import reference

import support
from support import assert_equal, assert_rounded
from support.drop_in_cases import gradient_of

# Small planes, rows of planes, long rows, series and volumes.
SHAPES = [(5, 24, 7, 7), (1, 8, 57, 56), (1, 1, 11, 2100), (2, 8, 999), (1, 4, 19, 9, 10)]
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


DISC = [[0, 1, 1, 1, 0], *[[1] * 5] * 3, [0, 1, 1, 1, 0]]
# Tiles, a pyramid, shared windows and their splits; and each way to select.
GENERAL = {
    "small": ((2, 3, 30, 31), {"kernel_size": (3, 3), "stride": 1, "padding": 1}),
    "large": ((1, 2, 70, 80), {"kernel_size": (9, 7), "stride": 1, "padding": "same"}),
    "rolling": ((2, 1500), {"kernel_size": (300,), "stride": 1, "padding": "causal"}),
    "wavelet": ((1, 2500), {"kernel_size": (2100,), "stride": 20, "padding": 900}),
    "dilated": ((2, 9000), {"kernel_size": (3,), "stride": 50, "dilation": 4200, "padding": 99}),
    "global": ((1, 2, 20000), {"dims": -1}),
    "footprint": ((2, 30, 31), {"footprint": DISC, "stride": 1, "padding": 2}),
}


@pytest.mark.parametrize("mode", ["ignore", "reflect"])
@pytest.mark.parametrize("window", GENERAL)
def test_every_reduction_of_a_masked_view(window, mode):
    shape, options = GENERAL[window]
    whole = torch.randint(-9, 9, (*shape[:-1], 2 * shape[-1])).float().to(support.DEVICE)
    input, mask = whole[..., ::2], (torch.rand(shape[-1]) < 0.8).to(support.DEVICE)
    options = {**options, "padding_mode": mode}
    values, given = input.cpu().numpy(), {**options, "mask": mask.cpu().numpy()}
    for name in ("max_pool", "avg_pool", "var_pool", "median_pool"):
        actual = getattr(P, name)(input, mask=mask, **options)
        expected = torch.from_numpy(getattr(reference, name)(values, **given))
        torch.testing.assert_close(actual.cpu(), expected, equal_nan=True)
    modes = P.mode_pool(input.long(), mask=mask, **options)
    assert_equal(
        modes.cpu(), torch.from_numpy(reference.mode_pool(values.astype("int64"), **given))
    )
    incoming = torch.randint_like(actual, 5)
    for ties in ("first", "all"):
        pool = functools.partial(P.max_pool, mask=mask, ties=ties, **options)
        exact = reference.max_pool_grad(incoming.cpu().numpy(), values, ties=ties, **given)
        assert_equal(gradient_of(pool, input, incoming).cpu(), torch.from_numpy(exact))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_gradients_of_any_size_add_up_precisely_at_a_common_winner(dtype):
    """The kernels add those as integers, on the scale of the largest."""
    input = torch.zeros(3, 4001, dtype=dtype, device=support.DEVICE)
    input[:, 2000] = 1
    incoming = torch.rand(3, 2001, dtype=dtype) * torch.tensor([[1e-30], [1], [1e30]], dtype=dtype)
    gradient = gradient_of(lambda x: P.max_pool(x, (2001,), 1), input, incoming.to(input.device))
    exact = torch.tensor([math.fsum(row) for row in incoming.tolist()], dtype=torch.float64)
    rounding = 1e-7 if dtype == torch.float32 else 1e-14
    torch.testing.assert_close(gradient[:, 2000].cpu().double(), exact, rtol=rounding, atol=0)

"""Covariances and correlations against the NumPy reference, torch and pandas."""

import itertools
import math
import pickle
import random

import numpy
import pandas
import pytest
import torch
from torch.testing import assert_close

from torch_pool import PoolError, nn, reference
from torch_pool import functional as P

import support
from support import FLOATS, INTEGERS, assert_equal, assert_lies_like, assert_rounded, to_numpy
from support.general_cases import for_numpy, random_call, random_min_count, summary

pytestmark = pytest.mark.filterwarnings("ignore:(invalid value|overflow) encountered")
NAMES = ["cov_pool", "corr_pool"]


def random_pair(rng, name, dtype, **how):
    input, options = random_call(rng, dtype, **how)
    shape = [rng.choice([n, n, n, n, 1]) for n in input.shape][rng.choice([0, 0, 0, 1]) :]
    other = support.random_values(rng, shape, dtype, how.get("specials", True))
    own = ("eps", [0, 0, 1e-5, 2]) if name == "corr_pool" else ("correction", [0, 1, 1, 2.5])
    options |= {own[0]: rng.choice(own[1])} | random_min_count(rng, input)
    return input, support.random_layout(rng, other), options


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, device=support.DEVICE)


def with_gradients(function, *inputs, incoming=None):
    leaves = [each.detach().requires_grad_() for each in inputs]
    result = function(*leaves)
    incoming = torch.ones_like(result) if incoming is None else incoming.to(result)
    return result, *torch.autograd.grad(result, leaves, incoming)


@pytest.mark.parametrize("name", NAMES)
def test_values(name, backend):
    rng = random.Random(name)
    for _ in range(200):
        x, y, options = random_pair(rng, name, rng.choice([*FLOATS * 3, *INTEGERS, torch.bool]))
        with summary(x, options | {"other": y}):
            arrays, given = numpy.broadcast_arrays(to_numpy(x), to_numpy(y)), for_numpy(options)
            exact = getattr(reference, name)(*arrays, **given).astype(float)
            size = 2.0
            if name == "cov_pool":  # the product of the deviations bounds its terms
                size = 2 * math.prod(reference.std_pool(a, **given).astype(float) for a in arrays)
            actual = getattr(P, name)(x, y, **options)
            assert actual.dtype == (x.dtype if x.is_floating_point() else torch.float32)
            assert_rounded(actual, exact, size)
            assert_lies_like(actual, x)
            assert name == "cov_pool" or not (actual.abs() > 1).any()


def by_definition(name, x, y, eps=0, correction=0, **options):
    """From every window's taps, so that autograd gives the gradients."""
    windows = reference._Windows(x.shape, **for_numpy(options))
    at = torch.tensor(windows.position, device=x.device).clamp(min=-1)
    present = torch.tensor(windows.is_element, device=x.device)
    count = present.sum(-1)
    taps = [torch.cat([t.expand_as(x).flatten(), t.new_zeros(1)])[at] * present for t in (x, y)]
    a, b = ((t - (t.sum(-1) / count.clamp(min=1))[..., None]) * present for t in taps)
    exists = count > correction
    xx, xy, yy = (
        p.sum(-1) / torch.where(exists, count - correction, 1) for p in (a * a, a * b, b * b)
    )
    if name == "corr_pool":
        exists &= xx * yy + eps > 1e-20
        xy = xy / torch.where(exists, xx * yy + eps, 1).sqrt()
    return torch.where(exists, xy, math.nan)


@pytest.mark.parametrize("name", NAMES)
def test_three_orders_of_gradients(name, backend):
    rng = random.Random(name)
    for _ in range(40):
        x, y, options = random_pair(rng, name, torch.float64, specials=False, most_elements=600)
        if x.numel() == 0:
            continue
        leaves = [(t * 4).round().requires_grad_() for t in (x, y)]
        with summary(x, options | {"other": y}):
            both = [getattr(P, name)(*leaves, **options)], [by_definition(name, *leaves, **options)]
            for _ in range(3 if name == "corr_pool" else 2):
                weights = [torch.randn_like(each) for each in both[0]]
                both = [
                    torch.autograd.grad(each, leaves, weights, True, True, materialize_grads=True)
                    for each in both
                ]
                assert_close(*both, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("name", NAMES)
def test_gradcheck(name, backend):
    inputs = [noise(n, 4, 5, dtype=torch.float64).requires_grad_() for n in (2, 1)]

    def pool(x, y):
        return getattr(P, name)(x, y, (3, 2), 1, 1, padding_mode="reflect")

    how = {"check_batched_grad": True, "fast_mode": True, "nondet_tol": 1e-12}
    assert torch.autograd.gradcheck(pool, inputs, check_forward_ad=True, **how)
    assert torch.autograd.gradgradcheck(pool, inputs, check_fwd_over_rev=True, **how)


@pytest.mark.parametrize("name", NAMES)
def test_the_second_input_alone_may_need_a_gradient(name, backend):
    x, y = noise(3, 30), noise(3, 30)

    def pool(a, b):
        return getattr(P, name)(a, b, (5,), 1)

    expected = with_gradients(pool, x, y)[2]
    for _ in range(2):  # the second call is cached
        assert_close(with_gradients(lambda b: pool(x, b), y)[1], expected)
    assert_close(torch.func.grad(lambda b: pool(x, b).sum())(y), expected)
    assert_close(torch.vmap(pool, (None, 0))(x[0], y), pool(x[0], y))


@pytest.mark.parametrize("kernel", [2, 3, 9, 63])
@pytest.mark.parametrize("name", NAMES)
def test_a_large_mean_does_not_cancel(name, kernel, backend):
    shared = noise(2, 80, 90)
    x, y = 10_000 + 0.1 * shared, -3000 + 0.1 * (shared + noise(2, 80, 90))
    incoming = noise(2, 81 - kernel, 91 - kernel)

    def pool(a, b):
        return getattr(P, name)(a, b, (kernel, kernel), 1)

    def by_definition(a, b):
        a, b = (t.unfold(1, kernel, 1).unfold(2, kernel, 1).flatten(-2) for t in (a, b))
        a, b = (t - t.mean(-1, keepdim=True) for t in (a, b))
        return (a * b).sum(-1) / (
            kernel**2 - 1 if name == "cov_pool" else a.norm(dim=-1) * b.norm(dim=-1)
        )

    actual = with_gradients(pool, x, y, incoming=incoming)
    exact = with_gradients(by_definition, x.double(), y.double(), incoming=incoming)
    for found, wanted in zip(actual, exact, strict=True):
        assert_close(found.double(), wanted, rtol=1e-4, atol=1e-5 * wanted.abs().max().item())


@pytest.mark.parametrize("name", NAMES)
def test_long_windows_stay_precise(name, backend):
    x = 1e4 + 0.1 * noise(60_000)
    inputs = x, x + 0.1 * noise(60_000)
    actual, exact = (
        with_gradients(
            lambda a, b: getattr(P, name)(a, b, (30_000,), 1), *[t.to(dtype) for t in inputs]
        )
        for dtype in (torch.float32, torch.float64)
    )
    for found, wanted in zip(actual, exact, strict=True):
        assert_close(found.double(), wanted, rtol=0, atol=1e-5 * wanted.abs().max().item())


@pytest.mark.parametrize("name", NAMES)
def test_float32_neither_overflows_nor_underflows(name, backend):
    x, y = noise(2, 12, 40), noise(2, 12, 40)
    for scales in itertools.product([1e-30, 1e-20, 1, 1e19, 1e36], repeat=2):
        inputs = [x * scales[0], y * scales[1]]
        actual, exact = (
            with_gradients(
                lambda a, b: getattr(P, name)(a, b, (3, 4), 1), *[t.to(d) for t in inputs]
            )
            for d in (torch.float32, torch.float64)
        )
        for found, wanted in zip(actual, exact, strict=True):
            largest = wanted.abs().max().item()
            if largest < 1e38:
                assert_close(
                    found.double(), wanted, rtol=0, atol=1e-5 * largest + 1e-44, msg=str(scales)
                )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kernel", [3, 20])
def test_a_constant_input_has_no_correlation(kernel, dtype, backend):
    flat, varied = (
        torch.full((2, 30, 30), 200.7).to(support.DEVICE, dtype),
        noise(2, 30, 30, dtype=dtype),
    )
    for x, y in [(flat, varied), (varied, flat), (flat, flat)]:
        result, *gradients = with_gradients(lambda a, b: P.corr_pool(a, b, (kernel,) * 2, 1), x, y)
        assert result.isnan().all() and not any(each.any() for each in gradients)
        result, *gradients = with_gradients(
            lambda a, b: P.corr_pool(a, b, (kernel,) * 2, 1, eps=1e-5), x, y
        )
        assert not result.any() and all(each.isfinite().all() for each in gradients)


@pytest.mark.parametrize("kernel", [3, 31])
def test_an_input_with_itself(kernel, backend):
    x = 100 + noise(2, 50, 60)
    window = ((kernel, kernel), 1, "same")
    assert_equal(P.cov_pool(x, x, *window), P.var_pool(x, *window))
    assert (P.corr_pool(x, x, *window) == 1).all() and (P.corr_pool(x, -x, *window) == -1).all()


@pytest.mark.parametrize("special", [math.nan, math.inf, 1e38])
@pytest.mark.parametrize("name", NAMES)
def test_a_special_value_affects_only_its_windows(name, special, backend):
    x, clean = noise(2, 60, 70), noise(2, 60, 70)
    dirty = clean.clone()
    dirty[1, 40, 50] = special
    both = [
        with_gradients(lambda a, b: getattr(P, name)(a, b, (11, 11), 1, "same"), x, y)
        for y in (clean, dirty)
    ]
    holds = P.max_pool(dirty != clean, (11, 11), 1, "same")
    reached = P.max_pool(holds, (11, 11), 1, "same")
    for near, expected, actual in zip((holds, reached, reached), *both, strict=True):
        assert_equal(actual[~near], expected[~near])
        assert special == 1e38 or actual[near].isnan().all()


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint64])
def test_integers_lose_nothing_to_an_offset(dtype, backend):
    x, y = (torch.randint(5000, (300,), device=support.DEVICE) for _ in range(2))
    shifted = [(t + offset).to(dtype) for t, offset in [(x, -(2**62)), (y, 2**62 + 1)]]
    assert_close(
        P.corr_pool(*shifted, (20,), 1), P.corr_pool(x.double(), y.double(), (20,), 1).float()
    )


@pytest.mark.parametrize("window", [2, 20, 250])
@pytest.mark.parametrize("name", ["cov", "corr"])
def test_rolling_is_pandass(name, window, backend):
    x, y = noise(2, 600, 3, dtype=torch.float64)
    x[::7], y[3::11] = math.nan, math.nan
    frames = [pandas.DataFrame(to_numpy(t)) for t in (x, y)]
    expected = getattr(frames[0].rolling(window, 2), name)(frames[1]).to_numpy()
    options = {"dims": 0, "mask": ~(x + y).isnan(), "min_count": 2}
    actual = getattr(P, f"{name}_pool")(x, y, window, 1, "causal", **options)
    assert_close(actual.cpu(), torch.tensor(expected), equal_nan=True, rtol=1e-6, atol=1e-6)


def test_types_are_promoted_and_shapes_broadcast():
    image = support.channels_last(torch.randint(9, (2, 3, 8, 9), device=support.DEVICE))
    guide = noise(8, 9)
    expected = P.cov_pool(guide.expand(2, 3, 8, 9), image.float(), (3, 3), 1)
    for dtype in INTEGERS:
        actual = P.cov_pool(guide, image.to(dtype), (3, 3), 1)
        assert_close(actual, expected)
        assert_lies_like(actual, image)
    assert_close(
        P.cov_pool(image.byte(), image.to(torch.uint32), (3, 3)), P.var_pool(image, (3, 3))
    )


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"other": torch.ones(3, 5)}, PoolError, r"other of shape \(3, 5\) does not broadcast"),
        ({"other": [1.0]}, TypeError, "other must be a Tensor, got list"),
        ({"other": torch.ones(4, dtype=torch.cfloat)}, PoolError, "other has dtype"),
        ({"other": torch.ones(4, device="meta")}, PoolError, "other must be on cpu too"),
        ({"eps": -1}, PoolError, "eps must be 0 or more, got -1"),
        ({"eps": math.nan}, PoolError, "eps must be finite"),
        ({"eps": "small"}, TypeError, "eps must be a number"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    with pytest.raises(error, match=message):
        P.corr_pool(torch.ones(3, 4), **{"other": torch.ones(3, 4), "kernel_size": (2,)} | change)
    if "eps" in change:
        with pytest.raises(error, match=message):
            nn.CorrPool((2,), **change)


def test_modules_take_both_inputs():
    x, y = noise(2, 2, 9, 9)
    for module, function, own in [
        (nn.CovPool, P.cov_pool, {"correction": 0}),
        (nn.CorrPool, P.corr_pool, {"eps": 1e30}),
    ]:
        copy = pickle.loads(pickle.dumps(module((3, 3), 1, "same", **own)))
        assert_equal(copy(x, y, x > -2), function(x, y, (3, 3), 1, "same", mask=x > -2, **own))


@pytest.mark.parametrize("name", NAMES)
def test_results_do_not_depend_on_the_thread_count(name, threads):
    inputs, results = noise(2, 3, 200, 300), []
    for count in (1, 2, 5):
        threads(count)
        results.append(
            with_gradients(lambda a, b: getattr(P, name)(a, b, (9, 17), 1, "same"), *inputs)
        )
    assert_equal(results[1:], results[:1] * 2)

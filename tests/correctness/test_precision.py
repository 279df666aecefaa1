"""Sums hold their precision at any length, variances their range, and integers every bit."""

import math
import random

import pytest
import torch
from torch.testing import assert_close

from torch_pool import functional as P
from torch_pool import grad, reference

import support
from support import assert_equal, to_numpy
from support.general_cases import for_numpy, random_call, random_divisor, summary

pytestmark = pytest.mark.usefixtures("backend")

# Constant data rounds the same way at every step. Beside a large element, small ones vanish.
DATA = {
    "constant": lambda shape: torch.full(shape, 0.1),
    "offset": lambda shape: 1e4 + 0.1 * torch.randn(shape),
    "spiked": lambda shape: torch.where(torch.rand(shape) < 1e-3, 1.0, 5.9e-8),
}
LONG_WINDOWS = {
    "series": ((172_800,), {"kernel_size": (86_400,), "stride": 1}),
    "a year of days": ((3, 2000), {"kernel_size": (365,), "stride": 1, "padding": "causal"}),
    "time first": ((9000, 20), {"kernel_size": 4000, "stride": 1, "padding": "same", "dims": 0}),
    "strided": ((2, 300_000), {"kernel_size": (90_000,), "stride": 3000}),
    "dilated": ((24_000,), {"kernel_size": (3000,), "stride": 2, "dilation": 3, "ceil_mode": True}),
    "image": ((500, 600), {"kernel_size": (255, 301), "stride": 1, "padding": "same"}),
    "global": ((700, 800, 3), {"kernel_size": None, "dims": (0, 1)}),
    "replicated": (
        (50,),
        {"kernel_size": (9001,), "stride": 1, "padding": 9000, "padding_mode": "replicate"},
    ),
    "many periods": (
        (5,),
        {"kernel_size": (3,), "stride": 1, "padding": 20_000, "padding_mode": "reflect"},
    ),
}


def with_gradient(function, input, **options):
    input = input.detach().requires_grad_()
    output = function(input, **options)
    return output, torch.autograd.grad(output, input, torch.full_like(output, 0.1))[0]


def assert_precise(actual, exact):
    """For sums of positive terms, which are the sums of their magnitudes."""
    assert_close(actual.double(), exact, rtol=1e-5, atol=0)


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("window", LONG_WINDOWS)
def test_long_means_and_their_gradients(window, data):
    shape, options = LONG_WINDOWS[window]
    input = DATA[data](shape).to(support.DEVICE)
    both = [with_gradient(P.avg_pool, x, **options) for x in (input, input.double())]
    for actual, exact in zip(*both, strict=True):
        assert_precise(actual, exact)


def test_long_sums_are_those_of_cumulative_sums():
    input = torch.randint(-9, 9, (3, 5000), device=support.DEVICE)
    totals = torch.nn.functional.pad(input.cumsum(1), (1, 0))
    for kernel, stride in [(161, 1), (777, 1), (2048, 7), (3000, 200)]:
        expected = (totals[:, kernel:] - totals[:, :-kernel])[:, ::stride]
        assert_equal(P.sum_pool(input.float(), (kernel,), stride), expected.float())


@pytest.mark.parametrize("ties", support.TIES)
@pytest.mark.parametrize("kernel", [(1, 1501), (41, 41)])
def test_gradients_of_many_windows_with_one_winner(kernel, ties):
    input = torch.zeros(2 * kernel[0] - 1, 2 * kernel[1] - 1, device=support.DEVICE)
    input[kernel[0] - 1, kernel[1] - 1] = 1
    found = with_gradient(P.max_pool, input, kernel_size=kernel, stride=1, ties=ties)[1]
    alone = grad.max_pool(torch.full(kernel, 0.1).to(input), input, kernel, 1, ties=ties)
    for gradient in (found, alone):
        assert_precise(gradient, input.double() * math.prod(kernel) * 0.1)


@pytest.mark.parametrize("data", ["offset", "spiked"])
@pytest.mark.parametrize("window", ["series", "a year of days", "time first", "image", "global"])
def test_long_variances_and_their_gradients(window, data, backend):
    shape, options = LONG_WINDOWS[window]
    input = DATA[data](shape).to(support.DEVICE)
    actual, exact = (
        with_gradient(P.var_pool, x, correction=0, **options) for x in (input, input.double())
    )
    assert_precise(actual[0], exact[0])
    assert_close(actual[1].double(), exact[1], rtol=0, atol=1e-5 * exact[1].abs().max().item())


def test_twenty_million_trues(backend):
    length = 20_000_000 if backend == "native" else 200_000
    trues = torch.ones(length + 1000, dtype=torch.bool, device=support.DEVICE)
    assert_equal(P.avg_pool(trues, (length,), 1), torch.ones(1001))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("exponent", [-133, -100, -76, -60, 60, 67, 100, 125])
def test_a_deviation_has_the_range_of_its_type(exponent, dtype):
    input = (torch.tensor([1.0, 3, 5]).double() * 2.0**exponent).to(support.DEVICE, dtype)
    result = P.std_pool(input.requires_grad_(), (3,))
    assert result.item() == 2 * 2.0**exponent
    for create_graph in (False, True):
        (gradient,) = torch.autograd.grad(result, input, None, True, create_graph)
        assert_close(gradient.cpu(), torch.tensor([-0.5, 0, 0.5], dtype=dtype))


@pytest.mark.parametrize("name", ["var_pool", "std_pool"])
def test_variances_of_mixed_magnitudes(name):
    rng = random.Random(name)
    for _ in range(120):
        input, options = random_call(rng, torch.float32, specials=False)
        scales = torch.tensor(rng.sample([1e-42, 1e-30, 1e-20, 1, 1e15, 1e19, 1e30, 6e37], 2))
        input = input * scales[(torch.rand(input.shape) < 0.03).long()].to(input.device)
        incoming = rng.choice([1, 1, 1e-30, 1e20])
        with summary(input, options):
            leaves = [x.detach().requires_grad_() for x in (input, input.double())]
            actual, exact = (getattr(P, name)(x, **options) for x in leaves)
            assert_close(actual, exact.float(), rtol=1e-5, atol=2e-45, equal_nan=True)
            weights = [torch.full_like(result, incoming) for result in (actual, exact)]
            found, wanted = torch.autograd.grad([actual, exact], leaves, weights)
            largest = wanted.abs().max().item() if wanted.numel() else 0
            if largest < 1e37:
                assert_close(found.double(), wanted, rtol=1e-5, atol=1e-5 * largest + 1e-42)


def test_the_average_of_int64_timestamps():
    stamps = 1_767_000_000_000_000_000 + torch.arange(6, device=support.DEVICE)
    assert P.avg_pool(stamps, (6,)).tolist() == [1_767_000_000_000_000_002]
    assert P.avg_pool1d(-stamps[None], 6).tolist() == [[-1_767_000_000_000_000_002]]


def test_averages_of_large_integers_are_exact():
    rng = random.Random(0)
    for _ in range(200):
        input, options = random_call(rng, torch.int64, most_elements=500)
        options |= random_divisor(rng)
        if rng.random() < 0.2:
            options["divisor_override"] = rng.choice([2**32, -(2**32) - 1, 3**39])
        least = rng.choice([-(2**63), 2**62, -(2**59)])
        input = torch.randint_like(input, least, rng.choice([least + 9, 2**63 - 1]))
        with summary(input, options):
            expected = reference.avg_pool(to_numpy(input), **for_numpy(options))
            assert_equal(P.avg_pool(input, **options), torch.tensor(expected))


@pytest.mark.parametrize(
    "options", [{}, {"padding_mode": "circular"}, {"count_include_pad": False}], ids=str
)
@pytest.mark.parametrize("is_masked", [False, True])
def test_narrow_integers_are_summed_before_they_round(options, is_masked):
    large = torch.randint(2**30, (40, 300), device=support.DEVICE, dtype=torch.int32)
    large[:39] = 0  # only the last tile needs more than float32
    input = torch.stack([large, 1 - large], -1).flatten(-2)
    mask = torch.ones_like(input, dtype=torch.bool) if is_masked else None
    result = P.avg_pool(input, (1, 4), (1, 2), [0, 2], mask=mask, **options)[:, 1:-1]
    assert_equal(result, torch.full_like(result, 0.5))


def test_the_powers_of_narrow_integers_do_not_wrap():
    input = torch.tensor([[120, 160]], dtype=torch.uint8, device=support.DEVICE)
    assert P.lp_pool1d(input, 2, 2).item() == 200

"""Variances and medians against the NumPy reference and torch's own reductions."""

import math
import random

import pytest
import torch
from torch.testing import assert_close

from torch_pool import functional, reference

import support
from support import FLOATS, INTEGERS, assert_equal, assert_lies_like, assert_rounded, to_numpy
from support.general_cases import for_numpy, random_call, random_min_count, summary

pytestmark = pytest.mark.filterwarnings("ignore:(invalid value|overflow) encountered")


def variance_gradient(incoming, input, takes_root, correction, **options):
    """The textbook one, and how large its terms are."""
    windows = reference._Windows(input.shape, **for_numpy(options))
    values, present = torch.tensor(windows.read(to_numpy(input))), torch.tensor(windows.is_element)
    count = present.sum(-1, keepdim=True)
    deviations = (values - values.sum(-1, keepdim=True) / count) * present
    slope = 2 / (count - correction).double()
    if takes_root:
        deviation = (slope / 2 * deviations.square().sum(-1, keepdim=True)).sqrt()
        slope = torch.where(deviation < 1e-12, 0, slope / 2 / deviation)
    weight = torch.where(count > correction, slope * incoming.cpu().double()[..., None], 0)
    spread = deviations.abs().amax(-1, keepdim=True)
    position = torch.tensor(windows.position).clamp(min=-1).flatten() + 1
    return [
        torch.zeros(input.numel() + 1, dtype=torch.float64)
        .index_add(0, position, torch.where(present, weight * terms, 0).flatten())[1:]
        .view(input.shape)
        for terms in (deviations, 4 * spread * weight.sign())
    ]


@pytest.mark.parametrize("name", ["var_pool", "std_pool"])
def test_variances(name, backend):
    rng = random.Random(name)
    for _ in range(250):
        input, options = random_call(rng, rng.choice(FLOATS))
        options |= {"correction": rng.choice([0, 1, 1, 2.5])} | random_min_count(rng, input)
        with summary(input, options):
            exact = getattr(reference, name)(to_numpy(input), **for_numpy(options))
            leaf = input.detach().requires_grad_()
            for actual in (getattr(functional, name)(x, **options) for x in (input, leaf)):
                assert actual.dtype == input.dtype
                assert_rounded(actual, exact, 2 * exact)
                assert_lies_like(actual, input)
            if input.isfinite().all():
                incoming = support.random_values(rng, actual.shape, input.dtype, specials=False)
                expected = variance_gradient(incoming, input, name == "std_pool", **options)
                for create_graph in (True, False):
                    found = torch.autograd.grad(actual, leaf, incoming, True, create_graph)
                    assert_rounded(found[0], *expected)


def test_variance_and_mean(backend):
    rng = random.Random(0)
    for _ in range(60):
        input, options = random_call(rng, torch.float64)
        options |= random_min_count(rng, input)
        with summary(input, options):
            exact = reference.var_mean_pool(to_numpy(input), **for_numpy(options))
            actual = [result.cpu() for result in functional.var_mean_pool(input, **options)]
            assert_close(actual, [torch.tensor(part) for part in exact], equal_nan=True)


def test_the_mean_is_an_average_whatever_the_variance(backend):
    values = [1, math.inf, 2, 3e38, 3e38, -3e38, 1000, 1e-3, 1e-3, 0.1, 0.1, 0.1]
    input = torch.tensor(values, device=support.DEVICE, requires_grad=True)
    variance, mean = functional.var_mean_pool(input, (3,), 1, correction=3)
    expected = functional.avg_pool(input.double(), (3,), 1)
    assert variance.isnan().all() and mean[-1] == input[-1]
    assert_close(mean, expected.float(), rtol=1e-6, atol=0)
    assert_close(*(torch.autograd.grad(each.sum(), input) for each in (mean, expected)))


def test_the_variance_and_the_mean_may_each_be_changed_in_place(backend):
    input = torch.randn(4, 9, device=support.DEVICE, requires_grad=True)
    variance, mean = functional.var_mean_pool(input, None, dims=1)
    loss = mean.square() + variance.add_(1)
    expected = input.mean(1).square() + input.var(1)
    assert_close(*(torch.autograd.grad(each.sum(), input) for each in (loss, expected)))


def unfolded(input, kernel):
    return input.unfold(-2, kernel, 1).unfold(-2, kernel, 1).flatten(-2)


@pytest.mark.parametrize("kernel", [2, 7, 63])
@pytest.mark.parametrize("name", ["var", "std"])
def test_variance_does_not_cancel(name, kernel, backend):
    input = (10_000 + 0.1 * torch.randn(2, 80, 90, device=support.DEVICE)).requires_grad_()
    exact = input.detach().double().requires_grad_()
    actual = getattr(functional, f"{name}_pool")(input, (kernel, kernel), 1)
    expected = getattr(torch, name)(unfolded(exact, kernel), -1)
    assert_close(actual.double(), expected, rtol=1e-4, atol=0)
    incoming = torch.randn_like(actual)
    found, wanted = torch.autograd.grad([actual, expected], [input, exact], [incoming] * 2)
    assert_close(found.double(), wanted, rtol=1e-4, atol=1e-5 * wanted.abs().max().item())


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kernel", [3, 40])
def test_equal_elements_have_no_variance_and_no_gradient(kernel, dtype, backend):
    input = torch.full((2, 70, 70), 1234.567, dtype=dtype, device=support.DEVICE).requires_grad_()
    result = functional.std_pool(input, (kernel, kernel), 1, "same")
    assert not result.any()
    assert not torch.autograd.grad(result, input, torch.randn_like(result))[0].any()


@pytest.mark.parametrize("kernel", [3, 31])
@pytest.mark.parametrize("special", [math.nan, math.inf, 1e38])
def test_a_special_value_affects_only_its_variances(kernel, special, backend):
    def run(input):
        result = functional.var_pool(input.requires_grad_(), (kernel, kernel), 1, "same")
        return result, torch.autograd.grad(result, input, torch.ones_like(result))[0]

    clean = torch.randn(2, 90, 100, device=support.DEVICE)
    dirty = clean.clone()
    dirty[1, 40, 50] = special
    near = dirty != clean
    for expected, actual in zip(run(clean), run(dirty), strict=True):
        near = functional.max_pool(near, (kernel, kernel), 1, "same")
        assert_equal(actual[~near], expected[~near])
        assert special == 1e38 or actual[near].isnan().all()


def test_medians(backend):
    rng = random.Random(0)
    for _ in range(400):
        input, options = random_call(rng, rng.choice([*FLOATS * 2, *INTEGERS, torch.bool]))
        options |= random_min_count(rng, input)
        with summary(input, options):
            exact = reference.median_pool(
                to_numpy(input), return_indices=True, **for_numpy(options)
            )
            expected = torch.tensor(exact[0]).to(input.dtype)
            leaf = input.detach().requires_grad_(input.is_floating_point())
            values, indices = functional.median_pool(leaf, return_indices=True, **options)
            alone = functional.median_pool(input, **options)
            assert_equal((values, alone, indices), (expected, expected, torch.tensor(exact[1])))
            for result in (values, indices, alone):
                assert_lies_like(result, input)
            if leaf.requires_grad:
                incoming = support.random_values(rng, values.shape, input.dtype, specials=False)
                both = [added_at(indices, g, input, options) for g in (incoming, incoming.abs())]
                assert_rounded(torch.autograd.grad(values, leaf, incoming)[0], *both)


def added_at(indices, incoming, input, options):
    dims = [d % input.dim() for d in options["dims"]]
    last = list(range(-len(dims), 0))
    indices, incoming = (t.cpu().movedim(dims, last).flatten(last[0]) for t in (indices, incoming))
    shape = input.movedim(dims, last).shape
    sums = torch.zeros(*shape[: last[0]], math.prod(shape[last[0] :]) + 1, dtype=torch.float64)
    sums.scatter_add_(-1, indices + 1, incoming.double())
    return sums[..., 1:].reshape(shape).movedim(last, dims)


@pytest.mark.parametrize("kernel", [2, 3, 4, 5, 9, 17])
@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, support.channels_last])
def test_medians_are_torchs(kernel, layout, instruction_set):
    input = layout(torch.randn(2, 5, 41, 70, device=support.DEVICE))
    input[0, 1, 20, 30] = math.nan
    expected = unfolded(input, kernel).median(-1)[0]
    assert_equal(functional.median_pool(input, (kernel, kernel), 1), expected)


@pytest.mark.skipif("config.getoption('--device') != 'cpu'", reason="composed on other devices")
@pytest.mark.parametrize(("kernel", "width"), [(5, 1), (16, 2)])
def test_a_median_keeps_what_a_maximum_does(kernel, width):
    input = torch.randn(2, 20, 20, requires_grad=True)
    output, saved = support.saved_tensors(functional.median_pool, input, (kernel, kernel), 1)
    assert [t.untyped_storage().nbytes() for t in saved] == [output.numel() * width]


@pytest.mark.parametrize("name", ["var_pool", "median_pool"])
def test_results_do_not_depend_on_the_thread_count(name, threads):
    for shape, kernel in [((1, 1, 500, 300), 5), ((3, 5, 60, 141), 17), ((1, 1, 1, 100_000), 3)]:
        input, results = torch.randn(shape, requires_grad=True), []
        for count in (1, 2, 5):
            threads(count)
            output = getattr(functional, name)(input, (kernel, kernel), 1, "same")
            results.append((output, torch.autograd.grad(output, input, input)[0]))
        assert_equal(results[1:], results[:1] * 2)

"""Quantiles, modes and footprints against the NumPy reference, torch, SciPy and pandas."""

import pickle
import random

import numpy
import pandas
import pytest
import torch
from scipy import ndimage
from torch.testing import assert_close

from torch_pool import PoolError, functional, nn, reference

import support
from support import FLOATS, INTEGERS, assert_equal, assert_rounded, to_numpy
from support.general_cases import for_numpy, random_call, random_min_count, summary

pytestmark = pytest.mark.filterwarnings("ignore:(invalid value|overflow) encountered")
MANY = [1, 0.3, 0.3, 0, *(i / 9 for i in range(7))]  # more than a kernel takes at once
INTERPOLATIONS = ["linear", "lower", "higher", "midpoint", "nearest"]


def disc(radius, rank=2):
    grid = numpy.indices((2 * radius + 1,) * rank) - radius
    return (grid**2).sum(0) <= radius**2


def on_device(array):
    return torch.tensor(array, device=support.DEVICE)


def test_quantiles(backend):
    rng = random.Random(0)
    for _ in range(300):
        input, options = random_call(rng, rng.choice([*FLOATS * 2, *INTEGERS, torch.bool]))
        options |= {"interpolation": rng.choice(INTERPOLATIONS)} | random_min_count(rng, input)
        options["q"] = rng.choice([0, 1, 0.5, rng.random(), [0.1, 0.75], [0.5], MANY])
        with summary(input, options):
            exact = reference.quantile_pool(to_numpy(input), **for_numpy(options))
            actual = functional.quantile_pool(input, **options)
            if input.is_floating_point():
                assert_rounded(actual, exact, abs(exact) + 10)
            else:
                assert_close(actual.cpu(), torch.tensor(exact), equal_nan=True)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("kernel", [2, 5, 20])
def test_quantiles_and_their_gradients_are_torchs(kernel, interpolation, backend):
    input = torch.randn(2, 45, 50, dtype=torch.float64, device=support.DEVICE, requires_grad=True)
    q = torch.tensor([0, 0.3, 0.5, 0.99], dtype=torch.float64, device=support.DEVICE)
    taps = input.unfold(1, kernel, 1).unfold(2, kernel, 1).flatten(-2)
    expected = taps.quantile(q, -1, interpolation=interpolation)
    actual = functional.quantile_pool(input, q, (kernel, kernel), 1, interpolation=interpolation)
    incoming = torch.randn_like(expected)
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(each, input, incoming) for each in (actual, expected)))


def test_a_sequence_has_the_gradients_of_its_quantiles(backend):
    rng = random.Random(0)
    for _ in range(60):
        input, options = random_call(rng, torch.float64, most_elements=1000)
        options |= {"interpolation": rng.choice(INTERPOLATIONS)} | random_min_count(rng, input)
        qs, leaf = rng.choice([[0.9, 0.2], MANY]), input.requires_grad_()
        with summary(input, options):
            together = functional.quantile_pool(leaf, qs, **options)
            apart = torch.stack([functional.quantile_pool(leaf, q, **options) for q in qs])
            assert_equal(together, apart)
            support.assert_lies_like(together[1], input)
            incoming = torch.randn_like(apart)
            assert_close(*(torch.autograd.grad(each, leaf, incoming) for each in (together, apart)))


@pytest.mark.parametrize("interpolation", ["linear", "lower"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.float64])
@pytest.mark.parametrize(("kernel", "stride"), [(300, 1), (100, 100), (21, 1)])
def test_several_quantiles_of_large_windows(kernel, stride, dtype, interpolation):
    input = (100 + 10 * torch.randn(300, 300 if kernel > 21 else 60)).to(support.DEVICE, dtype)
    taps = input.double().unfold(0, kernel, stride).unfold(1, kernel, stride).flatten(-2)
    expected = taps.quantile(taps.new_tensor(MANY), -1, interpolation=interpolation)
    actual = functional.quantile_pool(
        input, MANY, (kernel, kernel), stride, interpolation=interpolation
    )
    assert_close(actual, expected.to(actual.dtype))


def test_a_quantile_between_infinities(backend):
    input = on_device([-torch.inf, -torch.inf, 1, torch.inf, torch.inf, 3e38, 3.2e38])
    expected = on_device([-torch.inf, -torch.inf, torch.inf, torch.inf, torch.inf, 3.1e38])
    assert_close(functional.quantile_pool(input, 0.5, (2,), 1), expected)


def test_modes(backend):
    rng = random.Random(0)
    for _ in range(200):
        input, options = random_call(
            rng, rng.choice([*FLOATS, *INTEGERS, torch.bool]), most_elements=600
        )
        options |= random_min_count(rng, input)
        with summary(input, options):
            exact = reference.mode_pool(to_numpy(input), **for_numpy(options))
            actual = functional.mode_pool(
                input.requires_grad_(input.is_floating_point()), **options
            )
            assert_equal(actual, torch.tensor(exact).to(input.dtype))
            assert not actual.requires_grad


@pytest.mark.parametrize(("kernel", "stride"), [(2, 2), (4, 4), (9, 1), (30, 30)])
@pytest.mark.parametrize("labels", [3, 1000])
def test_modes_are_torchs(kernel, stride, labels):
    input = torch.randint(labels, (2, 60, 90), device=support.DEVICE)
    taps = input.unfold(1, kernel, stride).unfold(2, kernel, stride).flatten(-2)
    assert_equal(functional.mode_pool(input, (kernel, kernel), stride), taps.mode(-1).values)


def test_variances_of_integers_are_those_of_their_values(backend):
    rng = random.Random(0)
    for _ in range(90):
        input, options = random_call(rng, rng.choice([*INTEGERS, torch.bool]))
        with summary(input, options):
            exact = reference.var_pool(to_numpy(input), **for_numpy(options))
            actual = functional.var_pool(input, **options).cpu()
            assert_close(actual, torch.tensor(exact), rtol=1e-5, atol=0, equal_nan=True)


FOOTPRINTS = {
    "disc": disc(6),
    "large disc": disc(17),
    "ring": disc(5) ^ numpy.pad(disc(3), 2),
    "diagonal": numpy.eye(9, dtype=numpy.uint8),
    "lopsided": numpy.tri(3, 5) > 0,
    "square": numpy.ones((21, 21), bool),
    "ball": disc(3, 3),
}


@pytest.mark.parametrize("dtype", ["float32", "uint8", "uint16", "int64"])
@pytest.mark.parametrize("name", FOOTPRINTS)
def test_filters_are_scipys(name, dtype):
    footprint = FOOTPRINTS[name]
    shape = (70, 150) if footprint.ndim == 2 else (15, 20, 30)
    image = (numpy.random.default_rng(0).random(shape) * 250).astype(dtype)
    window = {"stride": 1, "padding": "same", "padding_mode": "symmetric", "footprint": footprint}
    pairs = [
        (functional.max_pool, ndimage.maximum_filter),
        (functional.min_pool, ndimage.minimum_filter),
        (
            lambda x, **rest: functional.quantile_pool(x, 0.5, interpolation="higher", **rest),
            ndimage.median_filter,
        ),
    ]
    for ours, theirs in pairs:
        assert_equal(
            ours(on_device(image), **window), on_device(theirs(image, footprint=footprint))
        )
    sums = ndimage.correlate(image.astype(float), footprint.astype(float))
    assert_close(
        functional.sum_pool(on_device(image), **window).double(), on_device(sums), rtol=1e-6, atol=0
    )


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_medians_of_three_by_three_on_rows_around_a_vectors_width(dtype, instruction_set):
    rng = numpy.random.default_rng(0)
    for width in (3, 4, 7, 8, 9, 16, 17, 31, 32, 33, 63, 64, 65, 301):
        images = rng.integers(-120, 120, (3, rng.integers(2, 40), width)).astype(dtype)
        actual = functional.median_pool(on_device(images), (3, 3), 1, 1, padding_mode="replicate")
        assert_equal(actual, on_device(ndimage.median_filter(images, (1, 3, 3), mode="nearest")))


@pytest.mark.parametrize("window", [4, 21, 700, 5001])
@pytest.mark.parametrize("interpolation", ["linear", "lower", "higher", "midpoint"])
def test_rolling_quantiles_are_pandass(window, interpolation):
    series = numpy.random.default_rng(0).normal(size=3000)
    series[::7] = numpy.nan
    expected = pandas.Series(series).rolling(window, 3).quantile(0.25, interpolation).to_numpy()
    input = on_device(series)
    actual = functional.quantile_pool(
        input,
        0.25,
        (window,),
        1,
        "causal",
        mask=~input.isnan(),
        min_count=3,
        interpolation=interpolation,
    )
    assert_close(actual, on_device(expected), equal_nan=True)


def test_an_expanding_median_has_its_winners():
    input = torch.randn(2, 300, device=support.DEVICE).round(decimals=1)
    call = ((1000,), 1, "causal")
    actual = functional.median_pool(input, *call, return_indices=True)
    expected = reference.median_pool(to_numpy(input), *call, return_indices=True)
    assert_equal(actual[1].cpu(), torch.tensor(expected[1]))


@pytest.mark.parametrize("convert", [numpy.array, torch.tensor, list])
def test_a_footprint_that_has_changed_is_read_again(convert):
    input, footprint = torch.arange(3.0, device=support.DEVICE), convert([1, 1, 1])
    for last in (2, 1, 0):
        for _ in range(2):
            assert functional.max_pool(input, footprint=footprint).item() == last
        footprint[last] = 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"q": 1.5}, PoolError, "q must be from 0 to 1, got 1.5"),
        ({"q": [0.5, float("nan")]}, PoolError, "q must be finite"),
        ({"q": []}, PoolError, "q must have an entry"),
        ({"q": "half"}, TypeError, "q must be a number"),
        ({"interpolation": "cubic"}, PoolError, "interpolation.*cubic"),
        ({"footprint": [[0, 0], [0, 0]]}, PoolError, "footprint must have a true entry"),
        ({"footprint": [[1, 2], [0, 1]]}, PoolError, "footprint must hold bools.*got 2"),
        ({"footprint": [[1, 1], [1]]}, PoolError, "footprint must be an array of bools"),
        ({"footprint": []}, PoolError, "footprint must have a dimension, and 1 to"),
        ({"footprint": disc(1)}, PoolError, r"footprint must be shaped like.*\(3, 3\)"),
        ({"footprint": "disc"}, TypeError, "footprint must be a tensor"),
    ],
)
def test_bad_options_are_named(options, error, message):
    options = {"q": 0.5, "kernel_size": (2, 2)} | options
    with pytest.raises(error, match=message):
        functional.quantile_pool(torch.ones(4, 4), **options)
    with pytest.raises(error, match=message):
        nn.QuantilePool(**options)


def test_modules_keep_a_copy_of_their_footprint():
    footprint, input = disc(1), torch.randint(4, (2, 9, 9), device=support.DEVICE)
    modules = [
        nn.ModePool(stride=1, footprint=footprint),
        nn.QuantilePool([0.2, 0.9], footprint=footprint),
    ]
    expected = [
        functional.mode_pool(input, stride=1, footprint=footprint),
        functional.quantile_pool(input, [0.2, 0.9], footprint=footprint),
    ]
    footprint[:] = True
    for module, result in zip(modules, expected, strict=True):
        assert_equal(pickle.loads(pickle.dumps(module)).to(support.DEVICE)(input), result)
        assert "footprint=<5 of (3, 3)>" in repr(module) and not module.state_dict()


def test_a_quantile_keeps_only_its_two_offsets():
    input, saved = torch.randn(3, 20, 20, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.nbytes), lambda t: t):
        result = functional.quantile_pool(input, 0.3, None, 1, 2, footprint=disc(2))
    assert saved == [2 * result.numel()]


@pytest.mark.parametrize("convert", [numpy.array, torch.tensor])
def test_a_compiled_function_follows_its_footprint(convert):
    pool = torch.compile(
        lambda x, footprint: functional.max_pool(x, footprint=footprint),
        backend="aot_eager",
        fullgraph=True,
    )
    input = torch.arange(3.0, device=support.DEVICE)
    assert [pool(input, convert(flags)).item() for flags in ([1, 0, 1], [1, 1, 0])] == [2, 1]


@pytest.mark.parametrize("name", ["disc", "ring", "lopsided"])
def test_morphology_and_majority_are_scikit_images_and_kornias(name):
    import kornia
    from skimage import filters

    footprint, rng = FOOTPRINTS[name], numpy.random.default_rng(0)
    labels, window = (
        rng.integers(6, size=(40, 50), dtype=numpy.uint8),
        {"stride": 1, "padding": "same"},
    )
    for pool, theirs in [
        (functional.mode_pool, filters.rank.majority),
        (functional.max_pool, filters.rank.maximum),
    ]:
        assert_equal(
            pool(on_device(labels), footprint=footprint, **window),
            on_device(theirs(labels, footprint)),
        )
    image = torch.rand(2, 3, 30, 40, device=support.DEVICE, requires_grad=True)
    eroded = functional.min_pool(image, footprint=footprint, **window)
    expected = kornia.morphology.erosion(image, on_device(footprint).float())
    assert_equal(eroded, expected)
    assert_equal(*(torch.autograd.grad(each.sum(), image)[0] for each in (eroded, expected)))


@pytest.mark.parametrize("thread_count", [1, 2, 7])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.uint8], ids=str)
def test_threads_share_a_huge_window(dtype, thread_count, threads):
    threads(thread_count)
    input = (20 * torch.randn(3, 500, 500)).abs().to(support.DEVICE, dtype)
    input[1] = input[1].int() // 8
    if dtype.is_floating_point:
        input[2, [7, 400], 9] = torch.nan
    rows = input.flatten(1).cpu()
    medians = rows.median(1).values
    is_winner = (rows == medians[:, None]).byte()
    firsts = torch.where(medians.isnan(), 400 * 500 + 9, is_winner.argmax(1))
    values, indices = functional.median_pool(input, dims=(1, 2), return_indices=True)
    assert_equal(values.flatten(), medians)
    assert_equal(indices.flatten(), firsts)
    q = [0, 0.001, 0.3, 0.31, 1]
    expected = rows.double().quantile(torch.tensor(q).double(), 1, interpolation="lower")
    actual = functional.quantile_pool(
        input, torch.tensor(q).double(), dims=(1, 2), interpolation="lower"
    )
    assert_equal(actual.flatten(1).double(), expected)
    assert_equal(functional.mode_pool(input[1], dims=(0, 1))[0, 0], rows[1].mode().values)

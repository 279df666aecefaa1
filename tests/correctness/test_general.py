"""The general names and their gradients against the NumPy reference, on both back ends."""

import itertools
import random

import numpy as np
import pytest
import torch

import torch_pool
from torch_pool import functional, grad, reference

import support
from support import FLOATS, INTEGERS, TIES, assert_equal, assert_lies_like, assert_rounded, to_numpy
from support.general_cases import for_numpy, random_call, random_divisor, random_min_count, summary

pytestmark = pytest.mark.filterwarnings("ignore:(invalid value|overflow) encountered")
DTYPES = FLOATS * 3 + INTEGERS + [torch.bool]


def check_gradients(rng, name, input, options):
    """By autograd, standalone, and in forward mode through <g, J t> = <J'g, t>."""
    leaf = input.detach().requires_grad_()
    output = getattr(functional, name)(leaf, **options)
    incoming = support.random_layout(rng, support.random_values(rng, output.shape, input.dtype))
    subject = input if name in ("max_pool", "min_pool") else input.shape
    plain = to_numpy(input) if subject is input else subject
    exact, terms = (
        getattr(reference, f"{name}_grad")(g, plain, **for_numpy(options))
        for g in (to_numpy(incoming), abs(to_numpy(incoming)))
    )
    assert_rounded(torch.autograd.grad(output, leaf, incoming)[0], exact, terms)
    standalone = getattr(grad, name)(incoming, subject, **options)
    assert standalone.dtype == input.dtype
    assert_rounded(standalone, exact, terms)
    if input.dtype == torch.float64 and incoming.isfinite().all():
        tangent = torch.randn_like(input)
        with torch.autograd.forward_ad.dual_level():
            dual = getattr(functional, name)(
                torch.autograd.forward_ad.make_dual(input.clone(), tangent), **options
            )
            pushed = torch.autograd.forward_ad.unpack_dual(dual).tangent
        torch.testing.assert_close((pushed * incoming).sum(), (standalone * tangent).sum())
    return output


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("name", ["max_pool", "min_pool"])
def test_extremes(name, ties, backend):
    rng = random.Random(f"{name} {ties}")
    for _ in range(150):
        input, options = random_call(rng, rng.choice(DTYPES))
        options["ties"] = ties
        options |= random_min_count(rng, input)
        with summary(input, options):
            exact = getattr(reference, name)(
                to_numpy(input), return_indices=True, **for_numpy(options)
            )
            expected = torch.tensor(exact[0]).to(input.dtype)
            tracked = input.detach().requires_grad_(
                input.is_floating_point() and rng.random() < 0.5
            )
            values, indices = getattr(functional, name)(tracked, return_indices=True, **options)
            assert_equal(values, expected)
            assert_equal(indices, torch.tensor(exact[1]))
            alone = getattr(functional, name)(input, **options)
            assert_equal(alone, expected)
            for result in (values, indices, alone):
                assert_lies_like(result, input)
            if input.is_floating_point():
                assert_equal(check_gradients(rng, name, input, options), expected)


@pytest.mark.parametrize("name", ["sum_pool", "avg_pool"])
def test_sums(name, backend):
    rng = random.Random(name)
    for _ in range(300):
        input, options = random_call(rng, rng.choice(DTYPES))
        options |= random_divisor(rng) if name == "avg_pool" else {}
        options |= random_min_count(rng, input)
        with summary(input, options):
            actual = getattr(functional, name)(input, **options)
            exact = getattr(reference, name)(to_numpy(input), **for_numpy(options))
            assert_lies_like(actual, input)
            if exact.dtype.kind in "iu":
                assert_equal(actual, torch.tensor(exact))
                continue
            of_integers = torch.float64 if input.dtype == torch.uint64 else torch.float32
            assert actual.dtype == (input.dtype if input.is_floating_point() else of_integers)
            sizes = abs(to_numpy(input.double()))
            assert_rounded(actual, exact, getattr(reference, name)(sizes, **for_numpy(options)))
            if input.is_floating_point():
                check_gradients(rng, name, input, options)


NOT_FOR_SHAPES = ("mask", "padding_mode", "footprint")


@pytest.mark.parametrize("ties", TIES)
def test_switches_and_output_shape(ties, backend):
    rng = random.Random(f"switches {ties}")
    for _ in range(100):
        input, options = random_call(rng, rng.choice(DTYPES))
        with summary(input, options):
            geometry = {k: v for k, v in options.items() if k not in NOT_FOR_SHAPES}
            ones = np.ones(torch_pool.output_shape(input.shape, **geometry))
            expected = reference.max_pool_grad(
                ones, to_numpy(input), ties=ties, **for_numpy(options)
            )
            assert_equal(
                functional.max_switches(input, ties=ties, **options), torch.tensor(expected > 0)
            )


@pytest.mark.parametrize("name", ["max_pool", "avg_pool"])
def test_drop_in_names_and_modules_take_the_further_options(name):
    rng = random.Random(f"further {name}")
    for _ in range(200):
        input, options = random_call(rng, torch.float32)
        options.pop("footprint", None)
        rank = len(options["dims"])
        if (
            rank > 3
            or input.dim() - rank not in (1, 2)
            or options["dims"][0] % input.dim() + rank != input.dim()
        ):
            continue
        options |= random_divisor(rng) if name == "avg_pool" else {"ties": rng.choice(TIES)}
        with summary(input, options):
            expected = getattr(functional, name)(input, **options)
            mask, class_name = options.pop("mask", None), name.title().replace("_", "")
            assert_equal(getattr(torch_pool.nn, class_name)(**options)(input, mask), expected)
            del options["dims"]
            actual = getattr(functional, f"{name}{rank}d")(input, mask=mask, **options)
            torch.testing.assert_close(actual, expected, equal_nan=True)
            assert_equal(
                getattr(torch_pool.nn, f"{class_name}{rank}d")(**options)(input, mask), actual
            )


@pytest.mark.parametrize("name", ["max_pool", "sum_pool"])
def test_eight_dimensions_among_others(name, backend):
    rng = random.Random(name)
    input = support.random_values(
        rng, [2, 3, 1, 2, 2, 3, 2, 2, 2, 2, 3], torch.float64, specials=False
    )
    options = {"kernel_size": 2, "stride": 1, "dims": (0, 1, 3, 5, 6, 7, 9, 10)}
    expected = getattr(reference, name)(to_numpy(input), **options)
    torch.testing.assert_close(
        check_gradients(rng, name, input, options).cpu(), torch.tensor(expected)
    )


@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, support.channels_last])
@pytest.mark.parametrize("name", ["max_pool", "min_pool", "avg_pool"])
def test_kernels_that_read_options_in_place(name, layout, instruction_set):
    rng = random.Random(name)
    for mode, masked in itertools.product(support.MODES, [False, True] * 3):
        shape = [rng.choice(sizes) for sizes in ([1, 3], [1, 16, 20], [3, 9, 60], [3, 17, 70])]
        input = layout(support.random_values(rng, shape, torch.float32))
        kernel, stride = rng.choice([((3, 3), 1), ((3, 3), 2), ((2, 2), 2), (shape[2:], 1)])
        options = {"kernel_size": kernel, "stride": stride, "padding_mode": mode}
        options["padding"] = 0 if kernel == shape[2:] else rng.choice([1, "same"])
        if masked:
            mask_shape = [rng.choice([1, n, n]) for n in shape]
            options["mask"] = support.random_values(rng, mask_shape, torch.bool)
        with summary(input, options):
            expected = getattr(reference, name)(to_numpy(input), **for_numpy(options))
            actual = getattr(functional, name)(input, **options).cpu()
            torch.testing.assert_close(actual, torch.tensor(expected).float(), equal_nan=True)


@pytest.mark.parametrize("name", ["max", "min", "sum", "avg", "var", "std", "median"])
def test_no_kernel_size_is_the_whole_of_each_dimension(name, backend):
    input = torch.randn(3, 4, 5, 7, device=support.DEVICE)
    reduction = {"max": "amax", "min": "amin", "avg": "mean"}.get(name, name)
    expected = getattr(torch, reduction)(input.transpose(1, 2).flatten(2), -1)
    expected = (expected[0] if name == "median" else expected)[:, None, :, None]
    module = getattr(torch_pool.nn, f"{name.title()}Pool")(None, dims=(1, -1))
    torch.testing.assert_close(module(input), expected)
    assert torch_pool.output_shape(input.shape, None, dims=(1, -1)) == expected.shape


def test_integer_sums_wrap_and_int64_extremes_are_exact(backend):
    least, most = torch.iinfo(torch.int64).min, torch.iinfo(torch.int64).max
    input = torch.tensor([most - 1, most, least, least + 1], device=support.DEVICE)
    assert functional.sum_pool(input, (2,)).tolist() == [-3, 1]
    assert functional.max_pool(input, (2,), return_indices=True)[1].tolist() == [1, 3]
    assert functional.min_pool(input, (2,)).tolist() == [most - 1, least]
    assert functional.avg_pool(input, (1,), divisor_override=-1)[2] == least


@pytest.mark.parametrize("kernel", [3, 31])
@pytest.mark.parametrize("special", [torch.nan, torch.inf, 1e38])
def test_a_special_value_affects_only_its_windows(kernel, special):
    clean = torch.randn(2, 90, 100, device=support.DEVICE)
    dirty = clean.clone()
    dirty[1, 40, 50] = special
    near = functional.max_pool(dirty != clean, (kernel, kernel), 1, "same")
    for pool in (
        lambda x: functional.avg_pool(x, (kernel, kernel), 1, "same"),
        lambda x: functional.max_pool(x, (kernel, kernel), 1, "same"),
        lambda g: grad.avg_pool(g, g.shape, (kernel, kernel), 1, "same"),
    ):
        assert_equal(pool(dirty) != pool(clean), near)


def test_results_do_not_depend_on_the_thread_count(threads, instruction_set):
    rng = random.Random(instruction_set)
    for _ in range(25):
        shape = rng.choice(
            [(1, 1, 700, 300), (3, 5, 130, 141), (2, 70, 30, 41), (1, 1, 1, 200_000)]
        )
        input = support.random_layout(
            rng, torch.randn(shape, device=support.DEVICE)
        ).requires_grad_()
        pool = rng.choice([functional.max_pool2d, functional.avg_pool2d])
        window = (rng.choice([2, 3, 9, 31]), rng.choice([1, 1, 2, 3]), "same")
        incoming, results = torch.randn_like(pool(input, *window)), []
        for count in (1, 2, 5):
            threads(count)
            output = pool(input, *window)
            results.append((output, torch.autograd.grad(output, input, incoming)[0]))
        assert_equal(results[1], results[0])
        assert_equal(results[2], results[0])


HUGE_WINDOWS = {
    "maximum": lambda x, **w: functional.max_pool(x, return_indices=True, **w),
    "masked maximum": lambda x, **w: functional.max_pool(x, mask=x < 1, return_indices=True, **w),
    "masked average": lambda x, **w: functional.avg_pool(x, mask=x < 1, **w),
    "variance": functional.var_pool,
    "variance beyond float32": lambda x, **w: functional.std_pool(x * 1e25, **w),
    "int64 average": lambda x, **w: functional.avg_pool(x.long() + 2**61, **w),
}


@pytest.mark.parametrize("name", HUGE_WINDOWS)
@pytest.mark.parametrize("shape", [(2, 300_007, 1), (1, 100_003, 3), (1, 2053, 200)], ids=str)
def test_threads_share_the_huge_windows_of_a_fold(name, shape, threads):
    input, results = torch.randn(shape, device=support.DEVICE), []
    for count in (1, 2, 7):
        threads(count)
        results.append(HUGE_WINDOWS[name](input, dims=1))
    assert_equal(results[1:], results[:1] * 2)
    exact, kept = input.double(), input < 1
    expected = {
        "maximum": lambda: tuple(input.max(1, True)),
        "masked maximum": lambda: tuple(input.where(kept, -torch.inf).max(1, True)),
        "masked average": lambda: ((exact * kept).sum(1, True) / kept.sum(1, True)).float(),
        "variance": lambda: exact.var(1, keepdim=True).float(),
        "variance beyond float32": lambda: (exact.std(1, keepdim=True) * 1e25).float(),
        "int64 average": lambda: input.long().sum(1, True) // shape[1] + 2**61,
    }[name]()
    torch.testing.assert_close(results[0], expected, rtol=1e-5 * (name != "int64 average"), atol=0)


def test_dense_input_is_pooled_where_it_lies():
    input = torch.randn(4, 100, 32, requires_grad=True)
    with torch.profiler.profile() as profile:
        for view in (input, input.permute(2, 0, 1)):
            output = functional.max_pool(view, 3, dims=1 if view is input else 2)
            torch.autograd.grad(output, view, output)
    names = {event.name for event in profile.events()}
    assert "PoolBackward" in names
    assert not {name for name in names if "copy" in name or name.startswith("aten::max")}


@pytest.mark.parametrize("mode", support.MODES)
@pytest.mark.parametrize("name", ["max_pool", "avg_pool"])
def test_windows_far_apart_in_long_padding(name, mode, backend):
    rng, input = random.Random(mode), torch.randn(2, 3, device=support.DEVICE)
    for kernel, ties in itertools.product([2, 9, 500], TIES):
        options = {"kernel_size": (kernel,), "stride": 1000, "padding": 2000, "padding_mode": mode}
        options |= {"ties": ties} if name == "max_pool" else {}
        with summary(input, options):
            expected = torch.tensor(getattr(reference, name)(to_numpy(input), **options))
            torch.testing.assert_close(
                check_gradients(rng, name, input, options).cpu(), expected.float()
            )

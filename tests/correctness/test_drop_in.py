"""The drop-in names against torch: values, indices, gradients, dtypes and strides."""

import functools
import inspect
import math
import random

import pytest
import torch
import torch.nn.functional as F

from torch_pool import PoolError, functional
from torch_pool._runtime import loader

import support
from support import FLOATS, INTEGERS, assert_equal, assert_rounded, described
from support.drop_in_cases import (
    DROP_IN,
    example_arguments,
    gradient_of,
    random_input,
    random_window,
)


def assert_same_form(ours, theirs):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if loader.DEVICES and ours.numel() > 0:  # the portable back end owes no strides
        assert ours.stride() == theirs.stride()


def exactly(input):
    """Where torch is right: it has faults in channels-last, even of one channel, and on CUDA."""
    return input.cpu().double().clone(memory_format=torch.contiguous_format)


def check_gradient(rng, ours, theirs, input, output):
    grad = support.random_values(rng, output.shape, input.dtype)
    actual = gradient_of(ours, input, support.random_layout(rng, grad))
    exact = gradient_of(theirs, exactly(input), grad.cpu())
    assert actual.dtype == input.dtype
    assert_rounded(actual, exact, gradient_of(theirs, exactly(input), grad.abs().cpu()))


def bind(name, **arguments):
    return [functools.partial(getattr(module, name), **arguments) for module in (functional, F)]


def check_maximum(rng, name, input, **arguments):
    ours, theirs = bind(name, **arguments)
    with described(
        name=name, shape=input.shape, strides=input.stride(), dtype=input.dtype, **arguments
    ):
        expected = theirs(exactly(input), return_indices=True)
        values, indices = ours(input, return_indices=True)
        assert values.dtype == input.dtype
        assert_equal(values.double(), expected[0])
        assert_equal(indices, expected[1])
        assert_equal(ours(input), values)
        if input.is_floating_point():
            stock = theirs(input, return_indices=True)
            assert_same_form(values, stock[0])
            assert_same_form(indices, stock[1])
            assert_same_form(ours(input), theirs(input))
            check_gradient(rng, ours, theirs, input, values)


def check_average(rng, name, input, **arguments):
    ours, theirs = bind(name, **arguments)
    with described(
        name=name, shape=input.shape, strides=input.stride(), dtype=input.dtype, **arguments
    ):
        actual = ours(input)
        if not input.is_floating_point():
            assert_equal(actual, theirs(input.cpu()))
            return
        assert actual.dtype == input.dtype
        if input.dtype.itemsize > 2 or name != "avg_pool3d":  # torch has none for half types
            assert_same_form(actual, theirs(input))
        assert_rounded(actual, theirs(exactly(input)), theirs(exactly(input).abs()))
        check_gradient(rng, ours, theirs, input, actual)


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_max_pool(rank, thread_count, threads, instruction_set):
    threads(thread_count)
    rng = random.Random(f"max {rank} {thread_count} {instruction_set}")
    for _ in range(80):
        input = random_input(rng, rank, rng.choice([torch.float32] * 6 + FLOATS * 2 + INTEGERS))
        check_maximum(
            rng, f"max_pool{rank}d", input, **random_window(rng, input.shape[-rank:], True)
        )


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_avg_pool(rank, thread_count, threads, instruction_set):
    threads(thread_count)
    rng = random.Random(f"avg {rank} {thread_count} {instruction_set}")
    for _ in range(60):
        input = random_input(rng, rank, rng.choice([torch.float32] * 3 + FLOATS + [torch.int64]))
        arguments = random_window(rng, input.shape[-rank:], False)
        arguments["count_include_pad"] = rng.random() < 0.5
        if rank > 1:
            arguments["divisor_override"] = rng.choice([None, None, None, 1, 7, -3])
        check_average(rng, f"avg_pool{rank}d", input, **arguments)


@pytest.mark.parametrize(
    ("shape", "kernel", "stride"),
    [
        ((1, 3, 3, 50_000), (2, 1), 1),  # the most windows in one run of short rows
        ((1, 2, 3, 65_538), (2, 2), 1),
        ((1, 3, 260, 262), (255, 257), 2),  # the widest offsets of two bytes
    ],
)
def test_indices_at_the_limits_of_sixteen_bits(shape, kernel, stride, instruction_set):
    rng = random.Random(shape[-1])
    rising = torch.arange(float(math.prod(shape)), device=support.DEVICE).view(shape)
    for values in (rising, support.random_values(rng, shape, torch.float32, specials=False)):
        for input in (values, support.channels_last(values)):
            check_maximum(rng, "max_pool2d", input, kernel_size=kernel, stride=stride)


@pytest.mark.parametrize("channels", [1023, 1024, 1030, 2100])
def test_long_windows_over_many_channels(channels, instruction_set):
    rng = random.Random(channels)
    for dtype in (torch.float32, rng.choice(FLOATS)):
        input = support.channels_last(support.random_values(rng, (2, channels, 5, 9), dtype))
        for output_size in (1, (2, 1)):
            check_maximum(rng, "adaptive_max_pool2d", input, output_size=output_size)
            check_average(rng, "adaptive_avg_pool2d", input, output_size=output_size)


@pytest.mark.parametrize("shape", [(1, 1, 601, 599), (1, 3, 311, 307), (1, 32, 111, 113)])
@pytest.mark.parametrize("dtype", FLOATS)
def test_few_windows_over_one_large_image(shape, dtype, instruction_set):
    rng = random.Random(shape[1])
    input = support.channels_last(support.random_values(rng, shape, dtype))
    for output_size in (1, 2):
        check_maximum(rng, "adaptive_max_pool2d", input, output_size=output_size)
        check_average(rng, "adaptive_avg_pool2d", input, output_size=output_size)


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize("kernel", range(2, 11))
def test_long_signals_in_either_layout(kernel, stride, instruction_set):
    rng = random.Random(kernel)
    for dtype in (torch.float32, rng.choice(FLOATS), torch.uint8):
        values = support.random_values(
            rng, (2, rng.choice([2, 17]), rng.randint(5000, 6000)), dtype
        )
        for input in (values, support.channels_last(values)):
            window = {"kernel_size": kernel, "stride": stride, "ceil_mode": stride > 1}
            window["padding"] = rng.randint(0, kernel // 2)
            check_maximum(rng, "max_pool1d", input, **window)
            if dtype.is_floating_point:
                check_average(rng, "avg_pool1d", input, **window, count_include_pad=kernel % 2 == 0)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_adaptive_pools(rank, backend):
    rng = random.Random(f"adaptive {rank}")
    for _ in range(60):
        input = random_input(rng, rank, rng.choice(FLOATS))
        sizes = [rng.choice([1, 2, 3, 7, n, n + 2, max(n // 2, 1)]) for n in input.shape[-rank:]]
        size = rng.choice([1, sizes, sizes, [*sizes[:-1], None] if rank > 1 else 5])
        check_maximum(rng, f"adaptive_max_pool{rank}d", input, output_size=size)
        check_average(rng, f"adaptive_avg_pool{rank}d", input, output_size=size)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_max_unpool(rank, backend):
    rng = random.Random(f"unpool {rank}")
    for _ in range(40):
        input = random_input(rng, rank, rng.choice(FLOATS))
        window = random_window(rng, input.shape[-rank:], False)
        del window["ceil_mode"]
        pooled = getattr(F, f"max_pool{rank}d")(input.cpu(), **window, return_indices=True)
        values, indices = (tensor.to(support.DEVICE) for tensor in pooled)
        values = support.random_layout(rng, values)
        size = input.shape[-rank:]
        ours, theirs = bind(f"max_unpool{rank}d", indices=indices, output_size=size, **window)
        with described(shape=values.shape, strides=values.stride(), **window):
            assert_equal(ours(values), theirs(values))
            assert_same_form(ours(values), theirs(values))
            check_gradient(
                rng, ours, functools.partial(theirs, indices=indices.cpu()), values, input
            )


def test_max_unpool_writes_the_last_duplicate_and_skips_minus_one(backend):
    values = torch.tensor([[1.0, 2.0, 3.0, 4.0]], device=support.DEVICE, requires_grad=True)
    indices = torch.tensor([[5, -1, 5, 0]], device=support.DEVICE)
    output = functional.max_unpool1d(values, indices, 2, output_size=[30])
    assert output.tolist() == [[4, 0, 0, 0, 0, 3] + [0] * 24]
    output.backward(torch.arange(1.0, 31, device=support.DEVICE)[None])
    assert values.grad.tolist() == [[6, 0, 6, 1]]


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("norm_type", [1, 2, 2.5, 3.0, -1, math.inf, -math.inf])
def test_lp_pool(rank, norm_type, backend):
    if math.isinf(norm_type) and "inf" not in inspect.getsource(F.lp_pool1d).split('"""')[-1]:
        pytest.skip("this torch has no infinite norms")
    rng = random.Random(f"lp {rank} {norm_type}")
    for _ in range(6):
        input = random_input(rng, rank, torch.float64, specials=False)
        kernel = tuple(rng.randint(1, min(n, 3)) for n in input.shape[-rank:])
        arguments = {"stride": rng.choice([None, 1, 2]), "ceil_mode": rng.random() < 0.5}
        kernel = kernel[0] if rank == 1 else kernel
        ours, theirs = bind(f"lp_pool{rank}d", norm_type=norm_type, kernel_size=kernel, **arguments)
        with described(shape=input.shape, strides=input.stride(), kernel=kernel, **arguments):
            expected = theirs(input)
            assert_same_form(ours(input), expected)
            torch.testing.assert_close(ours(input), expected, equal_nan=True)
            if norm_type != 2:  # odd powers can cancel, and then rounding decides the gradient
                input = input.abs() + 0.5
            grad = torch.randn_like(expected)
            torch.testing.assert_close(
                gradient_of(ours, input, grad), gradient_of(theirs, input, grad)
            )


def test_lp_pool_rounds_half_precision_once():
    input = torch.full((1, 1, 4, 4), 300.0, dtype=torch.float16)  # whose square overflows
    assert_equal(functional.lp_pool2d(input, 2, 2), torch.full((1, 1, 2, 2), 600.0).half())


@pytest.mark.parametrize("name", DROP_IN)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("autocast", [torch.bfloat16, torch.float16])
def test_dtype_under_autocast(name, dtype, autocast):
    input = torch.ones(2, 3, *[4] * int(name[-2]), dtype=dtype, device=support.DEVICE)
    for options in [{}, {"return_indices": True}] if "max_pool" in name else [{}]:
        if "fractional" in name:
            options["_random_samples"] = input.new_zeros(2, 3, int(name[-2]))
        with torch.autocast(support.DEVICE.type, autocast):
            results = [
                getattr(m, name)(input, *example_arguments(name, input), **options)
                for m in (functional, F)
            ]
        torch.testing.assert_close(*results)


@pytest.mark.parametrize("name", [n for n in DROP_IN if inspect.isfunction(getattr(F, n))])
def test_signature_is_torchs(name):
    theirs = inspect.signature(getattr(F, f"{name}_with_indices", getattr(F, name))).parameters
    ours = inspect.signature(getattr(functional, name)).parameters.values()
    positional = [(p.name, p.default) for p in ours if p.kind != p.KEYWORD_ONLY]
    assert positional == [(p.name, p.default) for p in theirs.values()]


@pytest.mark.parametrize("name", ["adaptive_avg_pool2d", "adaptive_max_pool2d"])
def test_adaptive_output_size_zero(name):
    input = torch.randn(2, 3, 4, 4, requires_grad=True)
    output = getattr(functional, name)(input, (0, 2))
    assert output.shape == (2, 3, 0, 2)
    output.sum().backward()
    assert_equal(input.grad, torch.zeros_like(input))


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("leading", [(), (2, 3, 4), (2, 1, 3, 2)])
def test_a_global_average_takes_any_further_dimensions(rank, leading):
    input = torch.randn(*leading, *[5] * rank, device=support.DEVICE)
    ours, theirs = bind(f"adaptive_avg_pool{rank}d", output_size=1)
    torch.testing.assert_close(ours(input), theirs(input))
    assert_same_form(ours(input), theirs(input))
    with pytest.raises(PoolError, match="dimensions"):
        ours(input, output_size=2)


def test_complex_global_average():
    input = torch.randn(2, 3, 4, 4, dtype=torch.complex64)
    assert_equal(functional.adaptive_avg_pool2d(input, 1), F.adaptive_avg_pool2d(input, 1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_half_value_survives_and_averages_round_as_torch_rounds(dtype, instruction_set):
    every = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)[None].to(support.DEVICE)
    assert_equal(functional.max_pool1d(every, 1), every)
    for kernel in (2, 4):
        actual = functional.avg_pool1d(every, kernel, 1)
        in_floats, in_doubles = (
            F.avg_pool1d(x, kernel, 1) for x in (every.float(), every.double())
        )
        # A sum beyond float32's range need not overflow in a kernel that sums in float64.
        is_spared = in_floats.isinf() & actual.isfinite()
        assert_equal(actual, torch.where(is_spared, in_doubles, in_floats).to(dtype))


@pytest.mark.parametrize("shape", [(1, 1, 3_000_000), (1, 3, 1500, 1000)])
@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, support.channels_last])
def test_long_sums_keep_their_precision(shape, layout):
    input = layout(torch.rand(shape, device=support.DEVICE) + 100)
    pool = getattr(functional, f"adaptive_avg_pool{len(shape) - 2}d")
    torch.testing.assert_close(pool(input, 1), pool(input.double(), 1).float())

"""Inputs as users bring them: bools of any byte, large offsets, and quantiles that are tensors."""

import inspect
import math

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import torch_pool
from torch_pool import PoolError, reference
from torch_pool import functional as P

import support
from support import assert_equal

GENERAL = [name for name in P.__all__ if name[-1] != "d"]


def on_device(*values, **options):
    return torch.tensor(*values, device=support.DEVICE, **options)


def test_a_one_bit_image_from_pillow(backend):
    image = Image.fromarray(np.array([[255, 255], [255, 0]], np.uint8)).convert("1")
    input = torch.from_numpy(np.array(image)).to(support.DEVICE)
    assert input.view(torch.uint8).max() == 255
    assert P.avg_pool(input, (2, 2)).item() == 0.75
    assert P.sum_pool(input, (2, 2)).item() == 3
    assert P.var_pool(input, (2, 2)).item() == 0.25
    assert P.quantile_pool(input, 0.25, (2, 2)).item() == 0.75


def with_any_bytes(flags):
    trues = torch.tensor([1, 2, 128, 255], dtype=torch.uint8)[torch.randint(4, flags.shape)]
    return (trues * flags).view(torch.bool)


def bytes_of(result):
    parts = result if isinstance(result, tuple) else [result]
    return [torch.as_tensor(each).cpu().contiguous().view(torch.uint8) for each in parts]


def leading_of(name, input, other):
    return input, *{"quantile_pool": [0.3], "cov_pool": [other], "corr_pool": [other]}.get(name, [])


@pytest.mark.parametrize("name", GENERAL)
def test_any_byte_but_zero_is_true(name, backend):
    """In the input, the mask and the footprint. The results are the same to the bit."""
    pool = getattr(P, name)
    other = torch.rand(20, 70) < 0.5
    extras = [{}]
    if "return_indices" in inspect.signature(pool).parameters:
        extras.append({"return_indices": True})
    if name == "max_switches":
        extras.append({"ties": "all"})
    for window in [((2, 2),), ((3, 3), 1, 1), ((17, 17), 1, 8), ((20, 70),)]:
        clean = {"input": torch.rand(2, 20, 70) < 0.5, "mask": torch.rand(20, 70) < 0.8}
        clean["footprint"] = torch.rand(window[0]) < 0.8
        for names in (["input"], ["input", "mask"], ["input", "footprint"]):
            for extra in extras:
                results = []
                for spoil in (torch.clone, with_any_bytes):
                    given = {each: spoil(clean[each]).to(support.DEVICE) for each in names}
                    leading = leading_of(name, given.pop("input"), spoil(other).to(support.DEVICE))
                    results.append(pool(*leading, *window, **given, **extra))
                with support.described(window=window, names=names, extra=extra):
                    assert_equal(*map(bytes_of, results))
        if name != "max_switches":
            arrays = [spoil(clean["input"]).numpy() for spoil in (torch.clone, with_any_bytes)]
            results = [
                getattr(reference, name)(*leading_of(name, each, each[0]), *window)
                for each in arrays
            ]
            assert_equal(*map(bytes_of, results))


@pytest.mark.parametrize("dtype", [*support.INTEGERS, torch.bool], ids=str)
def test_the_mean_of_integers_is_a_float(dtype, backend):
    input = on_device([0, 1, 1]).to(dtype)
    expected = on_device([math.nan, 0.5, 0]), on_device([math.nan, 0.5, 1])
    assert_equal(P.var_mean_pool(input, (2,), 1, "causal", min_count=2), expected)
    exact = reference.var_mean_pool(input.cpu().numpy(), (2,), 1, "causal", min_count=2)
    assert_equal(tuple(map(torch.from_numpy, exact)), expected)


@pytest.mark.parametrize("offset", [17 * 10**17, -(2**63), 2**63 - 3001, 2**53 - 1000, -1000])
@pytest.mark.parametrize(
    "options", [{}, {"padding_mode": "reflect"}, {"footprint": [1, 0, 1] * 20}, {"mask": True}]
)
def test_integers_lose_nothing_to_an_offset(offset, options, backend):
    small = torch.randint(3000, (3, 200), device=support.DEVICE)
    options = options | ({"mask": small % 5 > 0} if "mask" in options else {})
    for pool in (P.var_pool, P.std_pool):
        expected = pool(small.double(), (60,), 1, 7, **options).float()
        assert_close(pool(small + offset, (60,), 1, 7, **options), expected, rtol=1e-6, atol=0)
    assert P.var_pool(on_device([0, 10, 20]) + offset, (3,)).item() == 100
    assert reference.var_pool(np.array([0, 10, 20]) + offset, (3,)).item() == 100


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("window", [(2,), (3, 3), (8, 400)])
def test_the_mean_does_not_overflow(dtype, window, backend):
    most = torch.finfo(dtype).max
    input = torch.full((2, 8, 400), most, dtype=dtype, device=support.DEVICE, requires_grad=True)
    variance, mean = P.var_mean_pool(input, window)
    assert_equal(mean, torch.full_like(mean, most))
    assert_equal(variance, torch.zeros_like(mean))
    (gradient,) = torch.autograd.grad(mean.flatten()[0], input)
    assert_close(gradient.max(), input.new_tensor(1 / math.prod(window)))
    assert P.var_mean_pool(on_device([1, math.inf], dtype=dtype), (2,))[1].item() == math.inf


@pytest.mark.parametrize("interpolation", ["lower", "higher", "nearest", "midpoint", "linear"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_tensor_q_keeps_its_precision(interpolation, dtype, backend):
    """As in torch up to 2.14. From 2.15 on, torch takes the float32 0.7 for 0.69999999."""
    q, options = torch.arange(21, dtype=dtype).div(20), {"interpolation": interpolation}
    rounds_alike = dtype == torch.float64 or torch.__version__ < "2.15"
    for count in (11, 21, 301):
        input = torch.randperm(count + 4).to(dtype)
        actual = P.quantile_pool(input.to(support.DEVICE), q, (count,), 1, **options).cpu()
        assert_equal(P.quantile_pool(input, q.numpy(), (count,), 1, **options), actual)
        exact = reference.quantile_pool(input.numpy(), q.numpy(), (count,), 1, **options)
        assert_close(actual, torch.from_numpy(exact))
        if rounds_alike:
            assert_close(actual, input.unfold(0, count, 1).quantile(q, -1, **options))
    tenths = torch.arange(11, dtype=torch.float32) / 10
    assert_equal(P.quantile_pool(torch.arange(11.0), tenths, (11,), **options)[:, 0], 10 * tenths)


@pytest.mark.parametrize("low", [1.1, -1.1, 1e308, 5e-324, -0.3])
def test_a_quantile_lies_between_its_neighbours_and_rises(low, backend):
    q = [i / 100 for i in range(101)]
    for high in (math.nextafter(low, math.inf), low + 3 * math.ulp(low), 1.7e308):
        input = on_device([low, high], dtype=torch.float64)
        exact = reference.quantile_pool(input.cpu().numpy(), q, (2,))
        for results in (P.quantile_pool(input, q, (2,)), torch.from_numpy(exact)):
            assert results[0] == low and results[-1] == high and (results[1:] >= results[:-1]).all()
    ends = on_device([-1.7e308, 1.7e308], dtype=torch.float64)
    assert P.quantile_pool(ends, 0.5, (2,)).item() == 0


def test_q_gets_its_gradient(backend):
    module = torch_pool.nn.QuantilePool(torch.nn.Parameter(torch.tensor(0.5)), (2,))
    for input in (on_device([0.0, 10.0]), on_device([0, 10]), on_device([0, 10, 1, math.inf])):
        module.zero_grad()
        result = module(input)
        result.sum().backward()
        assert result[0] == 5 and not result.isnan().any() and module.q.grad == 10

    def pool(input, q):
        mask = torch.arange(9, device=input.device) != 4
        return P.quantile_pool(input, q, (4,), 1, 1, mask=mask)

    input = torch.randn(2, 9, dtype=torch.float64, device=support.DEVICE, requires_grad=True)
    q = on_device([0.2, 0.8], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(pool, (input, q), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(pool, (input, q))
    assert_close(torch.func.jacrev(pool, 1)(input, q), torch.func.jacfwd(pool, 1)(input, q))


@pytest.mark.parametrize("q", [torch.tensor(1.5), torch.nn.Parameter(torch.tensor([0, math.nan]))])
def test_a_tensor_q_is_checked(q):
    with pytest.raises(PoolError, match=r"q must be from 0 to 1, got (1.5|nan)"):
        P.quantile_pool(torch.ones(2), q, (2,))


@pytest.mark.parametrize("name", [name for name in torch_pool.nn.__all__ if name[-1] != "d"])
def test_a_module_refuses_an_int_kernel_without_dims(name):
    with pytest.raises(PoolError, match=r"kernel_size=3 does not say .* kernel_size=\(3, 3\)"):
        getattr(torch_pool.nn, name)(*[0.5] * (name == "QuantilePool"), 3)


def test_the_advice_for_an_int_kernel_fits_the_input():
    with pytest.raises(PoolError, match=r"write kernel_size=\(3,\) or kernel_size=3, dims=-1$"):
        P.median_pool(torch.ones(9), 3)


@pytest.mark.parametrize("name", [name for name in P.__all__ if name[-1] == "d"])
def test_a_wrong_argument_blames_the_function_that_was_called(name):
    with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword .*'footprint'"):
        getattr(P, name)(torch.ones(1, 4, 4), 2, footprint=[1, 1])


@pytest.mark.parametrize("expand", [np.broadcast_to, lambda x, size: torch.tensor(x).expand(size)])
def test_an_enormous_footprint_is_refused_unread(expand):
    footprint = expand(True, (10**6, 10**6))
    with pytest.raises(PoolError, match=r"footprint must .* got shape \(1000000, 1000000\)"):
        P.max_pool(torch.ones(4, 4), footprint=footprint)
    with pytest.raises(PoolError, match="footprint must"):
        torch_pool.nn.MaxPool(footprint=footprint)

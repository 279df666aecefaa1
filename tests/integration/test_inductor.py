"""Compiled drop-in calls against eager ones, whoever runs them: values, indices and gradients."""

import math
import random

import pytest
import torch
from torch.testing import assert_close

from torch_pool import functional as P

import support
from support import assert_equal

pytestmark = [pytest.mark.inductor, pytest.mark.filterwarnings("ignore::DeprecationWarning")]
# The commonest come first, and several times.
FAMILIES = ["max_pool", "avg_pool"] * 3 + ["adaptive_max_pool", "adaptive_avg_pool", "max_pool"]
FAMILIES += ["fractional_max_pool", "lp_pool"]
DTYPES = [torch.float32] * 5 + support.FLOATS


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def random_arguments(rng, family, input, rank):
    sizes = input.shape[-rank:]
    kernels = [min(rng.choice([1, 2, 2, 3, 3, 3, 5, 6]), size) for size in sizes]
    if family.startswith("adaptive"):
        options = {"output_size": [rng.choice([1, 2, 3, n]) for n in sizes]}
        options = {"output_size": 1} if rng.random() < 0.3 else options
    elif family.startswith("fractional"):
        outputs = [rng.randint(1, n - k + 1) for n, k in zip(sizes, kernels, strict=True)]
        samples = torch.rand(*[1, *input.shape[:-rank]][-2:], rank).to(input)
        options = {"kernel_size": kernels, "output_size": outputs, "_random_samples": samples}
    else:
        strides = [rng.choice([1, 2, 2, 3, k]) for k in kernels]
        options = {"kernel_size": kernels, "stride": strides, "ceil_mode": rng.random() < 0.5}
    if family in ("max_pool", "avg_pool"):
        options["padding"] = [rng.choice([0, k // 2]) for k in kernels]
    if family == "max_pool":
        options["dilation"] = rng.choice([1, 1, 1, 2 if min(sizes) > 2 * max(kernels) else 1])
    if family == "avg_pool":
        options["count_include_pad"] = rng.random() < 0.6
        options["divisor_override"] = rng.choice([None, None, None, 3])
    if family == "lp_pool":
        options["norm_type"] = 2
    if "max" in family:
        options["return_indices"] = rng.random() < 0.4
    return options


def random_case(rng):
    """A function, and an input that it permutes or slices where Inductor can see that."""
    family = rng.choice(FAMILIES)
    rank = rng.choice([2, 3] if family.startswith("fractional") else [1, 2, 2, 3])
    shape = [2, rng.choice([1, 3, 18])][rng.random() < 0.15 :]
    shape += [rng.choice([3, 6, 6, 9, 12, 13]) for _ in range(rank)]
    dtype = rng.choice(DTYPES)
    if family in ("max_pool", "avg_pool") and rng.random() < 0.15:
        dtype = rng.choice([torch.uint8, torch.int32, torch.int64])
    input = support.random_values(rng, shape, dtype, specials=family != "lp_pool")
    if "max" in family and dtype.is_floating_point and rng.random() < 0.5:
        input[torch.rand(shape) < 0.6] = rng.choice([-math.inf, math.nan])
    input = support.random_layout(rng, input)
    options = random_arguments(rng, family, input, rank)
    order = rng.choice([list(range(len(shape))), rng.sample(range(len(shape)), len(shape))])
    back = [order.index(d) for d in range(len(shape))]
    function = getattr(P, f"{family}{rank}d")
    leaf = (
        input.permute(order).detach().requires_grad_(dtype.is_floating_point and rng.random() < 0.7)
    )
    case = {"name": function.__name__, "shape": shape, "dtype": dtype, "strides": input.stride()}
    return (lambda x: function(x.permute(back), **options)), leaf, case | options


def results_and_gradients(function, inputs):
    results = [each if isinstance(each, tuple) else (each,) for each in function(*inputs)]
    tracked = [i for i, input in enumerate(inputs) if input.requires_grad]
    outputs = [results[i][0] for i in tracked]
    incoming = [torch.arange(y.numel()).remainder(5).view(y.shape).to(y) - 2 for y in outputs]
    gradients = torch.autograd.grad(outputs, [inputs[i] for i in tracked], incoming)
    for i, gradient in zip(tracked, gradients, strict=True):
        results[i] += (gradient,)
    return results


def check_cases(seed, count):
    """One graph holds them all, which compiles much faster than a graph for each."""
    rng = random.Random(seed)
    functions, inputs, cases = zip(*[random_case(rng) for _ in range(count)], strict=True)

    def everything(*inputs):
        return [function(input) for function, input in zip(functions, inputs, strict=True)]

    expected = results_and_gradients(everything, inputs)
    actual = results_and_gradients(torch.compile(everything, fullgraph=True), inputs)
    for found, wanted, case in zip(actual, expected, cases, strict=True):
        with support.described(**case):
            if "max" in case["name"]:
                assert_equal(found, wanted)
            else:
                assert_close(found, wanted, equal_nan=True)


@pytest.mark.exhaustive
def test_random_calls():
    check_cases(seed=0, count=32)


def test_inputs_that_inductor_gets_wrong():
    """pytorch/pytorch 197434 and 198119, a NaN after another, and padding beside -inf."""
    image = torch.zeros(1, 1, 6, 6, device=support.DEVICE)
    image[..., 4, 1] = 1
    rows = [[2, 4, 6], [math.nan, math.nan, 0], [-math.inf] * 3]
    inputs = [image, torch.randn(2, 3, 9, 9, 9), *[torch.tensor([[row]]).float() for row in rows]]
    inputs = [input.to(support.DEVICE).requires_grad_() for input in inputs]

    def everything(image, volume, numbers, nans, lowest):
        return [
            P.max_pool2d(image.transpose(2, 3), 6, return_indices=True),
            P.max_pool3d(volume.permute(0, 1, 4, 3, 2), 3, 2, 1),
            P.avg_pool1d(numbers, 2, ceil_mode=True),
            P.max_pool1d(nans, 2, return_indices=True),
            P.max_pool1d(lowest, 3, 2, 1, return_indices=True),
        ]

    compiled = torch.compile(everything, fullgraph=True)
    for _ in range(20):
        results = results_and_gradients(compiled, inputs)
    assert_equal(results, results_and_gradients(everything, inputs))
    assert [results[i][1].flatten().tolist() for i in (0, 3, 4)] == [[10], [1], [0, 1]]
    assert results[2][1].flatten().tolist() == [-1, -1, -1]  # of the gradients -2 and -1


def test_long_means_keep_their_precision():
    input = support.channels_last(torch.full((1, 16, 64, 64), 0.1, device=support.DEVICE))
    compiled = torch.compile(lambda x: [P.adaptive_avg_pool2d(x, 1), P.avg_pool2d(x, 64)])
    for result in compiled(input):
        assert_close(result, torch.full_like(result, 0.1), rtol=1e-5, atol=0)

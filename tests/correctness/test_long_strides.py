"""Few rows under long windows at a stride, and sparse footprints, against the NumPy reference."""

import random

import pytest
import torch
from torch.testing import assert_close

from torch_pool import functional as P
from torch_pool import grad, reference

import support
from support import assert_equal


def random_call(rng):
    stride = rng.choice([5, 64, 65, 100, 257])
    kernel = max(round(stride * rng.choice([0.3, 1, 2, 3.5, 12])) + rng.choice([0, 1]), 2)
    options = {"dims": 1, "dilation": rng.choice([1, 1, 1, 2, 3]), "ceil_mode": rng.random() < 0.3}
    length = kernel * options["dilation"] + rng.randint(0, 20 * stride)
    options["padding_mode"] = rng.choice(["ignore", "ignore", *support.MODES])
    if rng.random() < 0.4:
        options["footprint"] = torch.rand(kernel) < rng.choice([0.01, 0.5])
        options["footprint"][rng.randrange(kernel)] = True
    shape = (rng.choice([1, 1, 2]), length, rng.choice([1, 1, 2, 3, 20]))
    window = (kernel, stride, rng.choice([0, kernel // 2]))
    return support.random_values(rng, shape, torch.float32, specials=False), window, options


def exact(name, *arguments, **options):
    arrays = [support.to_numpy(a) if isinstance(a, torch.Tensor) else a for a in arguments]
    results = getattr(reference, name)(*arrays, **options)
    return tuple(map(torch.tensor, results)) if type(results) is tuple else torch.tensor(results)


@pytest.mark.parametrize("seed", range(4))
def test_random_calls(seed, instruction_set):
    rng = random.Random(seed)
    for _ in range(12):
        input, window, options = random_call(rng)
        with support.described(shape=input.shape, window=window, **options):
            values, indices = P.max_pool(input, *window, return_indices=True, **options)
            expected = exact("max_pool", input, *window, return_indices=True, **options)
            assert_equal((values.double(), indices), expected)
            incoming = torch.randn_like(values)
            for name, first, own in [
                ("max_pool", input, {"ties": "split"}),
                ("avg_pool", input.shape, {}),
            ]:
                actual = getattr(grad, name)(incoming, first, *window, **options, **own)
                expected = exact(f"{name}_grad", incoming, first, *window, **options, **own)
                assert_close(actual.cpu(), expected.float())
            for name in ("var_pool", "median_pool"):
                expected = exact(name, input, *window, **options).float()
                actual = getattr(P, name)(input, *window, **options).cpu()
                assert_close(actual, expected, rtol=1e-5, atol=0, equal_nan=True)


@pytest.mark.parametrize("labels", [70, 300, 10**6])
def test_the_mode_of_many_labels(labels):
    input = torch.randint(labels, (2, 900), device=support.DEVICE)
    for options in ({}, {"mask": torch.arange(900, device=input.device) % 500 < 200}):
        arrays = {name: support.to_numpy(value) for name, value in options.items()}
        actual = P.mode_pool(input, (151,), 1, 75, **options)
        assert_equal(actual, exact("mode_pool", input, (151,), 1, 75, **arrays))

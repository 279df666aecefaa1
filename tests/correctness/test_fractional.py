"""Fractional pooling against torch's, whichever of the two is the faster."""

import copy
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import torch_pool
from torch_pool import functional
from torch_pool._frontend import fractional

import support
from support import assert_equal


@pytest.fixture
def always_composed(monkeypatch):
    monkeypatch.setattr(fractional, "_torchs_is_faster", lambda *_: False)


def seeded(function, *arguments, **options):
    """The result, and the next random number."""
    torch.manual_seed(1)
    return function(*arguments, **options), torch.rand(1, device=support.DEVICE)


@pytest.mark.parametrize("rank", [2, 3])
def test_it_picks_torchs_windows(rank, always_composed, backend):
    rng, name = random.Random(rank), f"fractional_max_pool{rank}d"
    for _ in range(200):
        sizes = [rng.randint(7, 60 if rank == 2 else 14) for _ in range(rank)]
        kernel = [rng.randint(1, 4) for _ in sizes]
        shape = [2, 3, *sizes][rng.random() < 0.2 :]
        input = support.random_values(rng, shape, rng.choice(support.FLOATS))
        input = support.random_layout(rng, input).requires_grad_()
        size = {"output_size": [rng.randint(1, n - k) for n, k in zip(sizes, kernel, strict=True)]}
        size = rng.choice([size, size, {"output_ratio": [rng.uniform(0.15, 0.5)] * rank}])
        with support.described(shape=shape, dtype=input.dtype, kernel=kernel, **size):
            ours, theirs = (
                seeded(getattr(library, name), input, kernel, return_indices=True, **size)
                for library in (functional, F)
            )
            assert_equal(ours, theirs)
            assert ours[0][0].stride() == theirs[0][0].stride()
            assert_equal(seeded(getattr(functional, name), input, kernel, **size)[0], ours[0][0])
            incoming = torch.randint_like(ours[0][0], 3)
            assert_equal(*[torch.autograd.grad(r[0][0], input, incoming) for r in (ours, theirs)])


@pytest.mark.parametrize("rank", [2, 3])
def test_dtype_under_autocast(rank, always_composed):
    input = torch.randn(2, 3, *[9] * rank, dtype=torch.bfloat16, device=support.DEVICE)
    with torch.autocast(support.DEVICE.type, torch.bfloat16):
        name = f"fractional_max_pool{rank}d"
        assert_equal(*[seeded(getattr(library, name), input, 2, 5) for library in (functional, F)])


@pytest.mark.parametrize("rank", [2, 3])
def test_convert(rank, always_composed):
    stock = getattr(nn, f"FractionalMaxPool{rank}d")(2, output_ratio=0.6)
    converted, input = torch_pool.convert(copy.deepcopy(stock)), torch.randn(2, 3, *[9] * rank)
    with torch.profiler.profile() as profile:
        actual = seeded(converted, input)
    assert_close(actual, seeded(stock, input))
    assert "torch_pool::_run_prepared" in {event.name for event in profile.events()}
    assert vars(torch_pool.revert(converted)) == vars(stock)

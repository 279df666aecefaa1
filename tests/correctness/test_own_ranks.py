"""Each element's rank within its window, against pandas and a count of the window's taps."""

import math
import random

import numpy
import pandas
import pytest
import torch
from torch.testing import assert_close

from torch_pool import PoolError, reference
from torch_pool._frontend.rank import rank_pool

import support
from support import FLOATS, INTEGERS, to_numpy
from support.general_cases import for_numpy, random_call, random_min_count, summary

METHODS = {"min": 0, "average": 0.5, "max": 1}


@pytest.mark.parametrize("window", [1, 5, 20, 250, 700, 5000])
@pytest.mark.parametrize("method", METHODS)
def test_rolling_ranks_are_pandass(method, window, backend):
    rng = numpy.random.default_rng(window)
    table = rng.normal(size=(1500, 2))
    table[:, 1] = table[:, 1].round(1)
    table[rng.random(table.shape) < 0.1] = math.nan
    input = torch.tensor(table, device=support.DEVICE)
    for own in [{"ascending": True, "pct": False}, {"ascending": False, "pct": True}]:
        expected = pandas.DataFrame(table).rolling(window, min(window, 3)).rank(method, **own)
        options = {"dims": 0, "mask": ~input.isnan(), "min_count": min(window, 3), "method": method}
        actual = rank_pool(input, window, **options, **own)
        assert_close(actual.cpu(), torch.tensor(expected.to_numpy()), equal_nan=True)


def test_every_window_and_type(backend):
    rng = random.Random(0)
    for _ in range(150):
        input, options = random_call(rng, rng.choice([*FLOATS * 2, *INTEGERS, torch.bool]))
        del options["stride"], options["ceil_mode"]
        kernels, dilations = options["kernel_size"], options["dilation"]
        own = [rng.randrange(kernel) for kernel in kernels]
        options["padding"] = [
            (d * t, d * (k - 1 - t)) for k, d, t in zip(kernels, dilations, own, strict=True)
        ]
        if "footprint" in options:
            options["footprint"][tuple(own)] = True
        if input.numel() == 0:
            continue
        options |= random_min_count(rng, input)
        method = rng.choice(list(METHODS))
        with summary(input, options):
            array = to_numpy(input)
            windows = reference._Windows(array.shape, stride=1, **for_numpy(options))
            taps, is_element = windows.read(array), windows.is_element
            below, equal = (
                (is_element & own).sum(-1)
                for own in (taps < array[..., None], taps == array[..., None])
            )
            exists = ~(is_element & (taps != taps)).any(-1) & ~windows.too_few
            exists &= to_numpy(options.get("mask", torch.tensor(True)))
            expected = numpy.where(exists, below + 1 + METHODS[method] * (equal - 1), math.nan)
            actual = rank_pool(
                input.requires_grad_(input.is_floating_point()), method=method, **options
            )
            dtype = input.dtype if input.is_floating_point() else torch.float64
            support.assert_equal(actual, torch.tensor(expected).to(dtype))
            assert not actual.requires_grad


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"padding": 0}, "padding must put each element in its own window, got 0"),
        ({"padding": [(1, 3)], "dilation": 2}, "padding must put each element"),
        ({"footprint": [1, 1, 0]}, "footprint must hold each input itself"),
        ({"method": "dense"}, "method.*dense"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(PoolError, match=message):
        rank_pool(torch.ones(9, device=support.DEVICE), (3,), **options)


@pytest.mark.portable
def test_it_compiles_and_exports():
    class Ranks(torch.nn.Module):
        def forward(self, x):
            return rank_pool(x, (4,), mask=~x.isnan(), pct=True)

    input = torch.randn(3, 20, device=support.DEVICE)
    compiled = torch.compile(Ranks(), backend="aot_eager", fullgraph=True)
    for each in (compiled, torch.export.export(Ranks(), (input,)).module(), torch.vmap(Ranks())):
        assert_close(each(input), Ranks()(input))

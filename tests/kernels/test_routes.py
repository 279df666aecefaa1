"""The CPU back end's routes: each gives torch's answer, says its name, and treats NaN exactly."""

import pytest
import torch
import torch.nn.functional as F

from torch_pool import functional

import support
from support import assert_equal

LAYOUTS = [torch.contiguous_format, torch.channels_last]
WINDOWS = [
    (1, 2, 0),
    (2, 2, 0),
    (3, 2, 1),
    (3, 1, 1),
    (3, 3, 0),
    (4, 4, 0),
    (5, 1, 2),
    (5, 3, 2),
    (13, 1, 6),
    (18, 18, 0),
    ((37, 41), 1, 0),
]


def _results(library, input, window):
    leaf = input.detach().requires_grad_()
    values, indices = library.max_pool2d(leaf, *window, return_indices=True)
    incoming = torch.arange(values.numel()).remainder(7).view(values.shape).to(values.dtype)
    plain = library.max_pool2d(input, *window)
    return plain, values, indices, torch.autograd.grad(values, leaf, incoming)[0]


@pytest.mark.parametrize("share", [0.001, 0.5])
@pytest.mark.parametrize("special", [float("nan"), -float("inf")])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_the_last_nan_and_the_first_tie_win(window, layout, special, share, instruction_set):
    input = torch.randint(-3, 3, (2, 19, 37, 41)).float()
    input[torch.rand(input.shape) < share] = special
    input[0, :2] = special
    expected = _results(F, input, window)
    for ours, theirs in zip(
        _results(functional, input.contiguous(memory_format=layout), window), expected, strict=True
    ):
        assert_equal(ours, theirs)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_long_average_stays_accurate(layout):
    input = torch.full((1, 8, 1500, 1500), 0.1).contiguous(memory_format=layout)
    actual = functional.adaptive_avg_pool2d(input, 1)
    torch.testing.assert_close(actual, torch.full_like(actual, 0.1), rtol=2e-6, atol=0)


def test_each_call_can_print_its_route():
    code = """
import torch
from torch_pool import functional as P
x = torch.ones(2, 16, 64, 64, requires_grad=True)
P.adaptive_avg_pool2d(x.detach(), 1)
P.max_pool2d(x, 31, 1, 15).sum().backward()
"""
    assert "torch_pool:" not in support.run_python(code, TORCH_POOL_VERBOSE="0").stderr
    lines = support.run_python(code, TORCH_POOL_VERBOSE="1").stderr.splitlines()
    average, forward, backward = (line for line in lines if line.startswith("torch_pool:"))
    assert "sum, 32x4096 to 32x1" in average and "along 1" in average
    assert "max with offsets" in forward and "transposed 2 (sliding 1)" in forward
    assert "max backward" in backward and "scatter 1-2" in backward


def test_a_route_can_be_switched_off_for_the_benchmark():
    code = """
import torch
from torch_pool import functional as P
switch_off = torch.ops.torch_pool._switch_off_route
x = torch.arange(2 * 1600.0).view(1, 2, 40, 40)
for name in map(switch_off, range(100)):
    if name == "along":
        break
without = P.adaptive_max_pool2d(x, 1)
assert switch_off(-1) == ""
assert without.equal(P.adaptive_max_pool2d(x, 1))
"""
    lines = support.run_python(code, TORCH_POOL_VERBOSE="1").stderr.splitlines()
    without, restored = (line for line in lines if line.startswith("torch_pool:"))
    assert "along" not in without and "along" in restored

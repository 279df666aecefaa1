"""`profile`: what its report says, and that it leaves everything as it was."""

import copy
import random
import re

import numpy
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_pool

from support import assert_equal


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        layers = [nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4), nn.Dropout(), nn.MaxPool2d(3, 2, 1)]
        self.stem = nn.Sequential(nn.ReLU(inplace=True), *layers)
        self.calls = 0

    def forward(self, x, size=1):
        self.calls += 1
        random.random(), numpy.random.rand()
        return {"features": F.adaptive_avg_pool2d(self.stem(x), size)}


def rows(report):
    table = str(report).split("\n\n")[0]
    return [re.split(r"\s{2,}", line) for line in table.splitlines()[1:]]


def test_the_table():
    report = torch_pool.profile(Network(), torch.randn(2, 3, 20, 20), size=(2, 3))
    stem, head, total = rows(report)
    assert stem[:4] == ["stem.4", "max_pool2d", "2x4x20x20", "kernel 3x3, stride 2x2, padding 1x1"]
    assert stem[6:] == ["19.2 kB", "800 B"]  # the input and int64 indices; a byte per output
    assert head[:4] == ["Network", "adaptive_avg_pool2d", "2x4x10x10", "output 2x3"]
    assert head[6:] == ["3.2 kB", "0 B"]
    for column in (0, 1):
        parts = float(stem[4 + column]) + float(head[4 + column])
        assert parts > 0 and float(total[1 + column]) == pytest.approx(parts, abs=0.002)
    assert re.search(r"forward and backward.*\n.*share is [\d.]+%.*expect [\d.]+x", repr(report))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients_nothing_is_kept(mode):
    model = Network()
    with mode():
        report = torch_pool.profile(model, torch.randn(2, 3, 20, 20))
    assert rows(report)[-1][-2:] == ["0 B", "0 B"] and "forward only" in str(report)


def test_a_function_with_no_module_and_one_with_no_pooling():
    input = torch.randn(1, 2, 9)
    twice = torch_pool.profile(lambda x: [F.avg_pool1d(x, 3) for _ in range(2)], input)
    assert [row[:2] for row in rows(twice)[:-1]] == [["-", "avg_pool1d"]] * 2
    assert "no pooling call" in str(torch_pool.profile(torch.sin, input))


def state_of(model, input):
    gradients = [p.grad for p in model.parameters()]
    generators = torch.get_rng_state(), random.getstate()[1], numpy.random.get_state()[1:3]
    return copy.deepcopy((model.state_dict(), model.calls, gradients, input, generators))


@pytest.mark.parametrize("has_gradients", [False, True])
@pytest.mark.parametrize("whole_step", [False, True])
def test_it_leaves_everything_as_it_was(whole_step, has_gradients):
    model, input = torch_pool.convert(Network()), torch.randn(2, 3, 20, 20)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    if has_gradients:
        model(input.clone())["features"].square().sum().backward()

    def step(x):
        optimizer.zero_grad(set_to_none=False)
        loss = model(x)["features"].square().sum()
        loss.backward()
        optimizer.step()
        return loss

    before = state_of(model, input)
    with torch_pool.enable():
        report = torch_pool.profile(step if whole_step else model, input)
        assert torch_pool.is_enabled()
    assert_equal(state_of(model, input), before)
    assert type(model.stem[4]) is torch_pool.nn.MaxPool2d and not torch_pool.is_enabled()
    assert len(rows(report)) == 3 and "forward and backward" in str(report)


def test_an_error_passes_through_and_leaves_nothing():
    model, input = Network(), torch.randn(2, 3, 20, 20)
    before = state_of(model, input)
    with pytest.raises((RuntimeError, ValueError), match="output_size"):  # by torch's version
        torch_pool.profile(model, input, size=-1)
    assert_equal(state_of(model, input), before)
    assert not torch_pool.is_enabled() and not nn.modules.module._global_forward_hooks
    with pytest.raises(TypeError, match="function must be callable"):
        torch_pool.profile(input)

"""`profile`: what its report says, and that it leaves everything as it was."""

import copy
import random
import re

import numpy
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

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
    assert stem[:4] == ["stem.4", "max_pool2d", "2x4x20x20", "kernel 3, stride 2, padding 1"]
    assert stem[6:] == ["18.4 kB"]  # the input and int64 indices, less a byte per output
    assert head[:4] == ["Network", "adaptive_avg_pool2d", "2x4x10x10", "output 2x3"]
    assert head[6:] == ["0 B"]  # `convert` switches no function
    for column in (0, 1):
        parts = float(stem[4 + column]) + float(head[4 + column])
        assert parts > 0 and float(total[1 + column]) == pytest.approx(parts, abs=0.002)
    assert re.search(r"forward and backward.*\n.*share is [\d.]+%.*expect [\d.]+x", repr(report))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients_nothing_is_kept(mode):
    model = Network()
    with mode():
        report = torch_pool.profile(model, torch.randn(2, 3, 20, 20))
    assert rows(report)[-1][-1] == "0 B" and "forward only" in str(report)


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
    assert "forward" in vars(model.stem[4]) and not torch_pool.is_enabled()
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


@pytest.mark.parametrize("has_stepped", [False, True])
def test_it_leaves_an_optimizer_and_its_schedule_as_they_were(has_stepped):
    model, input = Network(), torch.randn(2, 3, 20, 20)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    def step():
        optimizer.zero_grad()
        model(input.clone())["features"].square().sum().backward()
        optimizer.step(), schedule.step()

    if has_stepped:
        step()
    before = repr((optimizer.state_dict(), schedule.state_dict(), model.state_dict()))
    torch_pool.profile(step)
    assert repr((optimizer.state_dict(), schedule.state_dict(), model.state_dict())) == before


def test_it_times_the_real_strides():
    seen = set()

    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if "avg_pool" in str(function):
                seen.add(args[0].stride())
            return function(*args, **kwargs or {})

    with Spy():
        torch_pool.profile(lambda x: F.avg_pool2d(x[..., ::2], 2), torch.randn(1, 2, 8, 8))
    assert seen == {(128, 64, 8, 2)}


@pytest.mark.filterwarnings("ignore:.*quantize")
def test_it_says_which_calls_stay_with_torch_and_why():
    def calls(x):
        F.interpolate(x, size=3, mode="area")
        F.max_pool2d(x[..., :2, :2], 2)
        F.adaptive_avg_pool2d(x, 1)
        F.fractional_max_pool2d(x, 2, 3)
        F.avg_pool2d(torch.quantize_per_tensor(x, 0.1, 0, torch.qint8), 2)

    report = str(torch_pool.profile(calls, torch.randn(1, 2, 16, 16)))
    assert len(rows(report)) == 6
    assert report.splitlines()[-4:] == [
        "max_pool2d stays with torch: its kernel is as fast for this input.",
        "adaptive_avg_pool2d stays with torch: torch computes a global average as a mean.",
        "fractional_max_pool2d stays with torch: only convert() takes unpooling and fractional pooling.",  # noqa: E501
        "avg_pool2d stays with torch: only strided, unquantized tensors on the CPU or on CUDA come here.",  # noqa: E501
    ]
    assert report.count("stays") == 4


@pytest.mark.inductor
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_compiled_model():
    torch.compiler.reset()
    model = torch.compile(nn.Sequential(nn.MaxPool2d(15, 1, 7), nn.MaxPool2d(2)))
    input = torch.randn(1, 1, 20, 20)
    report = torch_pool.profile(model, input)
    large, small, _ = rows(report)
    assert (large[0], small[0], small[4:6]) == ("0", "1", ["-", "-"]) and float(large[4]) > 0
    assert str(report).count("stays") == 1 and "in 1 stays with torch: Inductor" in str(report)
    with torch_pool.enable(), torch.profiler.profile() as profile:  # it is still to be compiled
        model(input)
    assert any(event.name == "torch_pool::pool" for event in profile.events())

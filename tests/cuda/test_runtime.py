"""Streams, graphs, devices and memory on a real GPU."""

import pytest
import torch

import torch_pool
from torch_pool import functional as P
from torch_pool._runtime import self_check

import support
from support import assert_equal
from support.calls import CALLS, example, with_gradient


@pytest.fixture(autouse=True)
def _needs_a_gpu():
    if support.DEVICE.type != "cuda":
        pytest.skip("needs --device cuda")


def several(x):
    """A fast kernel, and two that have temporaries."""
    values, indices = P.max_pool2d(x, 3, 2, 1, return_indices=True)
    return P.avg_pool2d(P.max_unpool2d(values, indices, 3, 2, 1, x.shape), 41, 1, 20)


def images(device="cuda"):
    return torch.randn(4, 8, 64, 64, device=device)


def test_the_self_check_passes():
    assert self_check.failure_on(images().device) is None


def test_kernels_run_in_the_order_of_a_side_stream():
    source, input = images(), images()
    expected = with_gradient(several, source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # a kernel on any other stream would overtake the copy
        actual = with_gradient(several, input.copy_(source))
    torch.cuda.synchronize()
    assert_equal(actual, expected)


def test_no_call_waits_for_the_device():
    input = images()
    several(input)
    torch.cuda._sleep(10**9)
    with_gradient(several, input)
    assert not torch.cuda.current_stream().query()


def captured(function, input):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = with_gradient(function, input)
    return graph, results


def test_a_captured_graph_follows_its_input():
    input = images()
    with_gradient(several, input)
    graph, results = captured(several, input)
    for _ in range(2):
        input.normal_()
        graph.replay()
        assert_equal(results, with_gradient(several, input))


@pytest.mark.portable
def test_the_self_check_never_runs_during_capture(monkeypatch):
    input, pool = images(), torch_pool.nn.MaxPool2d(2)
    expected = with_gradient(torch.nn.MaxPool2d(2), input)
    monkeypatch.setattr(self_check, "failures", {})
    torch_pool._base.cache.entries.clear()
    graph, results = captured(pool, input)
    assert self_check.failures == {}
    graph.replay()
    assert_equal(results, expected)
    pool(input)
    assert self_check.failures == {input.device: None}


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs a second GPU")
def test_a_device_that_is_not_the_current_one():
    input = images()
    actual = with_gradient(several, input.to("cuda:1"))
    assert torch.cuda.current_device() == 0 and actual[1].device.index == 1
    assert_equal(actual, with_gradient(several, input))
    with pytest.raises(torch_pool.PoolError, match="mask must be on cuda:0"):
        P.max_pool2d(input, 2, mask=images("cuda:1") > 0)


@pytest.mark.parametrize("name", CALLS)
def test_deterministic_mode_gives_the_same_bits(name):
    function, input = example(name, batch=16, grow=12)
    expected = with_gradient(function, input)
    torch.use_deterministic_algorithms(True)  # which also fills new tensors with NaN
    try:
        for _ in range(3):
            assert_equal(with_gradient(function, input), expected)
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("tracked", [False, True])
def test_out_of_memory_is_torchs_error_and_leaves_the_device_usable(tracked):
    small = torch.zeros(1, 1, 1, 1, device="cuda", requires_grad=tracked)
    with pytest.raises(torch.OutOfMemoryError, match="CUDA out of memory"):
        P.max_pool2d(small.expand(2**22, 64, 512, 512), 2)
    with pytest.raises(torch.OutOfMemoryError, match="CUDA out of memory"):
        P.avg_pool2d(small, 2**20, 1, 2**20 - 1)
    assert P.max_pool2d(small, 1).item() == 0

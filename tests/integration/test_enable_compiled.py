"""`enable` under Inductor: large windows come here, and the rest of compiling is as it was."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.utils import counters
from torch._inductor import compile_fx, config
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import torch_pool

from support.calls import Call, with_gradient

pytestmark = [pytest.mark.inductor, pytest.mark.filterwarnings("ignore::DeprecationWarning")]


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def large(x):
    return F.max_pool2d(x, 31, 1, 15)


def operators_in(function, input):
    with torch.profiler.profile() as profile:
        result = with_gradient(function, input)
    return result, {event.name for event in profile.events() if "torch_pool::" in event.name}


class Counting(CustomGraphPass):
    runs, key = 0, uuid.uuid4().hex  # a new key, so that no cache has the graph

    def __call__(self, graph):
        self.runs += 1

    def uuid(self):
        return self.key


def test_a_large_window_comes_here_and_the_users_pass_still_runs():
    input, theirs = torch.randn(1, 2, 40, 40).double(), Counting()
    expected = with_gradient(large, input)
    with torch_pool.enable(), config.patch(pre_grad_custom_pass=theirs):
        actual, ours = operators_in(torch.compile(large, fullgraph=True), input)
    assert_close(actual, expected)
    assert {"torch_pool::pool_and_keep", "torch_pool::pool_backward"} <= ours and theirs.runs


def test_the_cache_serves_it_again():
    input = torch.randn(1, 2, 40, 40)
    for _ in range(2):
        torch.compiler.reset(), counters.clear()
        with torch_pool.enable():
            _, ours = operators_in(torch.compile(large), input)
    assert counters["aot_autograd"]["autograd_cache_hit"] == 1 and ours


@pytest.fixture
def graphs(monkeypatch):
    """The code that Inductor is given. It runs as it is, which is quicker than compiling it."""
    given = []

    def keep(graph, *args, **kwargs):
        given.append("".join(each.code for each in graph.modules() if hasattr(each, "code")))
        return graph.forward

    monkeypatch.setattr(compile_fx, "compile_fx", keep)
    return given


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("function", "comes_here"),
    [
        (large, True),
        (torch.nn.MaxPool2d(9, 1), True),
        (lambda x: torch.max_pool2d(x, kernel_size=[9, 9], stride=[1, 1]), True),
        (lambda x: torch.ops.aten.max_pool2d_with_indices.default(x, [9, 9], [1, 1])[0], True),
        (lambda x: F.max_pool3d(x, (1, 9, 9), 1, return_indices=True)[0], True),
        (lambda x: F.avg_pool2d(x, 5, 1, 2, False, False), True),
        (lambda x: F.avg_pool1d(x[0], 9, 1), True),
        (lambda x: checkpoint(large, x, use_reentrant=False), True),
        (lambda x: F.max_pool1d(x[0].mT, 9, 1).mT.view(2, -1), False),
        (lambda x: F.max_pool2d(x, 3, 2, 1), False),
        (lambda x: F.adaptive_avg_pool2d(x, 1), False),
    ],
)
def test_which_calls_come_here(function, comes_here, dynamic, graphs):
    input = torch.randn(1, 2, 20, 24).double()
    expected = with_gradient(function, input)
    with torch_pool.enable():
        compiled = torch.compile(Call(function), fullgraph=True, dynamic=dynamic)
        assert_close(with_gradient(compiled, input), expected)
    assert ("torch_pool" in graphs[0]) == comes_here


def test_it_holds_in_every_thread_and_only_while_enabled(graphs):
    input = torch.randn(1, 1, 20, 20)
    with torch_pool.enable(), ThreadPoolExecutor(1) as thread:
        thread.submit(torch.compile(large), input).result()
    torch.compiler.reset()
    torch.compile(large)(input)
    assert ["torch_pool" in code for code in graphs] == [True, False]


class Bare(torch.Tensor):
    pass


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("library", [F, torch_pool.functional])
def test_a_subclass_at_the_first_call(library, mode):
    input = torch.randn(1, 1, 32, 32, requires_grad=mode is torch.enable_grad)
    with torch_pool.enable(), mode():
        compiled = torch.compile(lambda x: library.max_pool2d(x, 7, 1, 3), fullgraph=True)
        result = compiled(input.as_subclass(Bare))
    assert type(result) is Bare
    assert_close(result.as_subclass(torch.Tensor), F.max_pool2d(input, 7, 1, 3))

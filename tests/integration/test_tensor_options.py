"""A `q` or a footprint that is a tensor, whose values a graph learns only when it runs."""

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import torch_pool
from torch_pool import PoolError
from torch_pool import functional as P

from support.graphs import run_onnx, to_onnx

pytestmark = [
    pytest.mark.portable,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]


class Quantiles(nn.Module):
    def forward(self, x, q):
        lower = P.quantile_pool(x, q, (11,), interpolation="lower")
        return torch.cat([lower, P.quantile_pool(x, q, (11,))], -1)


class Average(nn.Module):
    def forward(self, x, footprint):
        return P.avg_pool(x, footprint=footprint)


def graph_of(way, module, *example):
    torch.compiler.reset()
    if way == "make_fx":
        return make_fx(module)(*example)
    if way.endswith("export"):
        return torch.export.export(module, example, strict=way != "export").module()
    return torch.compile(module, backend=way, fullgraph=True)


WAYS = [
    *("aot_eager", "export", "strict export", "make_fx"),
    pytest.param("inductor", marks=pytest.mark.inductor),
]


@pytest.mark.parametrize("way", WAYS)
def test_a_graph_follows_its_q(way):
    input = torch.randperm(22).float().requires_grad_()
    graph = graph_of(way, Quantiles(), input, torch.tensor([0.5, 0.25], requires_grad=True))
    q = torch.tensor([0.7, 0.93], requires_grad=True)
    results = [pool(input, q) for pool in (graph, Quantiles())]
    assert_close(*results)
    assert_close(results[0][:, :2], input.view(2, 11).sort()[0][:, [7, 9]].T)
    leaves = (input,) if way == "make_fx" else (input, q)  # which leaves out every `detach`
    assert_close(*[torch.autograd.grad(each.sum(), leaves) for each in results])
    with pytest.raises(RuntimeError, match="q must be from 0 to 1"):
        graph(input, (q.detach() + 0.1).requires_grad_())


def test_a_learned_q_goes_to_onnx():
    module = torch_pool.nn.QuantilePool(nn.Parameter(torch.tensor([0.3, 0.55])), (11,), 2)
    input = torch.randn(2, 30)
    assert_close(run_onnx(to_onnx(module, input), input), module(input).detach())


@pytest.mark.parametrize("way", WAYS)
def test_a_graph_refuses_a_footprint_of_weights(way):
    input = torch.tensor([0.0, 10.0])
    graph = graph_of(way, Average(), input, torch.tensor([1.0, 1.0]))
    assert graph(input, torch.tensor([0.0, 1.0])).item() == 10
    error = RuntimeError if way.endswith("export") else PoolError
    with pytest.raises(error, match="footprint must hold bools, or 0 and 1"):
        graph(input, torch.tensor([0.9, 0.1]))

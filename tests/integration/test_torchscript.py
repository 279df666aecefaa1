"""Scripted and traced calls give eager's answers, also where torch's own operators do not."""

import math

import pytest
import torch
from torch.testing import assert_close

import torch_pool
from torch_pool import functional, nn

import support
from support.graphs import run_onnx, to_onnx_by_torchscript

pytestmark = [
    support.needs_torchscript,
    pytest.mark.filterwarnings(
        "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning"
    ),
]

LOWEST = support.channels_last(torch.full((1, 8, 2, 4, 4), -math.inf))
FAULTS = {
    "no element": (nn.MaxPool1d(2, 1, 1, 2, return_indices=True), torch.ones(1, 3, 1)),
    "no element, values": (nn.MaxPool3d(2, 1, 1, (1, 1, 2)), torch.randn(1, 2, 3, 3, 1)),
    "dilated": (nn.MaxPool2d(3, 2, 1, 2, True, True), torch.randn(2, 3, 9, 8)),
    "-inf from channels-last": (nn.MaxPool3d(2, return_indices=True), LOWEST),
    "bytes from channels-last": (
        nn.MaxPool2d(2),
        support.channels_last(torch.randint(99, (1, 2, 16, 16), dtype=torch.int8)),
    ),
    "halves": (nn.AvgPool3d(3, 1, 1), torch.randn(1, 2, 5, 5, 5).bfloat16()),
    "long": (nn.AvgPool1d(20_000, 7, 90, True, False), torch.full((1, 1, 20_500), 0.1)),
    "long adaptive": (nn.AdaptiveAvgPool2d(2), torch.full((1, 1, 600, 601), 0.1)),
    "timestamps": (nn.AvgPool2d(3, 2, 1, True), torch.randint(-(2**62), 2**62, (1, 7, 8)) * 2),
    "divisor": (nn.AvgPool2d(3, 2, 1, True, True, -5), torch.randint(2**62, (1, 7, 8))),
}


def results_of(module, input):
    input = input.detach().requires_grad_(input.is_floating_point())
    results = module(input)
    results = results if isinstance(results, tuple) else (results,)
    if not input.requires_grad:
        return results
    return *results, torch.autograd.grad(results[0], input, torch.ones_like(results[0]))[0]


@pytest.mark.parametrize("way", ["script", "script inside a model", "trace"])
@pytest.mark.parametrize("fault", FAULTS)
def test_torchs_faults_are_not_inherited(fault, way):
    module, input = FAULTS[fault]
    model = torch.nn.Sequential(module) if "inside" in way else module
    graph = torch.jit.trace(model, input) if way == "trace" else torch.jit.script(model)
    tolerance = {"rtol": 1e-5, "atol": 0} if input.dtype == torch.float32 else {}
    assert_close(results_of(graph, input), results_of(module, input), **tolerance)


def test_a_scripted_function_gives_no_index_out_of_range():
    def pool(x):
        return functional.max_pool1d(x, 2, 1, 1, dilation=2, return_indices=True)

    for graph in (torch.jit.script(pool), torch.jit.trace(pool, torch.ones(1, 1, 9))):
        assert [t.item() for t in graph(torch.ones(1, 1, 1))] == [-math.inf, -1]


@pytest.mark.parametrize("size", [4, 20])
def test_a_traced_kernel_follows_the_size(size):
    graph = torch.jit.trace(
        lambda x: functional.avg_pool2d(x, x.shape[2:]), torch.ones(1, 1, size, size)
    )
    input = torch.randn(1, 1, 23, 29)
    assert_close(graph(input), input.mean((2, 3), True))


@pytest.mark.parametrize("is_root", [True, False])
@pytest.mark.parametrize(
    "module",
    [
        nn.AvgPool2d(2),
        nn.AvgPool2d(3, 2, 1, True, divisor_override=1),
        nn.AvgPool2d(13, 1, 6, count_include_pad=False),
        nn.MaxPool2d(3, 2, 1),
        nn.MaxPool2d(3, 2, 1, 2),
        nn.AdaptiveAvgPool2d(1),
        nn.AdaptiveAvgPool2d(2),
    ],
    ids=str,
)
def test_a_scripted_module_exports_to_onnx(module, is_root):
    input = torch.randn(2, 3, 14, 14)
    scripted = torch.jit.script(module if is_root else torch.nn.Sequential(module))
    assert_close(run_onnx(to_onnx_by_torchscript(scripted, input), input), module(input))
    assert type(module) is getattr(torch_pool.nn, type(module).__name__)

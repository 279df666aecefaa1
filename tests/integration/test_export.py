"""Graphs that leave Python: torch.export, ONNX and TorchScript."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import torch_pool
from torch_pool import PoolError, functional

import support
from support import assert_equal
from support.calls import BATCHES_AND_GROWTHS, CALLS, TYPICAL, Call, example, with_gradient
from support.graphs import dynamic, run_onnx, to_onnx, to_onnx_by_torchscript

pytestmark = [
    pytest.mark.portable,
    pytest.mark.filterwarnings(
        "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning"
    ),
]


def stock_model():
    return nn.Sequential(
        nn.MaxPool2d(3, 2, 1),
        nn.AvgPool2d(2, 1, 1, count_include_pad=False),
        nn.LPPool2d(2, 2),
        nn.AdaptiveMaxPool2d(2),
        nn.AdaptiveAvgPool2d(1),
    )


@pytest.mark.parametrize("name", support.sampled(CALLS, TYPICAL))
def test_export_is_dynamic_standard_and_differentiable(name):
    function, input = example(name, grow=3)
    program = torch.export.export(Call(function), (input.detach(),), dynamic_shapes=dynamic(input))
    assert "torch_pool" not in " ".join(str(node.target) for node in program.graph.nodes)
    for batch, grow in BATCHES_AND_GROWTHS:
        input = example(name, batch=batch, grow=grow)[1]
        input = input.round(decimals=1) if "ties" in name else input
        assert_close(with_gradient(program.module(), input), with_gradient(function, input))


@pytest.mark.parametrize("name", ["max_pool2d", "same", "masked max", "split ties", "max_unpool2d"])
def test_strict_export(name):
    function, input = example(name)
    program = torch.export.export(Call(function), (input.detach(),), strict=True)
    assert "torch_pool" not in " ".join(str(node.target) for node in program.graph.nodes)
    assert_close(with_gradient(program.module(), input), with_gradient(function, input))


def check_without_the_package(load, model, input, folder):
    torch.save((input, model(input)), folder / "data.pt")
    code = f"""
import sys, torch
sys.modules["torch_pool"] = None
input, expected = torch.load("data.pt")
torch.testing.assert_close({load}(input), expected)
"""
    support.run_python(code, cwd=folder)


def test_an_exported_graph_loads_without_the_package(tmp_path):
    model, input = torch_pool.convert(stock_model()), torch.randn(2, 3, 14, 14)
    model.insert(0, torch_pool.nn.MinPool((2, 2), 1, "same", padding_mode="reflect"))
    torch.export.save(torch.export.export(model, (input,)), tmp_path / "model.pt2")
    check_without_the_package("torch.export.load('model.pt2').module()", model, input, tmp_path)


@support.needs_torchscript
@pytest.mark.parametrize("traced", [False, True])
def test_torchscript_loads_without_the_package(traced, tmp_path):
    model, input = torch_pool.convert(stock_model()), torch.randn(2, 3, 14, 14)
    graph = torch.jit.trace(model, input) if traced else torch.jit.script(model)
    graph.save(tmp_path / "model.pt")
    check_without_the_package("torch.jit.load('model.pt')", model, input, tmp_path)


@pytest.mark.parametrize(
    "name",
    support.sampled(
        [n for n in CALLS if n[-2:] not in ("1d", "3d") or n.startswith(("max_p", "avg"))], TYPICAL
    ),
)
def test_onnx(name):
    function, input = example(name, grow=3)
    model = to_onnx(Call(function), input, dynamic_shapes=dynamic(input))
    assert {node.domain for node in model.graph.node} == {""}
    for input in (example(name, grow=3)[1], example(name, batch=3, grow=6)[1]):
        assert_close(run_onnx(model, input), function(input).detach().cpu())


@pytest.mark.parametrize(
    ("module", "node"),
    [
        (torch_pool.nn.MaxPool2d(3, 2, 1), "MaxPool"),
        (torch_pool.nn.MaxPool2d(3, 2, 1, 2, ceil_mode=True), "MaxPool"),
        (torch_pool.nn.MaxPool2d(4, 1, "same"), "MaxPool"),
        (torch_pool.nn.MaxPool((3, 3), 2, "same_lower"), "MaxPool"),
        (torch_pool.nn.AvgPool2d(3, 2, 1), "AveragePool"),
        (torch_pool.nn.AvgPool2d(2, 1, "same", count_include_pad=False), "AveragePool"),
        (torch_pool.nn.AvgPool2d(3, 2, [(0, 2), 1]), "AveragePool"),
        (torch_pool.nn.AdaptiveAvgPool2d(4), "AveragePool"),
    ],
    ids=str,
)
def test_onnx_uses_its_own_pooling_where_that_suffices(module, node):
    input = torch.randn(2, 3, 8, 12)
    model = to_onnx(module, input)
    graph = model.graph
    if node == "MaxPool":  # which runs alone unless the input has a NaN or an infinity
        (branch,) = [each for each in graph.node if each.op_type == "If"]
        graph = next(each.g for each in branch.attribute if each.name == "then_branch")
    of_shapes = () if torch.__version__ >= "2.16" else ("Reshape", "Constant", "Shape", "Concat")
    assert [each.op_type for each in graph.node if each.op_type not in of_shapes] == [node]
    assert_close(run_onnx(model, input), module(input))


def test_torchscript_based_onnx_export():
    model, input = torch_pool.convert(stock_model()), torch.randn(2, 3, 14, 14)
    assert_close(run_onnx(to_onnx_by_torchscript(model, input), input), model(input))


@pytest.mark.parametrize("export", [to_onnx, to_onnx_by_torchscript])
def test_onnx_keeps_divisor_override(export):
    """pytorch/pytorch#105349: stock torch exports an average of 1 here."""
    ones = torch.ones(1, 1, 2, 2)
    assert run_onnx(export(torch_pool.nn.AvgPool2d(2, divisor_override=1), ones), ones).item() == 4
    for module, input in [
        (torch_pool.nn.AvgPool2d(3, 2, 1, True, False, 2), torch.randn(1, 2, 6, 7)),
        (
            torch_pool.nn.AvgPool3d(2, (2, 3, 2), (1, 0, 1), True, True, -5),
            torch.randn(1, 2, 5, 6, 6),
        ),
    ]:
        assert_close(run_onnx(export(module, input), input), module(input))


@support.needs_torchscript
@pytest.mark.parametrize("name", [name for name in torch_pool.nn.__all__ if hasattr(nn, name)])
def test_modules_script_and_trace(name):
    arguments = (2, 2) if name.startswith(("LP", "Fractional")) else (2,)
    inputs = (torch.randn(2, 3, *[6] * int(name[-2])),)
    if "Unpool" in name:
        inputs = getattr(F, f"max_pool{name[-2:]}")(*inputs, 2, return_indices=True)
    for options in [{}, {"return_indices": True}] if "MaxPool" in name else [{}]:
        if "Fractional" in name:
            options["_random_samples"] = torch.rand(2, 3, int(name[-2]))
        model = nn.ModuleList([getattr(torch_pool.nn, name)(*arguments, **options)])
        expected = getattr(nn, name)(*arguments, **options)(*inputs)
        assert_close(torch.jit.script(model[0])(*inputs), expected)
        assert_close(torch.jit.trace(model[0], inputs)(*inputs), expected)
        assert type(model[0]) is getattr(torch_pool.nn, name)


@support.needs_torchscript
def test_functions_script():
    def calls(x):
        values, indices = functional.max_pool2d(x, 2, return_indices=True)
        x = functional.avg_pool2d(functional.max_unpool2d(values, indices, 2), 3, 1, 1)
        x = functional.lp_pool2d(functional.max_pool2d(x, 2, 1), 2.0, 2)
        return functional.adaptive_avg_pool2d(functional.adaptive_max_pool2d(x, 3), (2, 2))

    input = torch.randn(1, 2, 12, 12)
    assert_close(torch.jit.script(calls)(input), calls(input))


@pytest.mark.parametrize(
    ("module", "named"),
    [
        (torch_pool.nn.MaxPool2d(3, 1, "same"), "padding='same'"),
        (torch_pool.nn.MaxPool2d(3, 1, 2), "padding=2"),
        (torch_pool.nn.MaxPool2d(2, ties="all"), "ties='all'"),
        (torch_pool.nn.AvgPool2d(2, dilation=2), "dilation=2"),
        (torch_pool.nn.MinPool((2, 2)), "[Mm]in_?[Pp]ool"),
    ],
    ids=str,
)
def test_torchscript_refuses_further_options(module, named):
    input = torch.randn(1, 1, 6, 6)
    exports = [to_onnx_by_torchscript]
    if support.HAS_TORCHSCRIPT:
        exports += [lambda m, _: torch.jit.script(m), torch.jit.trace]
    for export in exports:
        with pytest.raises(PoolError, match=f"has no {named}.*torch.export"):
            export(nn.Sequential(module), input)


@pytest.mark.filterwarnings("ignore:.*quantize")
def test_quantized_and_mkldnn_tensors():
    plain = torch.randn(1, 2, 6, 6)
    quantized = torch.quantize_per_tensor(plain, 0.05, 128, torch.quint8)
    for name in ("max_pool2d", "avg_pool2d", "adaptive_avg_pool2d"):
        assert_equal(
            getattr(functional, name)(quantized, 2).int_repr(),
            getattr(F, name)(quantized, 2).int_repr(),
        )
        if torch.backends.mkldnn.is_available():
            result = getattr(functional, name)(plain.to_mkldnn(), 2)
            assert result.is_mkldnn
            assert_close(result.to_dense(), getattr(F, name)(plain, 2))
    for pool in (functional.min_pool, functional.max_pool2d):
        result = pool(quantized, (3, 3), 2, "same")
        assert_equal(result.int_repr(), pool(quantized.int_repr(), (3, 3), 2, "same"))

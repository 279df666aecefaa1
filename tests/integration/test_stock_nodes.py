"""In a graph, a drop-in call is torch's own node wherever that is right, and ours elsewhere."""

import copy
import re

import onnx
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import torch_pool
from torch_pool import functional

import support
from support.calls import Call, with_gradient
from support.graphs import dynamic, run_onnx, to_onnx, to_onnx_by_torchscript

pytestmark = [
    pytest.mark.portable,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]


class Unpooled(nn.Module):
    def __init__(self):
        super().__init__()
        self.pool, self.unpool = nn.MaxPool2d(2, return_indices=True), nn.MaxUnpool2d(2)

    def forward(self, x):
        values, indices = self.pool(x)
        return self.unpool(values.sin(), indices)


MAXIMA = [
    nn.MaxPool2d(2),
    nn.MaxPool3d(3, 2, 1, return_indices=True),
    nn.MaxPool2d((3, 2), 2, 1, 2),
    nn.AdaptiveMaxPool2d(1),
    Unpooled(),
]
AVERAGES = [nn.AvgPool1d(3, 2, 1, True, False), nn.AvgPool2d(2), nn.LPPool2d(2, 2)]
# These are torch's nodes only with static sizes.
STATIC_MAXIMA = [nn.MaxPool1d(2), nn.AdaptiveMaxPool2d(4), nn.AdaptiveMaxPool1d(5, True)]
STATIC_AVERAGES = [nn.AdaptiveAvgPool2d(1), nn.AdaptiveAvgPool2d(6)]
STATIC = [*STATIC_MAXIMA, *STATIC_AVERAGES, nn.AdaptiveAvgPool3d((5, None, 2))]


def input_for(module):
    rank = next(int(type(m).__name__[-2]) for m in module.modules() if "Pool" in type(m).__name__)
    return torch.rand(2, 3, *[12] * rank)


def both(module):
    return module, torch_pool.convert(copy.deepcopy(module))


def nodes(program):
    """Each node's operator and arguments, in which other nodes go by their number."""
    listed = list(program.graph.nodes)
    return [(n.target, torch.fx.map_arg((n.args, n.kwargs), listed.index)) for n in listed]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("module", MAXIMA + AVERAGES + STATIC, ids=str)
def test_export(module, strict):
    if strict and isinstance(module, Unpooled):
        module = module.pool  # a strict export cannot tell where the indices come from
    input = input_for(module)
    for sizes in [None] + [dynamic(input)] * (module not in STATIC and not strict):
        stock, ours = (
            torch.export.export(Call(m), (input,), dynamic_shapes=sizes, strict=strict)
            for m in both(module)
        )
        assert nodes(ours) == nodes(stock)


def assert_same_nodes(stock, ours):
    assert [(n.op_type, n.attribute) for n in ours.graph.node] == [
        (n.op_type, n.attribute) for n in stock.graph.node
    ]


@pytest.mark.parametrize("module", MAXIMA + AVERAGES + STATIC_MAXIMA + STATIC_AVERAGES, ids=str)
def test_onnx(module):
    is_uneven = module is STATIC_MAXIMA[-1]
    if is_uneven or ("AdaptiveMax" in str(module) and torch.__version__ < "2.13"):
        pytest.skip("stock torch cannot export it")
    input = input_for(module)
    sizes = dynamic(input) if module in MAXIMA[:-1] + AVERAGES else None
    assert_same_nodes(*[to_onnx(Call(m), input, dynamic_shapes=sizes) for m in both(module)])


@pytest.mark.parametrize(
    ("module", "side"), [(nn.AdaptiveAvgPool2d(1), 64), (nn.AvgPool2d((16, 32)), 64)], ids=str
)
def test_the_longest_sums_of_stock_nodes_are_precise(module, side):
    input = (1 + torch.rand(1, 500, 1, 1)).expand(-1, -1, side, side).contiguous()
    stock, ours = (to_onnx(m, input) for m in both(module))
    assert_same_nodes(stock, ours)
    assert_close(run_onnx(ours, input), module(input.double()).float(), rtol=1e-5, atol=0)


def _finished(module, input):
    return torch.onnx.export(torch.export.export(module, (input,)), verbose=False).model_proto


TO_ONNX = {
    "directly": to_onnx,
    "with dynamic sizes": lambda m, x: to_onnx(Call(m), x, dynamic_shapes=dynamic(x)),
    "from a finished program": _finished,
    "by TorchScript": to_onnx_by_torchscript,
    "from a script": lambda m, x: to_onnx_by_torchscript(torch.jit.script(m), x),
    "from a trace": lambda m, x: to_onnx_by_torchscript(torch.jit.trace(m, x), x),
}
PATHS = [
    pytest.param(path, marks=[support.needs_torchscript] * path.endswith(("a script", "a trace")))
    for path in TO_ONNX
]


@pytest.mark.parametrize("path", PATHS)
def test_a_converted_maximum_is_the_bare_node_on_every_path(path):
    model, input = torch_pool.convert(nn.Sequential(nn.MaxPool2d(3, 2, 1))), torch.rand(2, 3, 8, 8)
    exported = TO_ONNX[path](model, input)
    assert [node.op_type for node in exported.graph.node] == ["MaxPool"]
    assert_close(run_onnx(exported, input), model(input))


OUR_MAXIMA = [
    torch_pool.nn.MaxPool2d(3, 2, 1),
    torch_pool.nn.AdaptiveMaxPool2d(1),
    torch_pool.nn.AdaptiveMaxPool2d(4),
    torch_pool.nn.MaxPool1d(2),
    torch_pool.nn.MaxPool3d(3, 2, 1, return_indices=True),
]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("module", support.sampled(OUR_MAXIMA, OUR_MAXIMA[:2]), ids=str)
def test_our_maximum_keeps_nan_and_minus_infinity_on_every_path(module, path):
    """ONNX Runtime's `MaxPool` alone skips NaNs, and gives -3.4e38 for a window of -inf."""
    finite = input_for(module)
    if path == "from a script" and "Adaptive" in str(module) and module.output_size != 1:
        pytest.skip("a script has no sizes, without which torch cannot export it")
    exported = TO_ONNX[path](module, finite)
    finite[1, 0] = torch.finfo().min
    lowest, nans = finite.clone(), finite.masked_fill(finite < 0.1, torch.nan)
    lowest[0, 0] = -torch.inf
    for input in (finite, lowest, nans):
        expected = module(input)
        expected = expected[0] if type(expected) is tuple else expected
        assert_close(run_onnx(exported, input), expected, equal_nan=True)


def test_onnx_of_a_finished_program_keeps_the_divisor():
    model, ones = torch_pool.nn.AvgPool2d(2, divisor_override=1), torch.ones(1, 1, 2, 2)
    exported = torch.onnx.export(torch.export.export(model, (ones,)), verbose=False).model_proto
    assert run_onnx(exported, ones).item() == 4


def test_onnx_of_a_global_mean_stays_precise_at_any_size():
    model, input = torch_pool.nn.AdaptiveAvgPool2d(1), torch.rand(2, 3, 12, 12)
    exported = to_onnx(Call(model), input, dynamic_shapes=dynamic(input))
    for sizes in [(7, 7), (2048, 2048), (2, 10**6)]:
        means = run_onnx(exported, torch.full((1, 3, *sizes), 0.1))
        assert_close(means, torch.full_like(means, 0.1), rtol=1e-6, atol=0)


def test_onnx_of_adaptive_windows_follows_the_size():
    """Stock torch fixes them to the example's here."""
    model, input = torch_pool.nn.AdaptiveAvgPool2d(4), torch.rand(2, 3, 12, 12)
    exported = to_onnx(Call(model), input, dynamic_shapes=dynamic(input))
    input = torch.rand(2, 3, 15, 17)
    assert_close(run_onnx(exported, input), model(input))


@pytest.mark.parametrize("pool", [torch_pool.nn.MaxPool2d, torch_pool.nn.AvgPool2d])
@pytest.mark.parametrize("padding", [1, (1, 0)])
def test_onnx_infers_the_shape_that_ceil_mode_gives(pool, padding):
    module, input = pool(2, 2, padding, ceil_mode=True), torch.randn(1, 1, 5, 5)
    model = to_onnx(module, input, opset_version=20)
    onnx.shape_inference.infer_shapes(model, strict_mode=True)
    assert_close(run_onnx(model, input), module(input))
    assert padding != 1 or re.search(r'op_type: "\w+Pool"', str(model.graph))


def test_exported_unpooling_of_unknown_indices_still_skips_minus_one():
    values, indices = torch.ones(1, 1, 2), torch.tensor([[[-1, 2]]])
    program = torch.export.export(torch_pool.nn.MaxUnpool1d(2), (values, indices))
    assert program.module()(values, indices).tolist() == [[[0, 0, 1, 0]]]


LONG_MEANS = {
    "global": (lambda x: functional.adaptive_avg_pool2d(x, 1), (2000, 2000)),
    "halves": (lambda x: functional.adaptive_avg_pool2d(x, 2), (2000, 2001)),
    "sliding": (lambda x: functional.avg_pool2d(x, 1999, 1), (2000, 2000)),
    "series": (lambda x: functional.avg_pool(x, (x.shape[-1],)), (1, 4_000_000)),
    "sum": (lambda x: functional.sum_pool(x, (2000, 2000)) / 4e6, (2000, 2000)),
}


@pytest.mark.parametrize("name", LONG_MEANS)
def test_long_sums_keep_their_precision(name):
    function, shape = LONG_MEANS[name]
    input = torch.full((1, 1, *shape), 0.1)
    exported = torch.export.export(Call(function), (input,)).module()(input)
    for result in (exported, run_onnx(to_onnx(Call(function), input), input)):
        assert_close(result, torch.full_like(result, 0.1), rtol=1e-5, atol=0)


def test_long_sums_in_gradients_keep_their_precision(backend):
    one, incoming = torch.ones(1, 1, 1, requires_grad=True), torch.full((1, 1, 10**6), 0.1)
    (gradient,) = torch.autograd.grad(functional.adaptive_avg_pool1d(one, 10**6), one, incoming)
    assert gradient.item() == pytest.approx(1e5, rel=1e-5)


@pytest.mark.parametrize(
    ("function", "ours"),
    [
        (lambda P, x: P.max_pool2d(x, 2), False),
        (lambda P, x: P.avg_pool2d(x, 3, 2, 1), False),
        (lambda P, x: P.adaptive_avg_pool2d(x, 1), False),
        (lambda P, x: P.max_pool2d(x, 3, 1, 1), True),
        (lambda P, x: P.max_pool2d(x.detach(), 3, 1, 1) * x, False),
        (lambda P, x: P.max_pool2d(x.detach(), 11, 1, 5) * x, True),
        (lambda P, x: P.avg_pool2d(x, 7, 1, 3), True),
    ],
)
def test_compiled_code_leaves_small_windows_to_inductor(function, ours):
    graphs, input = [], torch.randn(2, 3, 12, 12)
    torch.compiler.reset()
    compiled = torch.compile(
        lambda x: function(functional, x), backend=lambda g, _: graphs.append(g.code) or g
    )
    assert_close(with_gradient(compiled, input), with_gradient(lambda x: function(F, x), input))
    assert ("torch_pool" in graphs[0]) == ours

"""torch.func, fx, and tensors without data."""

import pickle

import pytest
import torch
from torch import func
from torch._subclasses import FakeTensorMode
from torch.autograd.functional import hessian, jacobian
from torch.testing import assert_close

import torch_pool
from torch_pool import functional

import support
from support import assert_equal
from support.calls import CALLS, example, small_network

# torch warns where vmap falls back to a loop over the samples.
pytestmark = pytest.mark.filterwarnings("error:There is a performance drop")


@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, support.channels_last])
@pytest.mark.parametrize("name", CALLS)
def test_func_agrees_with_autograd(name, layout):
    function, input = example(name, torch.float64, batch=1)
    input = layout(input.detach())

    def loss(x):
        return function(x).pow(3).sum()

    samples = torch.stack([input, input.flip(-1), -input], 2)
    each = samples.unbind(2)
    assert_close(func.vmap(function, 2)(samples), torch.stack([function(x) for x in each]))
    assert_close(
        func.vmap(func.grad(loss), 2)(samples), torch.stack([jacobian(loss, x) for x in each])
    )
    nested = func.vmap(func.vmap(function, 2))(torch.stack([samples, samples]))
    assert_close(nested[1, 2], function(each[2]))
    summed = func.grad(lambda xs: func.vmap(loss, 2)(xs).sum())(samples)
    assert_close(summed[:, :, 1], jacobian(loss, each[1]))

    expected = jacobian(function, input)
    assert_close(func.jacrev(function)(input), expected)
    assert_close(func.jacfwd(function)(input), expected)
    assert_close(
        func.jvp(function, (input,), (input,))[1], (expected * input).flatten(-input.dim()).sum(-1)
    )
    second = hessian(loss, input, vectorize=True)
    assert_close(func.hessian(loss)(input), second)
    assert_close(func.jacrev(func.jacfwd(loss))(input), second)
    assert_close(func.jacfwd(func.jacfwd(loss))(input), second)


@pytest.mark.parametrize("name", CALLS)
def test_functionalize(name):
    function, input = example(name, torch.float64)

    def loss(x):
        return function(x.clone().mul_(2)).square().sum()

    expected = func.grad(loss)(input)
    assert_close(func.functionalize(function)(input), function(input))
    assert_close(func.functionalize(func.grad(loss))(input), expected)
    assert_close(func.grad(func.functionalize(loss))(input), expected)


@pytest.mark.parametrize("name", CALLS)
def test_no_grad_holds_for_every_level(name):
    function, input = example(name, torch.float64)
    constant = function(input).detach().square().sum()

    def loss(x):
        with torch.no_grad():
            factor = function(x).square().sum()
        return factor * x.square().sum()

    second = func.grad(lambda x: func.grad(loss)(x).sum())(input)
    assert_close(second, (2 * constant).expand_as(input))


def test_vmap_over_masks_and_indices():
    input, masks = torch.randn(2, 9), torch.rand(5, 9) < 0.6

    def pool(mask):
        return functional.max_pool(input, (3,), mask=mask, return_indices=True)

    assert_equal(
        func.vmap(pool)(masks), tuple(map(torch.stack, zip(*map(pool, masks), strict=True)))
    )


@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, support.channels_last])
@pytest.mark.parametrize("name", CALLS)
def test_meta_and_fake_tensors(name, layout):
    function, input = example(name)
    input = layout(input)
    real, meta = function(input), function(input.to("meta"))
    with FakeTensorMode():
        like = torch.empty_strided(input.shape, input.stride(), device=input.device)
        fake = function(like.requires_grad_())
        fake.sum().backward()
    for result in (meta, fake):
        assert (result.shape, result.dtype) == (real.shape, real.dtype)
    # A meta tensor does not say whose rules for strides it wants, and gets the CPU's.
    for result in (meta, fake) if input.is_cpu else (fake,):
        assert result.squeeze().stride() == real.squeeze().stride()


@pytest.mark.parametrize(
    "name", [name for name in CALLS if "mask" not in name and name != "grad.sum_pool"]
)
def test_fx_records_the_public_call(name):
    function, input = example(name)
    traced = torch.fx.symbolic_trace(lambda x: function(x))
    assert any(
        getattr(node.target, "__module__", "").startswith("torch_pool.")
        for node in traced.graph.nodes
    )
    assert_equal(pickle.loads(pickle.dumps(traced))(input), function(input))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_fx_takes_a_converted_module_for_a_leaf():
    class Subclass(torch_pool.nn.AvgPool2d):
        pass

    def calls(graph):
        return [
            (node.op, node.target, node.meta.get("nn_module_stack", {}).keys())
            for node in graph.nodes
        ]

    model, input, seen = small_network(), torch.randn(1, 1, 16, 16), []
    expected = calls(torch.fx.symbolic_trace(model).graph)
    traced = torch.fx.symbolic_trace(torch_pool.convert(model))
    assert calls(traced.graph) == expected
    if support.HAS_TORCHSCRIPT:
        assert_close(torch.jit.script(traced)(input), model(input))
    traced.get_submodule("2").register_forward_hook(lambda *_: seen.append(True))
    traced(input)
    assert seen == [True]

    # What would trace through torch's class traces through ours.
    tracer = torch.fx.Tracer()
    tracer.is_leaf_module = lambda *_: False
    for graph in (
        tracer.trace(model[4:5]),
        torch.fx.Tracer().trace(torch.nn.Sequential(Subclass(2))),
    ):
        assert functional.avg_pool2d in [node.target for node in graph.nodes]


def test_fx_traces_modules():
    model = torch.nn.Sequential(
        torch_pool.nn.MaxPool2d(3, 1, "same"),
        torch_pool.nn.SumPool((2,)),
        torch_pool.nn.LPPool2d(2, 2),
    )
    input = torch.randn(1, 2, 8, 8)
    assert_equal(torch.fx.symbolic_trace(model)(input), model(input))

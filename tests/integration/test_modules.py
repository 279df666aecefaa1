"""The modules, `convert` and `revert`."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn

import torch_pool
from torch_pool import functional

import support
from support import assert_equal
from support.calls import small_network

DROP_IN = [name for name in torch_pool.nn.__all__ if hasattr(nn, name)]


def build(library, name):
    return getattr(library, name)(*(2, 3) if name.startswith("LP") else (3,))


def test_every_drop_in_name_has_a_module():
    assert len(DROP_IN) == 20
    assert {name.lower() for name in torch_pool.nn.__all__} == {
        name.replace("_", "") for name in {*functional.__all__} - {"max_switches", "var_mean_pool"}
    }


@pytest.mark.parametrize("name", [name for name in DROP_IN if "Fractional" not in name])
def test_built_or_converted_it_stands_in_for_torchs(name):
    stock = build(nn, name)
    inputs = [torch.randn(2, 3, *[9] * int(name[-2]))]
    if "Unpool" in name:
        inputs = getattr(nn, name.replace("Unpool", "Pool"))(3, return_indices=True)(*inputs)
    for module in (build(torch_pool.nn, name), torch_pool.convert(copy.deepcopy(stock))):
        assert isinstance(module, type(stock))
        assert repr(module) == repr(stock)
        with torch.profiler.profile() as profile:
            torch.testing.assert_close(pickle.loads(pickle.dumps(module))(*inputs), stock(*inputs))
        assert any(event.name.startswith("torch_pool::") for event in profile.events())
        assert type(torch_pool.revert(module)) is type(stock)
        assert vars(module) == vars(stock)


def test_attributes_are_read_at_call_time():
    module, input = torch_pool.convert(nn.MaxPool2d(2)), torch.randn(1, 1, 7, 7)
    module.kernel_size, module.padding, module.padding_mode = 3, "same", "zeros"
    assert_equal(module(input), functional.max_pool2d(input, 3, 2, "same", padding_mode="zeros"))
    assert "padding_mode='zeros'" in repr(torch_pool.nn.MaxPool2d(2, padding_mode="zeros"))
    twin = copy.deepcopy(module)
    twin.stride = 1
    assert (module(input).shape[-1], twin(input).shape[-1]) == (4, 7)
    assert "forward" in vars(torch_pool.revert(module))  # torch would refuse that padding


def _stored_by_0_3():
    stored = torch.load(support.ROOT / "tests" / "data" / "modules-0.3.0.pt", weights_only=False)
    return next(module for module, *_ in stored if type(module) is nn.MaxPool2d)


@pytest.mark.parametrize("make", [lambda: torch_pool.convert(nn.MaxPool2d(2)), _stored_by_0_3])
@pytest.mark.parametrize(
    "duplicate",
    [
        copy.copy,
        copy.deepcopy,
        lambda module: pickle.loads(pickle.dumps(module)),
        lambda module: module._replicate_for_data_parallel(),
        lambda module: copy.copy(copy.copy(module)),
    ],
)
def test_a_copy_reads_its_own_attributes(make, duplicate):
    original, input = make(), torch.randn(1, 1, 8, 8)
    twin = duplicate(original)
    twin.kernel_size, twin.stride, twin.padding = 4, 4, "valid"
    assert type(twin) is nn.MaxPool2d and original(input).shape[-1] == 4
    torch_pool.revert(original)
    assert_equal(twin(input), nn.MaxPool2d(4)(input))
    twin.padding = 0
    assert not any(map(callable, vars(torch_pool.revert(twin)).values()))


def test_a_copy_keeps_a_forward_that_was_set_after_convert():
    module = torch_pool.convert(nn.MaxPool2d(2))
    module.forward = torch.neg
    for twin in (copy.copy(module), copy.deepcopy(module), module._replicate_for_data_parallel()):
        assert twin.forward is torch.neg


def test_a_converted_maximum_keeps_its_class_and_one_byte_per_output():
    module, kept = torch_pool.convert(nn.MaxPool2d(2)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        output = module(torch.randn(1, 3, 8, 8, requires_grad=True))
    assert type(module) is nn.MaxPool2d and [each.nbytes for each in kept] == [output.numel()]


def test_convert_leaves_a_forward_that_was_set_on_the_module():
    module = nn.MaxPool2d(2)
    module.forward = torch.neg
    assert torch_pool.revert(torch_pool.convert(module)).forward is torch.neg


@pytest.mark.parametrize("is_root", [False, True])
@pytest.mark.parametrize("way", ["compile", "export", "strict export", "fx", "script", "trace"])
@pytest.mark.portable
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_converted_module_in_graphs(way, is_root):
    if way in ("script", "trace") and not support.HAS_TORCHSCRIPT:
        pytest.skip("this torch has no TorchScript")
    pool, input = torch_pool.convert(nn.MaxPool2d(9, 1, 4)), torch.randn(1, 1, 9, 9)
    model = pool if is_root else nn.Sequential(pool)
    torch.compiler.reset()
    graph = {
        "compile": lambda: torch.compile(model, backend="aot_eager", fullgraph=True),
        "export": lambda: torch.export.export(model, (input,)).module(),
        "strict export": lambda: torch.export.export(model, (input,), strict=True).module(),
        "fx": lambda: torch.fx.symbolic_trace(model),
        "script": lambda: torch.jit.script(model),
        "trace": lambda: torch.jit.trace(model, input),
    }[way]()
    with torch.profiler.profile() as profile:
        assert_equal(graph(input), nn.MaxPool2d(9, 1, 4)(input))
    assert way != "compile" or any("torch_pool::" in event.name for event in profile.events())
    assert is_root or model[0] is pool
    if way == "script":
        pool.ties = "split"
        with pytest.raises(torch_pool.PoolError, match="ties='split'"):
            torch.jit.script(model)


def test_convert_keeps_hooks_sharing_state_and_subclasses():
    class Mine(nn.MaxPool2d):
        pass

    shared, seen = nn.AvgPool2d(2), []
    shared.register_forward_hook(lambda module, inputs, output: seen.append(output.shape[-1]))
    model = nn.Sequential(nn.Conv2d(1, 1, 1), shared, nn.Sequential(shared, Mine(1)))
    state = copy.deepcopy(model.state_dict())
    assert torch_pool.convert(model) is model
    assert model[1] is model[2][0] is shared and "forward" in vars(shared)
    assert "forward" not in vars(model[2][1])
    model.load_state_dict(state)
    copy.deepcopy(model)(torch.randn(1, 1, 8, 8))
    assert seen == [4, 2]


@pytest.mark.parametrize(
    "module",
    [
        torch_pool.nn.MaxPool2d(3, 1, "same"),
        torch_pool.nn.MaxPool2d(3, 1, 2),
        torch_pool.nn.MaxPool2d(3, 1, [(0, 1), 1]),
        torch_pool.nn.MaxPool1d(3, ties="split"),
        torch_pool.nn.AvgPool1d(3, 1, "same"),
        torch_pool.nn.AvgPool1d(3, divisor_override=2),
        torch_pool.nn.AvgPool3d(3, dilation=2),
        torch_pool.nn.AvgPool2d(3, 1, 1, padding_mode="reflect"),
        torch_pool.nn.LPPool2d(2, (3,)),
        torch_pool.nn.AdaptiveAvgPool2d((3,)),
        torch_pool.nn.MaxPool((2, 2)),
    ],
    ids=str,
)
def test_revert_leaves_what_torch_would_refuse(module):
    assert type(torch_pool.revert(module)).__module__ == "torch_pool.nn"


def test_a_reverted_model_is_saved_without_the_package():
    file = io.BytesIO()
    torch.save(torch_pool.revert(torch_pool.convert(small_network())), file)
    assert b"torch_pool" not in file.getvalue()


def test_a_converted_model_trains_alike():
    stock, input = small_network().double(), torch.randn(8, 1, 20, 20).double()
    converted = torch_pool.convert(copy.deepcopy(stock))
    for model in (stock, converted):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(10):
            optimizer.zero_grad()
            (model(input) - 1).square().mean().backward()
            optimizer.step()
    torch.testing.assert_close(converted.state_dict(), stock.state_dict())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("MaxPool2d", {"padding": "smae"}),
        ("MaxPool1d", {"ties": "x"}),
        ("MaxPool3d", {"padding": [(1, -1)]}),
        ("AvgPool2d", {"padding_mode": "edge"}),
        ("AvgPool3d", {"dilation": 0}),
        ("AvgPool1d", {"divisor_override": 0}),
        ("MinPool", {"ties": "x"}),
        ("SumPool", {"stride": (1, 0)}),
        ("AvgPool", {"divisor_override": 0}),
        ("VarPool", {"correction": -1}),
        ("MedianPool", {"min_count": -1}),
    ],
)
def test_constructors_refuse_a_bad_option(name, options):
    with pytest.raises(torch_pool.PoolError, match=next(iter(options))):
        getattr(torch_pool.nn, name)(3, **options)


def test_convert_wants_a_module():
    with pytest.raises(TypeError, match="model must be"):
        torch_pool.convert([nn.MaxPool2d(2)])

"""`enable`: every call of torch's pooling runs here, and nothing else changes."""

import contextlib
import random
import threading

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import torch_pool
from torch_pool import PoolError
from torch_pool._adoption import stand_in

import support
from support import FLOATS, INTEGERS, assert_equal
from support.calls import Call, small_network, with_gradient
from support.drop_in_cases import DROP_IN, example_arguments

NAMES = [name for name in DROP_IN if "unpool" not in name and "fractional" not in name]
NAMES += [f"{name}_with_indices" for name in NAMES if "max_pool" in name]


def enabled():
    return torch_pool.enable(support.DEVICE.type)


def images(*shape):
    return torch.randn(shape or (2, 3, 8, 8), device=support.DEVICE)


def ours_in(function, *arguments):
    """The result, and how many of our operators made it."""
    with torch.profiler.profile() as profile:
        result = function(*arguments)
    return result, sum(event.name.startswith("torch_pool::") for event in profile.events())


def runs_here():
    return type(F.max_pool2d(images().requires_grad_(), 2).grad_fn).__name__.startswith("Pool")


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", NAMES)
def test_each_name_runs_here(name, mode):
    input = images(2, 3, *[5] * int(name.removesuffix("_with_indices")[-2])).requires_grad_()
    arguments = (input, *example_arguments(name, input))
    with mode():
        expected = getattr(F, name)(*arguments)
        with enabled():
            for _ in range(2):  # the second call takes the shortcut
                actual, count = ours_in(getattr(F, name), *arguments)
                assert count > 0
                assert_close(actual, expected)


class Subclass(nn.MaxPool2d):
    pass


WAYS = {
    "module": nn.AvgPool2d(3, 2, 1),
    "subclass": Subclass(2),
    "torch": lambda x: torch.max_pool2d(x, 2),
    "keywords": lambda x: torch.ops.aten.avg_pool2d(x, kernel_size=[2], divisor_override=3),
    "interpolate": lambda x: F.interpolate(x, size=3, mode="area"),
    "local_response_norm": lambda x: F.local_response_norm(x, 2),
    "checkpoint": lambda x: checkpoint(Subclass(2), x.sin(), use_reentrant=False),
}
if support.HAS_TORCHSCRIPT:
    WAYS["scripted"] = torch.jit.script(nn.MaxPool2d(2))


@pytest.mark.parametrize("way", WAYS)
def test_however_it_is_called(way):
    input = images()
    expected = with_gradient(WAYS[way], input)
    with enabled():
        actual, count = ours_in(with_gradient, WAYS[way], input)
    assert count >= 2
    assert_close(actual, expected)


def test_parameters_inference_tensors_and_other_threads():
    with torch.inference_mode():
        made_in_inference = images()
    seen = []
    with enabled():
        for input in (nn.Parameter(images()), made_in_inference):
            assert ours_in(F.max_pool2d, input, 2)[1] > 0
        thread = threading.Thread(target=lambda: seen.append(runs_here()))
        thread.start()
        thread.join()
    assert seen == [True]


def test_it_nests_and_may_be_called_twice():
    assert not torch_pool.is_enabled() and not runs_here()
    with pytest.raises(KeyError), enabled():
        with torch_pool.enable(["cpu", "cuda"]):
            assert runs_here()
        assert torch_pool.is_enabled() and runs_here()
        raise KeyError
    assert not torch_pool.is_enabled() and not runs_here()
    enabled(), enabled()
    assert torch_pool.is_enabled() and runs_here()
    torch_pool.disable(), torch_pool.disable()
    assert not torch_pool.is_enabled() and not runs_here()


def test_it_leaves_nothing_behind_and_warns_of_nothing(capfd, recwarn):
    def tables():
        return [torch._C._dispatch_dump_table(f"aten::{name}") for name in stand_in.RANKS]

    before = tables()
    with enabled():
        assert tables() != before
    assert tables() == before
    assert not recwarn.list and capfd.readouterr().err == ""


def test_another_device_type_is_left_alone():
    with torch_pool.enable("cuda"):
        assert ours_in(F.max_pool2d, torch.ones(1, 4, 4), 2)[1] == 0


def test_bad_devices_are_named():
    with pytest.raises(PoolError, match=r"devices must be one of.*'mps'"):
        torch_pool.enable(["cpu", "mps"])
    with pytest.raises(TypeError, match="devices"):
        torch_pool.enable(True)
    assert not torch_pool.is_enabled()


@pytest.mark.parametrize("on_in_forward", [False, True])
def test_switching_between_forward_and_backward(on_in_forward):
    model, input = small_network(), torch.randn(2, 1, 16, 16, requires_grad=True)
    (expected,) = torch.autograd.grad(model(input).sum(), input)
    switches = [torch_pool.disable, torch_pool.enable][:: -1 if on_in_forward else 1]
    switches[0]()
    loss = model(input).sum()
    switches[1]()
    assert_close(torch.autograd.grad(loss, input)[0], expected)


def random_call(rng):
    """Arguments on both sides of what torch accepts."""
    name = rng.choice(list(stand_in.RANKS))
    rank = stand_in.RANKS[name]

    def ints(*choices):
        return [rng.choice(choices) for _ in range(rng.choice([rank] * 12 + [1, 1, 0, 4]))]

    shape = [rng.choice([1, 2, 3] * 4 + [0]) for _ in range(rng.choice([1, 2, 2] * 4 + [0, 3]))]
    shape += [rng.choice([1, 2, 5, 6, 7, 13] * 4 + [0]) for _ in range(rank)]
    dtype = rng.choice([torch.float32] * 6 + FLOATS + INTEGERS + [torch.bool])
    input = support.random_layout(rng, support.random_values(rng, shape, dtype, specials=False))
    if "adaptive" in name:
        return name, input, [rng.choice([[1] * rank, ints(*[1, 2, 3, 8] * 4, 0)])]
    window = [
        ints(*[1, 2, 2, 3, 3, 6] * 3, 0),
        ints(*[1, 2, 3] * 6, 0),
        ints(*[0, 0, 1] * 5, 2, -1),
    ]
    ceil_mode = rng.random() < 0.5
    if "max" in name:
        # With padding, a dilated window may be empty, and torch's answer then is wrong.
        window += [ints(*[1, 1, 2] * 6, 0) if not any(window[2]) else [1], ceil_mode]
    else:
        window += [ceil_mode, rng.random() < 0.5, rng.choice([None, None, 3, 0])][: 2 + (rank > 1)]
    return name, input, window


def outcome(name, input, arguments):
    try:
        return getattr(torch.ops.aten, name)(input, *arguments)
    except (RuntimeError, IndexError, ValueError) as error:
        return type(error), str(error)


def test_random_calls_give_torchs_result_or_torchs_error():
    rng = random.Random(0)
    calls = [random_call(rng) for _ in range(6000)]
    expected = [outcome(*call) for call in calls]
    with enabled():
        actual, count = ours_in(lambda: [outcome(*call) for call in calls])
    assert count > 1500
    for (name, input, arguments), ours, theirs in zip(calls, actual, expected, strict=True):
        form = {"shape": input.shape, "strides": input.stride(), "dtype": input.dtype}
        with support.described(name=name, arguments=arguments, **form):
            pairs = [r if isinstance(r, tuple) else (r,) for r in (ours, theirs)]
            for a, b in zip(*pairs, strict=True):
                if not isinstance(b, torch.Tensor):
                    assert a == b
                    continue
                rounds = {"atol": 0.03, "rtol": 0.02} if b.dtype.itemsize == 2 else {}
                assert_close(a, b, equal_nan=True, **rounds if "avg" in name else {})
                assert a.numel() == 0 or a.squeeze().stride() == b.squeeze().stride()


@pytest.mark.parametrize("name", NAMES)
def test_autocast_gives_torchs_dtype(name):
    rank = int(name.removesuffix("_with_indices")[-2])
    input = images(2, 3, *[4] * rank).bfloat16()
    for arguments in [example_arguments(name, input)] + [[1]] * ("adaptive" in name):
        with torch.autocast(support.DEVICE.type, torch.bfloat16):
            expected = getattr(F, name)(input, *arguments)
        with enabled():
            with contextlib.suppress(NotImplementedError):  # leaves a shortcut, if torch has halves
                getattr(F, name)(input, *arguments)
            with torch.autocast(support.DEVICE.type, torch.bfloat16):
                assert_close(getattr(F, name)(input, *arguments), expected, atol=0.03, rtol=0.02)


@pytest.mark.filterwarnings("ignore:.*quantize")
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_other_kinds_of_tensor_stay_with_torch(mode):
    plain = torch.randn(2, 3, 6, 6)
    with mode():
        kinds = [torch.quantize_per_tensor(plain, 0.05, 128, torch.quint8), plain.to("meta")]
        kinds += [plain.to_mkldnn()] if torch.backends.mkldnn.is_available() else []
        with torch_pool.enable():
            for input in kinds:
                result, count = ours_in(F.max_pool2d, input, 2)
                assert count == 0 and result.shape == (2, 3, 3, 3)
            F.max_pool2d(plain, 2)  # its shortcut must not serve a lazily negated view
            assert_equal(F.max_pool2d(torch._neg_view(plain), 2), F.max_pool2d(-plain, 2))


def test_transforms_and_dispatch_modes_see_no_difference():
    model, input = small_network().double(), torch.randn(2, 1, 16, 16).double()

    def everything():
        with FlopCounterMode(display=False) as counter:
            watched = model(input)
        per_sample = torch.func.vmap(torch.func.grad(lambda x: model(x[None]).square().sum()))
        tangent = torch.func.jvp(model, (input,), (input,))
        return watched, counter.get_total_flops(), per_sample(input), tangent

    expected = everything()
    with torch_pool.enable():
        assert_close(everything(), expected)
        assert torch.autograd.gradcheck(
            nn.MaxPool2d(2), input[:1, :, :4].requires_grad_(), check_forward_ad=True
        )


def test_the_transformers_fast_path_stays_on():
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval()
    with torch_pool.enable(), torch.no_grad(), torch.profiler.profile() as profile:
        layer(torch.randn(1, 3, 8))
    assert "aten::_transformer_encoder_layer_fwd" in {event.name for event in profile.events()}


def every_pooling(x):
    line, volume = x.flatten(2), x[:, None]
    results = [F.max_pool1d(line, 2, return_indices=True)[0], F.avg_pool1d(line, 2)]
    results += [F.adaptive_avg_pool1d(line, 3), F.adaptive_max_pool1d(line, 2)]
    results += [F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 2), F.adaptive_max_pool2d(x, 2)]
    results += [F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(x, 3)]
    results += [F.max_pool3d(volume, 2), F.avg_pool3d(volume, 2), F.adaptive_avg_pool3d(volume, 2)]
    return sum(result.square().sum() for result in results)


def compiled_graphs(input):
    graphs = []

    def keep(graph, _):
        graphs.append(graph.code)
        return torch._functorch._aot_autograd.utils.make_boxed_func(graph)

    torch.compiler.reset()
    backend = torch._dynamo.backends.common.aot_autograd(fw_compiler=keep, bw_compiler=keep)
    compiled = torch.compile(every_pooling, backend=backend, fullgraph=True)
    with_gradient(compiled, input)
    with torch.inference_mode():
        compiled(input)
    return graphs


def exported_graphs(input):
    sizes = (dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC),)
    model = Call(every_pooling)
    programs = [torch.export.export(model, (input,), dynamic_shapes=s) for s in (None, sizes)]
    programs += [
        torch.export.export(model, (input,), strict=True),
        programs[0].run_decompositions(),
    ]
    return [program.graph_module.code for program in programs]


def traced_graphs(input):
    return [node.kind() for node in torch.jit.trace(every_pooling, input).graph.nodes()]


def recorded_graphs(input):
    return torch.fx.experimental.proxy_tensor.make_fx(every_pooling)(input).code


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "graphs_of",
    [
        compiled_graphs,
        exported_graphs,
        recorded_graphs,
        pytest.param(traced_graphs, marks=support.needs_torchscript),
    ],
)
def test_graphs_equal_stocks(graphs_of):
    import torch._dynamo.backends.common

    input = torch.randn(2, 3, 8, 10)
    expected = graphs_of(input)
    with torch_pool.enable():
        assert graphs_of(input) == expected


def test_dynamo_does_not_compile_the_stand_in():
    from torch._dynamo.testing import CompileCounter

    pool = torch.compiler.disable(lambda x: torch.max_pool2d(x, 2), recursive=False)
    counts = []
    for switch in (torch_pool.disable, torch_pool.enable):
        torch.compiler.reset()
        switch()
        counter = CompileCounter()
        torch.compile(lambda x: pool(x.sin()).cos(), backend=counter)(torch.randn(1, 2, 14, 6))
        counts.append((counter.frame_count, counter.op_count))
    assert counts[0] == counts[1]

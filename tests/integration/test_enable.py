"""`enable`: every call of torch's pooling runs here, and nothing else changes."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import torch_pool
from torch_pool import PoolError

import support
from support import FLOATS, INTEGERS, assert_equal
from support.calls import Call, small_network, with_gradient
from support.drop_in_cases import DROP_IN, example_arguments

pytestmark = pytest.mark.usefixtures("no_call_is_lost")

NAMES = [name for name in DROP_IN if "unpool" not in name and "fractional" not in name]
NAMES += [f"{name}_with_indices" for name in NAMES if "max_pool" in name]

FAMILIES = ["max_pool{}d", "max_pool{}d_with_indices", "avg_pool{}d"]
FAMILIES += ["adaptive_max_pool{}d", "adaptive_avg_pool{}d"]
RANKS = {family.format(rank): rank for family in FAMILIES for rank in (1, 2, 3)}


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
    return ours_in(F.max_pool2d, images(), 2)[1] > 0


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", NAMES)
def test_each_name_runs_here(name, mode):
    input = images(2, 3, *[5] * int(name.removesuffix("_with_indices")[-2])).requires_grad_()
    arguments = (input, *example_arguments(name, input))
    with mode():
        expected = getattr(F, name)(*arguments)
        with enabled():
            for _ in range(2):  # the second call finds its kernel in the cache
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
    assert count >= (2 if input.is_cpu else 1)  # on CUDA, torch keeps a maximum's gradient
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


def test_it_warns_of_nothing_and_imports_no_compiler():
    support.run_python("""
import sys, warnings, torch, torch_pool
warnings.simplefilter("error")
with torch_pool.enable():
    torch.max_pool2d(torch.ones(1, 4, 4), 2)
assert "torch._dynamo" not in sys.modules
""")


def test_switching_while_other_threads_pool():
    input, stop = images(), threading.Event()
    expected = with_gradient(nn.MaxPool2d(3, 2, 1), input)

    def pool(_):
        while not stop.is_set():
            assert_equal(with_gradient(nn.MaxPool2d(3, 2, 1), input), expected)

    with ThreadPoolExecutor(3) as threads:
        results = threads.map(pool, range(3))
        for _ in range(100):
            with enabled():
                F.max_pool2d(input, 2)
            F.max_pool2d(input, 2)
        stop.set()
        assert len(list(results)) == 3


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
    name = rng.choice(list(RANKS))
    rank = RANKS[name]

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


def outcome(name, input, arguments, tracked):
    """The results and any gradient, or the error."""
    try:
        input = input.detach().requires_grad_(tracked and input.is_floating_point())
        results = getattr(torch.ops.aten, name)(input, *arguments)
        results = results if isinstance(results, tuple) else (results,)
        if not input.requires_grad:
            return results
        incoming = torch.arange(results[0].numel()).remainder(3).view(results[0].shape)
        return *results, *torch.autograd.grad(results[0], input, incoming.to(results[0]))
    except (RuntimeError, IndexError, ValueError) as error:
        return type(error), str(error)


def test_random_calls_give_torchs_result_or_torchs_error():
    rng = random.Random(0)
    calls = [(*random_call(rng), rng.random() < 0.5) for _ in range(7500)]
    expected = [outcome(*call) for call in calls]
    with enabled():
        actual, count = ours_in(lambda: [outcome(*call) for call in calls])
    assert count > (1500 if support.DEVICE.type == "cpu" else 700)
    for (name, input, arguments, _), ours, theirs in zip(calls, actual, expected, strict=True):
        form = {"shape": input.shape, "strides": input.stride(), "dtype": input.dtype}
        with support.described(name=name, arguments=arguments, **form):
            for place, (a, b) in enumerate(zip(ours, theirs, strict=True)):
                if not isinstance(b, torch.Tensor):
                    assert a == b
                    continue
                assert a.stride() == b.stride()
                if place and input.is_cuda and name in ("avg_pool1d", "avg_pool2d"):
                    # From channels-last, that gradient may be wrong there (pytorch/pytorch 188344).
                    b = outcome(name, input.cpu().double(), arguments, True)[place].to(b)
                rounds = {"atol": 0.03, "rtol": 0.02} if b.dtype.itemsize == 2 else {}
                assert_close(a, b, equal_nan=True, **rounds if "avg" in name else {})


def test_a_backward_operator_takes_any_indices_and_refuses_as_torch_does():
    input, window = images(), ([2, 2], [2, 2], [0, 0], [1, 1], False)
    incoming, indices = images(2, 3, 4, 4), torch.randint(64, (2, 3, 4, 4), device="cpu")

    def outcomes():
        backward = torch.ops.aten.max_pool2d_with_indices_backward
        errors = []
        for bad in (incoming[..., 1:], incoming.double()):
            with pytest.raises(RuntimeError) as error:
                backward(bad.cpu(), input.cpu(), *window, indices)
            errors.append(str(error.value))
        return backward(incoming.cpu(), input.cpu(), *window, indices), errors

    expected, errors = outcomes()
    with torch_pool.enable():
        (actual, our_errors), count = ours_in(outcomes)
    assert count == 1 and torch.equal(actual, expected) and our_errors == errors


@pytest.mark.parametrize("name", NAMES)
def test_autocast_gives_torchs_dtype(name):
    rank = int(name.removesuffix("_with_indices")[-2])
    input = images(2, 3, *[4] * rank).bfloat16()
    for arguments in [example_arguments(name, input)] + [[1]] * ("adaptive" in name):
        with torch.autocast(support.DEVICE.type, torch.bfloat16):
            expected = getattr(F, name)(input, *arguments)
        with enabled(), torch.autocast(support.DEVICE.type, torch.bfloat16):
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
            F.max_pool2d(plain, 2)  # its cached kernel must not serve a lazily negated view
            assert_equal(F.max_pool2d(torch._neg_view(plain), 2), F.max_pool2d(-plain, 2))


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

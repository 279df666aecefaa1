"""What keeps CUDA safe, as far as it can be shown without a GPU."""

import runpy

import pytest
import torch
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

import torch_pool
from torch_pool import functional as P
from torch_pool._adoption import substitutes
from torch_pool._base import cache
from torch_pool._frontend import fractional
from torch_pool._runtime import loader, self_check

import support
from support.calls import CALLS, example, with_gradient

CPU = torch.device("cpu")


@pytest.fixture
def unchecked(monkeypatch):
    """The CPU in the part of a GPU that has not been used yet."""
    monkeypatch.setattr(self_check, "CHECKED", {"cpu"})
    monkeypatch.setattr(self_check, "failures", {})
    monkeypatch.setattr(self_check, "_reported", set())
    cache.entries.clear()


def spoil(monkeypatch, name, change):
    """The check runs each operator for the CPU, and then for the device."""
    run, calls = self_check.run, []

    def spoiled(operator, pooling, *tensors):
        result = run(operator, pooling, *tensors)
        if f"{operator} {pooling.reduction}" != name:
            return result
        calls.append(None)
        return result if len(calls) % 2 else change(result)

    monkeypatch.setattr(self_check, "run", spoiled)


def no_code(_):
    raise RuntimeError("a CUDA kernel failed to launch: no kernel image is available")


def test_a_sound_device_is_checked_once_and_unseen(unchecked, monkeypatch, recwarn):
    input, state = torch.randn(3, 1, 4, 4), torch.get_rng_state()
    with torch.autocast("cpu"), torch.device("meta"):
        torch.func.vmap(torch.func.grad(lambda x: P.max_pool2d(x, 2).sum()))(input)
    assert self_check.failures == {CPU: None} and not recwarn.list
    assert torch.equal(torch.get_rng_state(), state)
    monkeypatch.setattr(self_check, "_check", None)
    assert "Pool" in P.avg_pool2d(input.requires_grad_(), 2).grad_fn.name()


@pytest.mark.portable
@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("pool min", no_code, "no kernel image"),
        ("offsets_to_indices max", lambda x: x + (x == x.max()), "indices of 2x2 windows"),
        ("pool_backward max", lambda x: x * torch.nan, "maximum's gradient"),
        ("pool mean", lambda x: x * 1.001, "the average of"),
    ],
)
def test_a_faulty_device_warns_once_and_is_not_used(name, change, cause, unchecked, monkeypatch):
    spoil(monkeypatch, name, change)
    input, model = (
        torch.randn(2, 3, 8, 8),
        torch.nn.Sequential(torch.nn.MaxPool2d(2), torch.nn.AvgPool2d(2)),
    )
    expected = with_gradient(model, input)
    with pytest.warns(RuntimeWarning, match=cause) as warned, torch_pool.enable():
        for _ in range(2):
            torch.testing.assert_close(with_gradient(model, input), expected)
            torch_pool.convert(model)
        assert "Pool" not in type(P.min_pool(input.requires_grad_(), (2,)).grad_fn).__name__
    assert len(warned) == 1


def test_a_faulty_device_raises_if_kernels_are_required(unchecked, monkeypatch):
    spoil(monkeypatch, "pool min", no_code)
    monkeypatch.setenv("TORCH_POOL_REQUIRE_KERNELS", "1")
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"REQUIRE_KERNELS=1.*no kernel image"):
            P.min_pool(torch.arange(4.0), (2,))


def test_the_check_does_not_break_a_compiled_graph(unchecked):
    torch.compiler.reset()
    compiled = torch.compile(lambda x: P.min_pool(x, (2,)), backend="aot_eager", fullgraph=True)
    assert compiled(torch.arange(4.0)).tolist() == [0, 2]
    assert self_check.failures == {CPU: None}


@pytest.mark.portable
def test_the_check_waits_for_the_end_of_a_capture(unchecked, monkeypatch):
    with monkeypatch.context() as capturing:
        capturing.setattr(torch.cuda, "is_initialized", lambda: True)
        capturing.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
        assert P.min_pool(torch.arange(4.0), (2,)).tolist() == [0, 2]
    assert self_check.failures == {}
    P.min_pool(torch.arange(4.0), (2,))
    assert self_check.failures == {CPU: None}


@pytest.mark.portable
def test_a_passing_lack_of_memory_does_not_disable_the_kernels(unchecked, monkeypatch, recwarn):
    def no_memory(_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    input = torch.arange(4.0, requires_grad=True)
    with monkeypatch.context() as full:
        spoil(full, "pool min", no_memory)
        assert P.min_pool(input, (2,)).tolist() == [0, 2]
    assert self_check.failures == {} and not recwarn.list
    assert "Pool" in P.min_pool(input, (2,)).grad_fn.name()


def test_a_thread_can_be_the_first_to_pool_after_the_main_one_has_ended():
    code = """
import threading, torch, torch_pool
from torch_pool._runtime import self_check
self_check.CHECKED.add("cpu")

def pool():
    threading.main_thread().join()
    result = torch_pool.functional.min_pool(torch.arange(4.0), (2,))
    print(result.tolist(), *self_check.failures.values())

threading.Thread(target=pool).start()
"""
    assert support.run_python(code).stdout == "[0.0, 2.0] None\n"


# Without CUDA, torch can neither index such a tensor nor draw its random numbers.
ON_FAKES = [name for name in CALLS if not name.startswith(("fractional", "quartile", "min count"))]


@pytest.mark.parametrize("name", ON_FAKES)
def test_every_call_on_fake_cuda_tensors_goes_to_the_kernels(name, monkeypatch):
    """The fixture `_portable_is_never_silent` fails it otherwise."""
    monkeypatch.setattr(loader, "DEVICES", {*loader.DEVICES, "cuda"})
    monkeypatch.setattr(self_check, "CHECKED", set())
    function, input = example(name)
    expected = function(input)
    with FakeTensorMode():
        fake = function(torch.empty(input.shape, device="cuda"))
    assert (fake.shape, fake.dtype, fake.is_cuda) == (expected.shape, expected.dtype, True)


class OnCuda(torch.Tensor):
    """Lies on the CPU, and says otherwise."""

    is_cuda = True


def channels_last(*shape):
    return support.channels_last(torch.randn(shape)).as_subclass(OnCuda)


@pytest.mark.portable
@pytest.mark.parametrize("shape", [(2, 3, 8, 8), (2, 1, 8, 8), (2, 3, 8)])
def test_188344_the_portable_back_end_avoids_torchs_channels_last_average(shape, monkeypatch):
    monkeypatch.setattr(loader, "DEVICES", set())
    seen, name = [], f"avg_pool{len(shape) - 2}d"

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, _, arguments=(), keywords=None):
            if operator is torch.ops.aten.avg_pool2d.default:
                seen.append(torch._prims_common.suggest_memory_format(arguments[0]))
            return operator(*arguments, **keywords or {})

    input = channels_last(*shape)
    with Watch():
        getattr(F, name)(input, 3, 1, 1), getattr(P, name)(input, 3, 1, 1)
    assert seen == [torch.channels_last, torch.contiguous_format]


def test_strides_follow_torchs_rules_for_cuda():
    series, images = channels_last(2, 3, 8), channels_last(2, 3, 8, 8)
    assert P.max_pool1d(series, 2).stride() == (12, 1, 3)
    for input, unpool in ((series, P.max_unpool1d), (images, P.max_unpool2d)):
        assert unpool(input, torch.zeros_like(input, dtype=torch.int64), 2).is_contiguous()


def test_fractional_pooling_on_a_gpu_leaves_no_gradient_to_torchs_atomics(monkeypatch):
    monkeypatch.setattr(fractional, "is_plain", lambda _: True)
    input = torch.empty(1, 1, 9, 9, device="meta")
    assert fractional._torchs_is_faster(input, [2, 2], [4, 4], False)
    assert not fractional._torchs_is_faster(input.requires_grad_(), [2, 2], [4, 4], False)


@pytest.mark.parametrize(
    ("name", "window", "shape", "dtype", "is_taken"),
    [
        ("avg_pool2d", ([3, 3], [2, 2], [1, 1]), (8, 64, 112, 112), torch.float32, True),
        ("max_pool2d", ([5, 5], [1, 1], [2, 2]), (8, 64, 56, 56), torch.bfloat16, True),
        ("max_pool2d_with_indices", ([9, 9], [1, 1]), (8, 64, 56, 56), torch.float32, True),
        ("max_pool2d_with_indices", ([3, 3], [2, 2]), (8, 64, 112, 112), torch.float32, False),
        ("max_pool2d", ([2, 2],), (8, 64, 112, 112), torch.float32, False),
        ("max_pool2d", ([5, 5], [1, 1]), (1, 64, 20, 20), torch.float32, False),
        ("max_pool2d", ([5, 5], [1, 1]), (8, 64, 56, 56), torch.float64, False),
        ("_adaptive_avg_pool2d", ([50, 50],), (8, 64, 56, 56), torch.float32, False),
    ],
)
def test_enable_takes_only_the_cuda_calls_that_we_win(name, window, shape, dtype, is_taken):
    operators = {each.name: each for each in substitutes.KERNELS + substitutes.COMPOSITES}
    with FakeTensorMode():
        input = torch.empty(shape, dtype=dtype, device="cuda")
        found = substitutes.substitute_for(operators[name], input, window)
    assert callable(found) if is_taken else found == substitutes.UNPROVEN


@pytest.mark.parametrize(
    ("failure", "verdict", "words"),
    [
        (None, None, ["use our kernels", "enable() leaves it alone"]),
        (None, "no kernel image", ["stock operators", "no kernel image"]),
        ("not built", None, ["stock operators", "not loaded: not built"]),
    ],
)
def test_the_command_says_what_runs_on_a_gpu(failure, verdict, words, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "A card")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    monkeypatch.setitem(loader.FAILURES, "cuda", failure)
    monkeypatch.setattr(self_check, "failure_on", lambda _: verdict)
    runpy.run_module("torch_pool", run_name="__main__")
    text = capsys.readouterr().out
    assert [each for each in ["A card, compute capability 7.5", *words] if each not in text] == []

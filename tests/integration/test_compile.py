"""torch.compile, and the operator registrations that it relies on."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

import torch_pool
from torch_pool import functional

import support
from support.calls import BATCHES_AND_GROWTHS, CALLS, TYPICAL, example, with_gradient
from support.operator_samples import SAMPLES


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("name", support.sampled(CALLS, TYPICAL))
def test_one_graph_serves_every_size(name):
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(CALLS[name], backend=counter, fullgraph=True, dynamic=True)
    for batch, grow in BATCHES_AND_GROWTHS[: 2 if name[-2:] == "3d" else 3]:
        function, input = example(name, batch=batch, grow=grow)
        assert_close(with_gradient(compiled, input), with_gradient(function, input))
    assert counter.frame_count == 1


@pytest.mark.exhaustive
@pytest.mark.inductor
def test_inductor_runs_our_kernels():
    names = [
        "max_pool2d",
        "max_unpool2d",
        "same",
        "kernel from shape",
        "masked average",
        "split ties",
        "grad.max_pool",
        "adaptive_avg_pool2d",
    ]

    def everything(x):
        return sum(CALLS[name](x).square().mean() for name in names)

    compiled = torch.compile(everything, fullgraph=True, dynamic=True)
    # Before 2.13, torch's own gradient of a strided maximum tests whether a size is even.
    later = 6 if torch.__version__ >= "2.13" else 9
    for batch, grow, stance in [(2, 3, "default"), (4, later, "fail_on_recompile")]:
        input = support.channels_last(example("same", batch=batch, grow=grow)[1])
        with torch.compiler.set_stance(stance):
            assert_close(with_gradient(compiled, input), with_gradient(everything, input))
    with torch.profiler.profile() as profile:
        with_gradient(compiled, input)
    ran = {event.name for event in profile.events()}
    assert {f"torch_pool::{op}" for op in ("pool", "pool_and_keep", "pool_backward")} <= ran


def test_offsets_widen_with_a_kernel_from_the_shape():
    compiled = torch.compile(
        CALLS["kernel from shape"], backend="aot_eager", fullgraph=True, dynamic=True
    )
    for grow in (3, 20):
        function, input = example("kernel from shape", grow=grow)
        assert_close(with_gradient(compiled, input), with_gradient(function, input))


def test_modules_compile_for_training_and_inference():
    nn = torch_pool.nn
    model = torch.nn.Sequential(
        nn.MaxPool2d(3, 1, "same", ties="all"),
        nn.AvgPool2d(2, 1, dilation=2),
        nn.MinPool(2, 1, dims=1),
        nn.SumPool((2,), 1),
        nn.AvgPool((2, 2), 1),
        nn.LPPool2d(2, 2, 1),
        nn.AdaptiveMaxPool2d((None, 3)),
        nn.AdaptiveAvgPool2d(2),
    )
    compiled, input = (
        torch.compile(model, backend="aot_eager", fullgraph=True),
        torch.randn(2, 3, 12, 12),
    )
    assert_close(with_gradient(compiled, input), with_gradient(model, input))
    with torch.inference_mode():
        assert_close(compiled(input), model(input))


def test_transforms_and_shapes_inside_compiled_code():
    def per_sample(x):
        size = torch_pool.output_shape(x.shape, (2, 2))[-1]
        return (
            torch.func.vmap(torch.func.grad(lambda v: functional.max_pool2d(v, 2).square().sum()))(
                x
            )
            * size
        )

    input = torch.randn(3, 2, 6, 6)
    assert_close(
        torch.compile(per_sample, backend="aot_eager", fullgraph=True)(input), per_sample(input)
    )


@pytest.mark.parametrize("order", [[], [0, 2, 3, 1]])
@pytest.mark.parametrize("sample", SAMPLES)
def test_opcheck(sample, order):
    torch.library.opcheck(*SAMPLES[sample](order))


def test_the_operators_are_few_and_each_has_a_sample():
    """The others are the former names, which only stored graphs use."""
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    compiled = {
        name.removeprefix("torch_pool::").partition(".")[0]
        for name in torch._C._dispatch_get_all_op_names()
        if name.startswith("torch_pool::") and not has_kernel(name, "CompositeImplicitAutograd")
    }
    sampled = {sample([])[0]._opname for sample in SAMPLES.values()}
    assert compiled == sampled | {"_run_prepared", "_limit_isa", "_switch_off_route"}
    assert len(compiled) <= 14

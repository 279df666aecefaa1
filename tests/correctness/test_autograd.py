"""Derivatives of every order, and what is kept to compute them."""

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck, gradgradcheck
from torch.utils.checkpoint import checkpoint

from torch_pool import functional

import support
from support import assert_equal, saved_tensors
from support.calls import CALLS, example


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("ours", "divisor"),
    [
        (lambda x: functional.adaptive_avg_pool2d(x, 1), 35),
        (lambda x: functional.avg_pool2d(x, (5, 7), divisor_override=-3), -3),
        (lambda x: functional.sum_pool(x, dims=(2, 3)), 1),
    ],
)
def test_the_inputs_of_a_global_pooling_share_their_gradient(ours, divisor, dtype):
    input = torch.randn(2, 3, 5, 7, dtype=dtype, device=support.DEVICE, requires_grad=True)
    incoming = torch.randn_like(ours(input))
    (gradient,) = torch.autograd.grad(ours(input), input, incoming)
    torch.testing.assert_close(gradient, (incoming / divisor).expand_as(input))
    assert gradient.untyped_storage().nbytes() == incoming.nbytes
    assert gradient.data_ptr() != incoming.data_ptr()
    ours(input).backward(incoming), ours(input).backward(incoming)
    assert_equal(input.grad, 2 * gradient)


@pytest.mark.parametrize("name", CALLS)
def test_gradcheck(name):
    function, input = example(name, torch.float64)
    assert gradcheck(
        function,
        input,
        check_forward_ad=True,
        check_batched_grad=True,
        check_batched_forward_grad=True,
    )
    assert gradgradcheck(
        function, input, check_fwd_over_rev=True, check_batched_grad=True, fast_mode=True
    )


def test_third_derivative():
    input = torch.randn(1, 2, 6, 6, dtype=torch.float64, requires_grad=True)
    results = []
    for library in (functional, F):
        value = library.avg_pool2d(library.max_pool2d(input, 2, 1) ** 3, 2) ** 2
        for _ in range(3):
            (value,) = torch.autograd.grad(value.sum(), input, create_graph=True)
        results.append(value)
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(
    ("kernel", "size", "width"),
    [
        ((3, 3), 20, 1),
        ((15, 17), 20, 1),
        ((16, 16), 20, 2),
        ((255, 257), 260, 2),
        ((256, 256), 260, 4),
        ((2**31 - 1, 3), 20, 1),
    ],
)
@pytest.mark.parametrize("pool", [functional.max_pool, functional.min_pool])
def test_extremes_keep_only_the_narrowest_offsets(pool, kernel, size, width):
    input = torch.randn(2, size, size, device=support.DEVICE, requires_grad=True)
    output, saved = saved_tensors(pool, input, kernel, 2, "same")
    assert [(t.shape, t.untyped_storage().nbytes()) for t in saved] == [
        (output.shape, output.numel() * width)
    ]
    fake = torch.ops.torch_pool.pool_and_keep(
        input.to("meta"), None, *output.grad_fn.call[1].arguments()
    )
    assert fake[1].dtype == saved[0].dtype


@pytest.mark.parametrize("mode", support.MODES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_memory_kept_under_each_padding_mode(mode, dtype):
    input = torch.randn(2, 3, 12, 12, dtype=dtype, device=support.DEVICE, requires_grad=True)
    output, saved = saved_tensors(lambda: functional.max_pool2d(input, 3, 2, 1, padding_mode=mode))
    assert [t.untyped_storage().nbytes() for t in saved] == [output.numel()]
    for pool in (functional.avg_pool, functional.sum_pool):
        assert saved_tensors(lambda p=pool: p(input, (3, 3), 2, 1, padding_mode=mode))[1] == []


def test_indices_are_not_kept_and_inference_finds_no_offsets():
    input = torch.randn(1, 2, 8, 8, requires_grad=True)
    (_, indices), saved = saved_tensors(
        lambda: functional.max_pool2d(input, 2, return_indices=True)
    )
    assert [t.dtype for t in saved] == [torch.uint8] and not indices.requires_grad
    with torch.profiler.profile(profile_memory=True) as profile, torch.no_grad():
        output = functional.max_pool2d(input, 2)
    assert sum(max(event.self_cpu_memory_usage, 0) for event in profile.events()) == output.nbytes


@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, support.channels_last])
def test_input_and_result_may_be_changed_in_place(layout):
    leaf = layout(torch.randn(2, 3, 8, 8)).requires_grad_()
    hidden = leaf * 1
    output = functional.max_pool2d(hidden, 2)
    hidden.zero_()
    output.relu_().sum().backward()
    assert output._base is None
    assert_equal(leaf.grad, torch.autograd.grad(F.max_pool2d(leaf, 2).relu().sum(), leaf)[0])


@pytest.mark.parametrize("name", CALLS)
def test_checkpointing_hooks_inference_and_deterministic_mode(name):
    function, input = example(name)
    expected = function(input)
    (gradient,) = torch.autograd.grad(expected.square().sum(), input)
    for reentrant in (False, True):
        checkpoint(function, input, use_reentrant=reentrant).square().sum().backward()
        assert_equal(input.grad, gradient)
        input.grad = None
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: t.detach().cpu().contiguous(), lambda t: t.to(support.DEVICE)
    ):
        assert_equal(torch.autograd.grad(function(input).square().sum(), input)[0], gradient)
    with torch.inference_mode():
        assert_equal(function(input.clone()), expected)
    torch.use_deterministic_algorithms(True)
    try:
        assert_equal(torch.autograd.grad(function(input).square().sum(), input)[0], gradient)
    finally:
        torch.use_deterministic_algorithms(False)

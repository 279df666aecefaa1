"""Odd views, threads, forks, long runs and the limits."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from torch_pool import functional

import support
from support import assert_equal
from support.calls import CALLS, example, with_gradient

VIEWS = {
    "expanded": lambda t: t[:1, :, :1].expand_as(t),
    "sliced": lambda t: torch.cat([t, t], -1)[..., 1 : t.shape[-1] + 1],
    "negated": torch._neg_view,
    "overlapping": lambda t: t.contiguous().as_strided(t.shape, [1] * t.dim()),
    "unaligned": lambda t: torch.cat([t.new_zeros(1), t.flatten()])[1:].view(t.shape),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", CALLS)
def test_views_are_read_correctly_and_never_written(name, view):
    function, base = example(name)
    input = VIEWS[view](base.detach()).requires_grad_()
    plain = input.detach().clone(memory_format=torch.contiguous_format).requires_grad_()
    outputs = function(input), function(plain)
    incoming = VIEWS[view](torch.randn_like(outputs[1]))
    copy = incoming.clone(memory_format=torch.contiguous_format)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(
        torch.autograd.grad(outputs[0], input, incoming),
        torch.autograd.grad(outputs[1], plain, copy),
    )
    assert torch.equal(input, plain) and torch.equal(incoming, copy)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8])
@pytest.mark.parametrize(
    "view",
    [
        lambda t: t[:, 3:11],
        lambda t: t[..., 2:, 1::2],
        lambda t: t[1:2].expand_as(t),
        lambda t: t[..., :1].expand_as(t),
        lambda t: support.channels_last(t)[:, 1:].mT,
    ],
)
def test_large_views_are_read_a_tile_at_a_time(view, dtype):
    input = view((torch.rand(3, 16, 130, 170, device=support.DEVICE) * 9).round().to(dtype))
    for window in [((3, 3), 2, 1), ((40, 9), (20, 1)), (input.shape[2:],)]:
        for pool in (functional.max_pool, functional.sum_pool, functional.avg_pool):
            assert_equal(pool(input, *window), pool(input.contiguous(), *window))
        both = [
            functional.max_pool(x, *window, return_indices=True)
            for x in (input, input.contiguous())
        ]
        assert_equal(*both)


def test_eight_threads_at_once():
    names = [name for name in CALLS if name[-2:] != "3d"]
    jobs = [example(name, grow=70) for name in names]
    expected = [with_gradient(*job) for job in jobs]

    def work(seed):
        for i in random.Random(seed).sample(range(len(jobs)), len(jobs)):
            assert_equal(with_gradient(*jobs[i]), expected[i])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@support.linux_only
def test_a_forked_data_loader_worker():
    images = torch.randn(6, 3, 300, 300)
    expected = functional.max_pool2d(images, 3, 2)  # the parent's thread pool has now started
    loader = torch.utils.data.DataLoader(
        images,
        2,
        num_workers=1,
        multiprocessing_context="fork",
        timeout=60,
        collate_fn=lambda batch: functional.max_pool2d(torch.stack(batch), 3, 2),
    )
    assert_equal(torch.cat(list(loader)), expected)


@support.linux_only
@pytest.mark.exhaustive
def test_memory_does_not_grow():
    support.run_python("""
import resource, torch
from concurrent.futures import ThreadPoolExecutor
from torch_pool import functional as P
x = torch.randn(1, 2, 8, 8, requires_grad=True)
expected = torch.nn.functional.max_pool2d(x, 2)

def run(rounds):
    for i in range(rounds):
        y = P.max_pool2d(x, 2)
        z = P.avg_pool2d(y, 2, 1 + i, 1)  # new arguments every time
        torch.autograd.grad(z, x, z)
        assert torch.equal(y, expected)

def run_all(rounds):
    run(rounds)
    for _ in range(rounds // 2000):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(run, [10] * 8))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

before = run_all(6_000)
growth = run_all(50_000) - before
assert growth < 2000, f"{growth} KB"
""")


@support.linux_only
def test_extreme_arguments_are_answered_or_refused_under_caps():
    """The process dies if it passes 4 GB or if one call takes a second of CPU time."""
    done = support.run_python("""
import itertools, resource, signal, torch
from torch_pool import PoolError, functional as P, output_shape
torch.set_num_threads(1)
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
x = torch.arange(24.0).view(2, 3, 4).requires_grad_()
P.max_pool(x, (2,), ties="all").backward(torch.ones(2, 3, 2))  # torch imports much on first use
most, answered = 2**31 - 1, 0
pools = [(P.max_pool, {"return_indices": True}), (P.min_pool, {"ties": "split"}), (P.avg_pool, {}),
         (P.avg_pool, {"divisor_override": 1 - 2**63}), (P.sum_pool, {"padding_mode": "replicate"})]
sizes = [1, 3, 2**30, most]
paddings = [0, 2**30, most, "same"]
for k, s, d, p, ceil in itertools.product([*sizes, 2**63], sizes, sizes, paddings, [False, True]):
    for pool, options in pools:
        signal.setitimer(signal.ITIMER_VIRTUAL, 1)
        try:
            result = pool(x, (k, k), s, p, dilation=d, ceil_mode=ceil, **options)
        except PoolError:
            continue
        except RuntimeError as error:
            assert "memory" in str(error), error
            continue
        (result[0] if isinstance(result, tuple) else result).sum().backward()
        answered += 1
signal.setitimer(signal.ITIMER_VIRTUAL, 0)
print(answered)
""")
    assert int(done.stdout) > 500


@pytest.mark.parametrize("ties", support.TIES)
def test_taps_in_the_padding_are_free(ties, backend):
    input = torch.randn([2] * 9, dtype=torch.float64, device=support.DEVICE)
    most, dims = 2**31 - 1, tuple(range(1, 9))
    for ours, theirs in [
        (lambda x: functional.max_pool(x, most, 1, "same", dims=dims, ties=ties), torch.amax),
        (
            lambda x: functional.avg_pool(x, most, 1, "same", dims=dims, count_include_pad=False),
            torch.mean,
        ),
    ]:
        expected = with_gradient(lambda x, f=theirs: f(x, dims, True).expand_as(x), input)
        torch.testing.assert_close(with_gradient(ours, input), expected)


@support.linux_only
def test_scratch_memory_is_no_copy_of_the_input():
    support.run_python("""
import resource, torch
from torch_pool import functional as P
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
x = torch.ones(2**26)
P.max_pool(x[:2**20], (9,), 4)
before = peak()
for shape in [(2**26,), (2**13, 2**13), (16, 2**22), (16, 2**11, 2**11)]:
    for view in (x.view(shape), x.view(torch.float16)[:2**26].view(shape)):
        for pool in (P.max_pool, P.avg_pool):
            pool(view, [15] * len(shape), 64)
            pool(view, view.shape)
assert peak() - before < 32_000, f"{peak() - before} KB beside an input of 262,144"
""")


@pytest.mark.huge
@pytest.mark.parametrize(
    "shape", [(1, 1, 46_400, 46_400), (5, 2100, 456, 450), (1, 1, 2, 2**30 + 2**20)]
)
def test_more_than_two_to_the_31_elements(shape):
    input = torch.zeros(shape, dtype=torch.uint8, device=support.DEVICE)
    assert input.numel() > 2**31
    input.view(-1)[::1_000_003] = 7
    input[..., -1, -1] = 200
    plane, kernel = shape[2] * shape[3], (2, 2)
    values, indices = functional.max_pool2d(input, kernel, return_indices=True)
    assert torch.equal(values, functional.max_pool2d(input, kernel))
    assert torch.equal(
        values,
        torch.maximum(input[..., ::2, :], input[..., 1::2, :]).unflatten(-1, (-1, 2)).amax(-1),
    )
    assert torch.equal(input.flatten(2).gather(2, indices.flatten(2)), values.flatten(2))
    assert (indices[..., -1, -1] == plane - 1).all()
    del values, indices
    values, indices = functional.adaptive_max_pool2d(input, 1, return_indices=True)
    assert (values == 200).all() and (indices == plane - 1).all()


@pytest.mark.huge
@pytest.mark.parametrize(
    ("shape", "order", "window"),
    [
        ((1, 32, 8200, 8200), (0, 2, 3, 1), (8200,)),
        ((1, 1, 47_104, 46_080), (0, 1, 2, 3), (8192, 1024)),
    ],
)
def test_a_nan_beyond_two_to_the_31_elements(shape, order, window):
    input = torch.empty_permuted(shape, order, dtype=torch.float16, device=support.DEVICE).zero_()
    assert input.numel() > 2**31
    input[..., -1, -1] = torch.nan
    values, indices = functional.max_pool2d(input, *window, return_indices=True)
    assert values[..., -1, -1].isnan().all() and values.isnan().sum() == shape[1]
    assert (indices[..., -1, -1] == shape[2] * shape[3] - 1).all()
    assert_equal(functional.max_pool2d(input, *window), values)

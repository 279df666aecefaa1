"""Bad input gets an error that names the argument and its value."""

import pickle

import numpy as np
import pytest
import torch

import torch_pool
from torch_pool import PoolError, grad
from torch_pool import functional as P

from support import assert_equal, linux_only, run_python

X = torch.randn(2, 3, 6, 6)
INDICES = torch.zeros(2, 3, 6, 6, dtype=torch.int64)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: P.max_pool(X, 2), r"kernel_size=\(2, 2\) or kernel_size=2, dims=\(-2, -1\)"),
        (lambda: P.max_pool2d(X, 0), "kernel_size must be from 1 to 2147483647, got 0"),
        (lambda: P.max_pool2d(X, (2, 2, 2)), r"kernel_size.*2 pooled dimensions, got \(2, 2, 2\)"),
        (lambda: P.max_pool2d(X, 7), "larger than the input.*kernel_size 7"),
        (lambda: P.max_pool2d(X, 2, 2**31), "stride.*got 2147483648"),
        (lambda: P.max_pool2d(X, 2, dilation=-1), "dilation.*got -1"),
        (lambda: P.max_pool2d(X, 2, padding=-1), "padding.*got -1"),
        (lambda: P.max_pool2d(X, 2, padding="full"), "padding must be one of.*got 'full'"),
        (lambda: P.max_pool2d(X, 2, padding=[(1, 2, 3)]), r"padding.*got \(1, 2, 3\)"),
        (lambda: P.max_pool1d(X[0], 2, padding=(0, 1)), r"pair is written \[\(0, 1\)\]"),
        (lambda: P.max_pool2d(X, 2, 1, 2**31 - 1), "padding=2147483647.*overflows"),
        (lambda: P.max_pool2d(X, 2, padding_mode="edge"), "padding_mode.*got 'edge'"),
        (
            lambda: P.max_pool2d(X, 2**20, 1, "same", padding_mode="reflect"),
            r"padding \[\(524287, 524288\).*'reflect' needs a copy",
        ),
        (lambda: P.max_pool(X, None), "kernel_size=None.*got footprint=None and dims=None"),
        (lambda: P.max_pool(X, (2,), min_count=-1), "min_count.*got -1"),
        (lambda: P.sum_pool(INDICES, (2,), min_count=1), "min_count=1.*torch.int64"),
        (lambda: P.mode_pool(torch.ones(4).cfloat(), (2,)), "input has dtype torch.complex64"),
        (lambda: P.std_pool(X, (2,), correction=-0.5), "correction.*got -0.5"),
        (lambda: P.var_pool(X, (2,), correction=torch.nan), "correction.*got nan"),
        (lambda: P.fractional_max_pool2d(X, 2), "output_size or output_ratio"),
        (lambda: P.fractional_max_pool2d(X, 2, 6), r"output_size \[6, 6\] is too large"),
        (lambda: P.fractional_max_pool2d(X, 2, output_ratio=1.5), "output_ratio.*got 1.5"),
        (lambda: P.fractional_max_pool2d(X, 2, 3, _random_samples=X[0]), r"samples.*\(3, 6, 6\)"),
        (lambda: P.max_pool2d(X, 2, ties="last"), "ties.*got 'last'"),
        (lambda: P.max_switches(X, (2,), ties="last"), "ties.*got 'last'"),
        (lambda: P.max_pool2d(X[0, 0], 2), r"3 or 4 dimensions.*\(6, 6\)"),
        (lambda: P.max_pool2d(X[..., :0], 2, padding=1), "empty in pooled dimension -1"),
        (lambda: P.max_pool2d(X.cfloat(), 2), "input has dtype torch.complex64"),
        (lambda: P.max_pool2d(X.to_sparse(), 2), "input must be a dense tensor"),
        (lambda: P.max_pool(X, 2, dims=(3, 2)), r"dims.*increasing.*\(3, 2\)"),
        (lambda: P.max_pool(X, 2, dims=(3, -1)), "dims.*each once"),
        (lambda: P.max_pool(X, 2, dims=4), "dims=4 does not fit"),
        (lambda: P.max_pool(X, range(10**9)), "kernel_size has too many entries"),
        (lambda: P.max_pool2d(X, 2, range(10**30)), "stride has too many entries"),
        (lambda: P.max_pool(X, 2, dims=torch.arange(10**5)), "dims has too many entries"),
        (lambda: P.max_pool(X, ()), "kernel_size must have 1 to 8 entries"),
        (lambda: P.max_pool(torch.ones([1] * 9), [1] * 9), "1 to 8 entries"),
        (lambda: P.max_pool2d(X, 2, mask=X), "mask has dtype torch.float32"),
        (lambda: P.sum_pool(X, (2,), mask=X[..., :5] > 0), r"mask of shape \(2, 3, 6, 5\)"),
        (lambda: P.sum_pool(X, (2,), mask=X[None] > 0), "does not broadcast"),
        (lambda: P.sum_pool(X, (2,), mask=X.to("meta") > 0), "mask must be on cpu"),
        (lambda: P.avg_pool2d(X, 2, divisor_override=0), "divisor_override must not be 0"),
        (lambda: P.avg_pool2d(X, 2, divisor_override=2**70), "divisor_override.*got 11805"),
        (lambda: P.adaptive_avg_pool2d(X, -1), "output_size.*got -1"),
        (lambda: P.adaptive_max_pool2d(X, 2**40), "output_size.*overflows"),
        (lambda: P.lp_pool2d(X, 0, 2), "norm_type must not be 0"),
        (lambda: P.max_unpool2d(X, INDICES + 144, 2), "indices.*from 0 to 143, got 144"),
        (lambda: P.max_unpool2d(X, INDICES - 2, 2), "indices.*got -2"),
        (
            lambda: P.max_unpool2d(X, INDICES[0], 2),
            r"indices must have the input's shape.*\(3, 6, 6\)",
        ),
        (lambda: P.max_unpool2d(X, INDICES.int(), 2), "indices has dtype torch.int32"),
        (lambda: P.max_unpool2d(X, INDICES, 2, output_size=[4]), r"output_size.*got \[4\]"),
        (lambda: P.max_unpool2d(X, INDICES, 2, padding=7), "padding=7"),
        (
            lambda: grad.max_pool(X, X, (2, 2)),
            r"grad_output must have the result's shape, \(2, 3, 3, 3\)",
        ),
        (lambda: grad.max_pool(X, X.double(), (1,)), "input has dtype torch.float64"),
        (lambda: grad.sum_pool(X.long(), X.shape, (1,)), "grad_output has dtype torch.int64"),
        (lambda: grad.avg_pool(X, (2, 3, -6, 6), (1,)), "input_size.*got -6"),
        (lambda: torch_pool.output_shape((2, 3), (4,)), "larger than the input"),
    ],
)
def test_bad_values(call, message, backend):
    with pytest.raises(PoolError, match=message):
        call()


@pytest.mark.portable
@pytest.mark.parametrize("backend", ["portable"], indirect=True)
def test_a_back_end_that_pads_a_copy_refuses_a_huge_one(backend):
    with pytest.raises(PoolError, match=r"padding.*needs a copy"):
        P.avg_pool2d(X, 2, 2**30, 2**30, padding_mode="replicate")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: P.max_pool2d(X.numpy(), 2), "input must be a Tensor, got ndarray"),
        (lambda: P.max_pool2d(X, 2.0), "kernel_size.*got 2.0"),
        (lambda: P.max_pool2d(X, (2, 2.0)), "kernel_size.*got 2.0"),
        (lambda: P.max_pool2d(X, None), "kernel_size.*got None"),
        (lambda: P.max_pool2d(X, 2, True), "stride.*got True"),
        (lambda: P.max_pool2d(X, 2, torch.tensor(True)), "stride"),
        (lambda: P.max_pool2d(X, 2, ceil_mode=0), "ceil_mode must be a bool, got 0"),
        (lambda: P.max_pool2d(X, 2, ties=1), "ties must be a str"),
        (lambda: P.max_pool2d(X, 2, mask=[True]), "mask must be a Tensor"),
        (lambda: P.max_pool(X, 2, dims="hw"), "dims.*'hw'"),
        (lambda: P.avg_pool2d(X, 2, divisor_override=2.0), "divisor_override.*got 2.0"),
        (lambda: P.var_pool(X, (2,), correction="1"), "correction must be a number"),
        (lambda: P.median_pool(X, (2,), min_count=1.0), "min_count.*got 1.0"),
        (lambda: P.lp_pool2d(X, "2", 2), "norm_type"),
        (lambda: grad.avg_pool(X, 6, (1,)), "input_size must be a sequence"),
    ],
)
def test_bad_types_even_after_an_equal_good_call(call, message):
    for kernel, stride in ((2, None), ((2, 2), None), (2, 1)):
        P.max_pool2d(X, kernel, stride)
    with pytest.raises(TypeError, match=message):
        call()


@pytest.mark.parametrize(
    "two",
    [np.int32(2), torch.tensor(2), [2], (2, np.int64(2)), torch.Size([2, 2]), np.array([2, 2])],
    ids=repr,
)
def test_spellings_of_an_int(two):
    assert_equal(P.max_pool2d(X, two, [], two, two), P.max_pool2d(X, 2, 2, 2, 2))


def test_a_changed_argument_is_not_remembered():
    for kernel in ([2, 2], torch.tensor([2, 2])):
        P.max_pool2d(X, kernel)
        kernel[1] = 3
        assert P.max_pool2d(X, kernel).shape == (2, 3, 3, 2)


def test_out_of_memory_reads_as_torchs():
    huge, errors = torch.zeros(1).expand(2**22, 64, 2**12, 2**12), []
    for pool in (P.max_pool2d, torch.nn.functional.max_pool2d):
        with pytest.raises(
            RuntimeError, match=r"DefaultCPUAllocator: (can't allocate|not enough) memory"
        ) as error:
            pool(huge, 2)
        errors.append(error.type)
    assert errors[0] is errors[1]


@linux_only
def test_scratch_memory_that_cannot_be_had_reads_the_same():
    run_python("""
import pytest, resource, torch
from torch_pool import functional as P
torch.set_num_threads(1)
x = torch.ones(2**22, 8)
P.max_pool(x[:99], 50, 1, dims=0)
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 80 * 2**20,) * 2)
with pytest.raises(RuntimeError, match="DefaultCPUAllocator: can't allocate memory.*scratch"):
    P.max_pool(x, 2**21, 1, dims=0)
""")


def test_pool_error_is_what_callers_catch():
    error = pickle.loads(pickle.dumps(PoolError("text")))
    assert isinstance(error, ValueError) and isinstance(error, RuntimeError)

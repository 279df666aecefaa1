"""torch's own sample and error inputs for its pooling functions."""

import importlib.util
import math
import sys
import unittest

import pytest
import torch
import torch.nn.functional as F

from torch_pool import PoolError, functional

import support
from support.drop_in_cases import DROP_IN

if importlib.util.find_spec("expecttest") is None:  # torch wants it only for a base class
    sys.modules["expecttest"] = unittest
op_db = importlib.import_module("torch.testing._internal.common_methods_invocations").op_db
OPS = [op for op in op_db if op.name.removeprefix("nn.functional.") in DROP_IN]


def outcome(library, op, sample):
    function = getattr(library, op.name.split(".")[-1])
    if "fractional" in op.name:  # seeding takes longer than pooling
        torch.manual_seed(0)
    result = function(sample.input, *sample.args, **sample.kwargs)
    values = result[0] if isinstance(result, tuple) else result
    if not values.requires_grad:
        return result
    incoming = torch.linspace(-1, 1, values.numel()).view(values.shape).to(values)
    return result, torch.autograd.grad(values, sample.input, incoming)


def test_torch_has_samples_for_all_but_lp_pool():
    assert {op.name.split(".")[-1] for op in OPS} == {n for n in DROP_IN if not n.startswith("lp")}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("op", OPS, ids=lambda op: op.full_name)
def test_samples(op, dtype):
    samples = list(op.sample_inputs(support.DEVICE, dtype, requires_grad=True))
    assert samples
    for sample in samples:
        with support.described(shape=sample.input.shape, **sample.kwargs):
            torch.testing.assert_close(outcome(functional, op, sample), outcome(F, op, sample))


def is_widened(op, error):
    """Whether the contract accepts this on purpose; docs/reference.md lists the same."""
    sample, message = error.sample_input, error.error_regex
    if "pad should be" in message:
        return True  # padding beyond half the kernel
    if "Invalid computed output size" in message and sample.kwargs.get("ceil_mode"):
        return True  # an input shorter than the window
    pooled = sample.input.shape[-int(op.name[-2]) :]
    if sample.input.numel() == 0 and math.prod(pooled) > 0:
        return True  # no channels
    return "adaptive" in op.name and len(sample.kwargs.get("output_size", ())) == 1


@pytest.mark.parametrize(
    "op", [op for op in OPS if op.error_inputs_func], ids=lambda op: op.full_name
)
def test_error_inputs(op):
    for error in op.error_inputs("cpu"):  # on a GPU, some are assertions that end the process
        sample = error.sample_input
        with support.described(
            shape=sample.input.shape, expected=error.error_regex, **sample.kwargs
        ):
            try:
                outcome(functional, op, sample)
            except (PoolError, TypeError):
                continue
            assert is_widened(op, error)

"""Seeded inputs and comparisons that the tests share."""

import contextlib
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from torch_pool._runtime import loader

ROOT = Path(__file__).parents[2]
DEVICE = torch.device("cpu")  # set by --device
IS_EMULATED = False  # set by --overlay
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]  # which few of torch's operators take
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, *UNSIGNED]
MODES = ["ignore", "zeros", "replicate", "reflect", "circular", "symmetric"]
TIES = ["first", "all", "split"]
HAS_TORCHSCRIPT = hasattr(torch.jit, "script")  # torch 2.16 has neither `script` nor `trace`
needs_torchscript = pytest.mark.skipif(not HAS_TORCHSCRIPT, reason="this torch has no TorchScript")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's own interfaces")


def sampled(values, always):
    """Parameters, of which those that are not in `always` run only with --exhaustive."""
    assert set(always) <= set(values)
    return [pytest.param(v, marks=[pytest.mark.exhaustive] * (v not in always)) for v in values]


def instruction_sets():
    if loader.FAILURES["cpu"]:
        return []
    names, best = loader.INSTRUCTION_SETS, loader.instruction_set()
    allowed = names[: names.index(best) + 1]  # the last is switched back on last
    return [name for name in allowed if loader.instruction_set(name) == name]


def has_cuda_kernels():
    """Whether those run, on a GPU or emulated."""
    return DEVICE.type == "cuda" or IS_EMULATED


def random_size(rng, most):
    """Mostly small, often next to a multiple of a vector's length."""
    edge = rng.choice([4, 8, 16, 32, 64, 128]) + rng.randint(-1, 1)
    return (
        edge
        if edge <= most and rng.random() < 0.4
        else rng.randint(1, rng.choice([min(most, 7), most]))
    )


def random_values(rng, shape, dtype, specials=True):
    """Whole numbers with many ties or smooth ones with none; sometimes NaNs and infinities."""
    generator = torch.Generator().manual_seed(rng.getrandbits(32))
    if dtype == torch.bool:
        return (torch.rand(shape, generator=generator) < rng.choice([0.1, 0.9])).to(DEVICE)
    if not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        low, high = rng.choice([(0, 3), (max(limits.min, -(2**40)), min(limits.max, 2**40))])
        values = torch.randint(low, high + 1, shape, generator=generator)
        if dtype == torch.uint64 and high > 3:
            values -= 2**39  # half of them wrap to the top
        return values.to(dtype).to(DEVICE)
    values = torch.randn(shape, generator=generator, dtype=torch.float64)
    if rng.random() < 0.5:
        values = values.round()
    if specials and rng.random() < 0.4:
        for special in rng.sample([math.nan, math.inf, -math.inf], rng.randint(1, 3)):
            values[torch.rand(shape, generator=generator) < rng.choice([0.01, 0.1, 0.9])] = special
    return values.to(DEVICE, dtype)


def laid_out(tensor, order):
    """The same values, lying in that order of dimensions from the outermost."""
    return torch.empty_permuted(
        tensor.shape, order, dtype=tensor.dtype, device=tensor.device
    ).copy_(tensor)


def channels_last(tensor):
    return laid_out(tensor, [0, *range(2, tensor.dim()), 1])


def random_layout(rng, tensor):
    kind = rng.random()
    if kind < 0.35 or tensor.dim() < 2:
        return tensor
    if kind < 0.7:
        return channels_last(tensor)
    order = rng.sample(range(tensor.dim()), tensor.dim())
    if kind < 0.85:
        return laid_out(tensor, order)
    dim = rng.randrange(tensor.dim())
    doubled = laid_out(tensor.repeat_interleave(2, dim), order)
    return doubled[(slice(None),) * dim + (slice(None, None, 2),)]


def to_numpy(tensor):
    tensor = tensor.detach().cpu()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True, check_device=False)


def assert_rounded(actual, exact, terms):
    """`actual` is `exact` rounded once, give or take the noise of sums as large as `terms`."""
    exact = (
        torch.as_tensor(np.array(exact) if isinstance(exact, np.ndarray) else exact).cpu().double()
    )
    assert actual.shape == exact.shape
    limits = torch.finfo(actual.dtype)
    noise = 8 * torch.finfo(torch.promote_types(actual.dtype, torch.float32)).eps
    terms = (
        torch.as_tensor(np.array(terms) if isinstance(terms, np.ndarray) else terms).cpu().double()
    )
    allowed = limits.eps * (exact.abs() / 2 + limits.tiny) + noise * terms.abs()
    actual, rounded = actual.detach().cpu(), exact.to(actual.dtype)
    same = (actual == rounded) | (actual.isnan() & exact.isnan())
    close = exact.isfinite() & ((actual.double() - exact).abs() <= allowed)
    wrong = ~(same | close)
    assert not wrong.any(), f"{actual[wrong][:5]} should be {exact[wrong][:5]}"


def assert_lies_like(result, input):
    """Dense, with its dimensions in the order of the input's."""
    if input.numel() > 0:
        order = sorted(range(input.dim()), key=lambda d: -input.stride(d))
        fixed = [d for d in order if input.shape[d] > 1 and result.shape[d] > 1]
        assert [result.stride(d) for d in fixed] == sorted(
            (result.stride(d) for d in fixed), reverse=True
        )
        assert result.permute(sorted(order, key=lambda d: -result.stride(d))).is_contiguous()


@contextlib.contextmanager
def described(**case):
    """Puts the failing case of a loop into the failure."""
    try:
        yield
    except Exception as error:
        raise AssertionError(f"{error}\nin the case {case}") from error


def saved_tensors(function, *arguments):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        return function(*arguments), saved


def run_python(code, *arguments, cwd=None, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | environment,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def python_blocks(page):
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )

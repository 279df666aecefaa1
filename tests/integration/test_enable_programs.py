"""Whole programs give the same with `enable` on, off, and switched halfway through."""

import contextlib
import random

import pytest
import torch
import torch.nn.functional as F
from torch import func
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import torch_pool

import support

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")

# Each takes a batch of images and gives one.
STEPS = [
    lambda x: F.max_pool2d(x, 3, 1, 1),
    lambda x: F.max_pool2d(x, 2, 2, 1, return_indices=True)[0],
    lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
    lambda x: F.adaptive_avg_pool2d(x, (5, 4)),
    lambda x: F.adaptive_max_pool2d(x, 4),
    lambda x: F.max_pool3d(x[:, None], 3, 1, 1)[:, 0],
    lambda x: F.avg_pool3d(x[:, None], (1, 1, 1), (1, 1, 2))[:, 0],
    lambda x: F.max_pool1d(x.flatten(2).mT.contiguous().mT, 3, 1, 1).reshape(x.shape),
    lambda x: F.avg_pool1d(x.flatten(2), 3, 1, 1).reshape(x.shape),
    lambda x: F.interpolate(x, size=6, mode="area"),
    lambda x: x * F.adaptive_avg_pool2d(x, 1),
    lambda x: x.sin().mT,
    lambda x: x.square().relu_(),
]


class Watched(torch.Tensor):
    seen = []  # noqa: RUF012

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        cls.seen.append(getattr(function, "__name__", ""))
        return super().__torch_function__(function, types, args, kwargs)


class Log(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.seen.append(str(function))
        return function(*args, **kwargs or {})


def gradient(output, input, **options):
    return torch.autograd.grad(output.square().sum(), input, **options)[0]


# Each runs a model with `switch` on for some or all of the time.
def plain(model, x, switch):
    kept = []
    with switch(), torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, abs):
        y = model(x)
    return y, y.grad_fn.name(), y._version, y._is_view(), kept


def backward_only(model, x, switch):
    y = model(x)
    with switch():
        return gradient(y, x, retain_graph=True), gradient(y, x)


def inference(model, x, switch):
    with switch():
        with torch.inference_mode():
            y = model(x)
        return y, y.is_inference(), model(x.detach())


def second_derivative(model, x, switch):
    with switch():
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        return slope, gradient(slope, x)


def changed_in_place(model, x, switch):
    with switch():
        y = model(changing := x * 1)
        changing += 1
        return gradient(y, x)


def checkpointed(model, x, switch):
    with switch(), FlopCounterMode(display=False):
        y = checkpoint(model, x, use_reentrant=False)
    return gradient(y, x)


def reentrant(model, x, switch):
    y = checkpoint(model, x, use_reentrant=True)
    with switch():
        y.sum().backward()
    return x.grad


def per_sample(model, x, switch):
    with switch():
        return func.vmap(func.grad(lambda each: model(each[None]).square().sum()))(x)


def curvature(model, x, switch):
    with switch():
        slope = func.grad(lambda x: model(x).square().sum())
        return func.jvp(slope, (x,), (x.cos(),)), func.functionalize(model)(x.detach())


def forward_mode(model, x, switch):
    with switch(), forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(model(forward_ad.make_dual(x.detach(), x.cos()))))


def subclass(model, x, switch):
    Watched.seen.clear()
    with switch():
        y = model(x.as_subclass(Watched))
        y.sum().backward()
    return str(type(y)), list(Watched.seen), x.grad


def wrapper(model, x, switch):
    with switch():
        y = model(TwoTensor(x.detach().sin(), x.detach().cos()))
    return y.a, y.b


def dispatch_mode(model, x, switch):
    with switch(), Log() as log:
        return gradient(model(x), x), model(x.detach()), log.seen


WAYS = [plain, backward_only, inference, second_derivative, changed_in_place, checkpointed]
WAYS += [reentrant, per_sample, curvature, forward_mode, subclass, wrapper, dispatch_mode]


def outcome(way, steps, input, switch):
    def model(x):
        for step in steps:
            x = STEPS[step](x)
        return x

    try:
        results = way(model, input.detach().requires_grad_(), switch)
    except RuntimeError as error:
        results = str(error)
    return torch.utils._pytree.tree_leaves(results)


@pytest.mark.parametrize("way", WAYS)
def test_random_programs(way):
    rng, reached, answered = random.Random(way.__name__), 0, 0
    for _ in range(25):
        steps = [rng.randrange(len(STEPS)) for _ in range(rng.randint(1, 4))]
        input = support.random_layout(rng, torch.randn(2, 3, 7, 8, dtype=torch.float64))
        expected = outcome(way, steps, input, contextlib.nullcontext)
        with torch.profiler.profile() as profile:
            actual = outcome(way, steps, input, torch_pool.enable)
        reached += any(event.name.startswith("torch_pool::") for event in profile.events())
        answered += any(isinstance(each, torch.Tensor) for each in expected)
        with support.described(steps=steps, strides=input.stride()):
            for found, wanted in zip(actual, expected, strict=True):
                if isinstance(wanted, torch.Tensor):
                    assert_close(found, wanted, check_stride=True)
                else:
                    assert found == wanted
    assert reached > 12 and (answered > 12 or way is changed_in_place)


def test_programs_that_a_stand_in_for_autograd_would_break():
    x = torch.randn(2, 8, 3, requires_grad=True)
    with torch_pool.enable():
        assert F.max_pool1d(x.transpose(1, 2), 2).transpose(1, 2).view(2, -1).shape == (2, 12)
        (slope,) = torch.autograd.grad(F.max_pool2d(x, 2).sum(), x, create_graph=True)
        assert not gradient(slope, x).any()
        mean = F.adaptive_avg_pool2d(x, 1).sum()
        mean.backward(), mean.backward()
    assert_close(x.grad, torch.full_like(x, 2 / 24))


def test_compiled_autograd_after_an_eager_forward():
    from torch._dynamo import compiled_autograd

    x = torch.randn(2, 3, 8, 8, requires_grad=True)
    expected = gradient(F.avg_pool2d(F.max_pool2d(x, 2), 2), x)
    torch.compiler.reset()
    with torch_pool.enable():
        loss = F.avg_pool2d(F.max_pool2d(x, 2), 2).square().sum()
        with compiled_autograd._enable(torch.compile(backend="aot_eager", fullgraph=True)):
            loss.backward()
    assert_close(x.grad, expected)

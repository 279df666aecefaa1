import threading

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import torch_pool

from support.drop_in_cases import DROP_IN, example_arguments

NAMES = [name for name in DROP_IN if "fractional" not in name]  # those are in test_fractional.py
LEAF = torch.randn(1, 2, 6, 6, requires_grad=True)


def runs_here():
    return type(F.max_pool2d(LEAF, 2).grad_fn).__name__.startswith("Pool")


@pytest.mark.parametrize("name", NAMES + [f"{n}_with_indices" for n in NAMES if "max_pool" in n])
def test_each_name_runs_here(name):
    input = torch.randn(2, 3, *[4] * int(name.removesuffix("_with_indices")[-2]))
    expected = getattr(F, name)(input, *example_arguments(name, input))
    with torch.profiler.profile() as profile, torch_pool.patched():
        actual = getattr(F, name)(input, *example_arguments(name, input))
    torch.testing.assert_close(actual, expected)
    assert {event.name.split("::")[0] for event in profile.events() if "pool" in event.name} == {
        "torch_pool"
    }


def test_it_nests_decorates_and_leaves_nothing_behind():
    decorated = torch_pool.patched()(runs_here)
    with pytest.raises(KeyError), torch_pool.patched():
        with torch_pool.patched():
            assert runs_here()
        assert decorated() and runs_here()
        raise KeyError
    assert not runs_here() and decorated() and not runs_here()


def test_it_is_per_thread():
    seen = []
    with torch_pool.patched():
        thread = threading.Thread(target=lambda: seen.append(runs_here()))
        thread.start()
        thread.join()
    assert seen == [False]


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_a_decorated_function(reentrant):
    def block(x):
        return F.max_pool2d(x.sin(), 2).square()

    input = LEAF.detach().requires_grad_()
    with torch_pool.patched():
        loss = checkpoint(torch_pool.patched()(block), input, use_reentrant=reentrant).sum()
    loss.backward()
    torch.testing.assert_close(input.grad, torch.autograd.grad(block(LEAF).sum(), LEAF)[0])


def test_compiled_code_inside_it():
    compiled = torch.compile(
        lambda x: F.avg_pool2d(F.max_pool2d(x, 3, 1), 3, 1), backend="aot_eager", fullgraph=True
    )
    with torch_pool.patched():
        compiled(LEAF)
        with torch.profiler.profile() as profile:
            actual = compiled(LEAF)
    torch.testing.assert_close(actual, F.avg_pool2d(F.max_pool2d(LEAF, 3, 1), 3, 1))
    assert {"torch_pool::extreme_offsets", "torch_pool::sum"} <= {
        event.name for event in profile.events()
    }

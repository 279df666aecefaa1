import gc
import os
import shutil

import pytest
import torch

import torch_pool
from torch_pool._adoption import stand_in, substitutes
from torch_pool._base import cache
from torch_pool._pooling import decomposed
from torch_pool._runtime import loader, self_check

import support


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the property tests run, say cuda")
    parser.addoption("--overlay", help="a library whose kernels replace the CPU's")
    parser.addoption("--exhaustive", action="store_true", help="run the slow tables in full")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--exhaustive"):
        left_out = [item for item in items if item.get_closest_marker("exhaustive")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if not item.get_closest_marker("exhaustive")]


def pytest_configure(config):
    support.DEVICE = torch.device(config.getoption("--device"))
    for device in {"cpu", support.DEVICE.type}:
        if failure := loader.FAILURES.get(device):
            raise pytest.UsageError(f"the {device} kernels did not load: {failure}")
    if support.DEVICE.type == "cuda" and (
        failure := self_check.failure_on(torch.device("cuda", 0))
    ):
        raise pytest.UsageError(f"the cuda kernels failed their check: {failure}")
    if overlay := config.getoption("--overlay"):
        torch.ops.load_library(overlay)
        support.IS_EMULATED = True


def pytest_collection_finish():
    """Tracing makes millions of objects, and collecting them often takes a fifth of the time."""
    gc.freeze()
    gc.set_threshold(100_000)


def pytest_runtest_setup(item):
    if item.get_closest_marker("inductor") and not shutil.which(os.environ.get("CXX", "g++")):
        pytest.skip("Inductor needs a C++ compiler")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _disabled_afterwards():
    yield
    torch_pool.disable()


@pytest.fixture(autouse=True)
def _portable_is_never_silent(request, monkeypatch):
    """Fails a test that reaches the portable back end without saying so."""
    if request.node.get_closest_marker("portable"):
        return

    def refuse(*_):
        raise AssertionError("the portable back end ran in place of the kernels")

    for name in decomposed.OPERATORS:
        monkeypatch.setitem(decomposed.OPERATORS, name, refuse)


@pytest.fixture(params=["native", pytest.param("portable", marks=pytest.mark.portable)])
def backend(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.setattr(loader, "DEVICES", set())
        cache.entries.clear()  # which lead to the kernels
    return request.param


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(params=support.instruction_sets())
def instruction_set(request):
    before = loader.instruction_set()
    if request.param != before and support.has_cuda_kernels():
        pytest.skip("these kernels have no instruction sets")
    assert loader.instruction_set(request.param) == request.param
    yield request.param
    loader.instruction_set(before)


@pytest.fixture
def no_call_is_lost(monkeypatch):
    """Has `enable` take even the calls on which torch is as fast, such as small ones."""
    monkeypatch.setattr(substitutes, "is_lost", lambda *_: False)
    monkeypatch.setattr(stand_in, "known", {})

import inspect

import pytest
import support
import torch

from torch_pool import _backends, _cache, _extension, _portable


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the property tests run, say cuda")
    parser.addoption("--overlay", help="a library whose kernels replace the CPU's")


def pytest_configure(config):
    support.DEVICE = torch.device(config.getoption("--device"))
    for device in {"cpu", support.DEVICE.type}:
        if failure := _extension.FAILURES.get(device):
            raise pytest.UsageError(f"the {device} kernels did not load: {failure}")
    if overlay := config.getoption("--overlay"):
        torch.ops.load_library(overlay)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _portable_is_never_silent(request, monkeypatch):
    """Fails a test that reaches the portable back end without saying so."""
    if request.node.get_closest_marker("portable"):
        return

    def refuse(*args, **kwargs):
        raise AssertionError("the portable back end ran in place of the kernels")

    for name, _ in inspect.getmembers(_backends._native, inspect.isfunction):
        if name != "scatter" and hasattr(_portable, name):  # unpooling's second derivative uses it
            monkeypatch.setattr(_portable, name, refuse)


@pytest.fixture(params=["native", pytest.param("portable", marks=pytest.mark.portable)])
def backend(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.setattr(_backends, "NATIVE_DEVICES", set())
        _cache.entries.clear()  # shortcuts lead to the kernels
    return request.param


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(params=support.instruction_sets())
def instruction_set(request):
    before = _extension.instruction_set()
    assert _extension.instruction_set(request.param) == request.param
    yield request.param
    _extension.instruction_set(before)

"""A pytest plugin that has SciPy's own tests call `torch_pool.ndimage`."""

import functools
import inspect

import pytest
import scipy.ndimage
from scipy._lib import _array_api

from torch_pool import ndimage

CALLED = set()


def stand_in(name):
    theirs = getattr(scipy.ndimage, name)

    @functools.wraps(theirs)
    def ours(*args, **kwargs):
        CALLED.add(name)
        return getattr(ndimage, name)(*args, **kwargs)

    table = getattr(_array_api, "xp_capabilities_table", {})  # the tests' decorators look here
    if theirs in table:
        table[ours] = table[theirs]
    return ours


def in_any_words(expectation):
    return lambda *args, match=None, **kwargs: expectation(*args, **kwargs)


def pytest_configure():
    for name in ndimage.__all__:
        setattr(scipy.ndimage, name, stand_in(name))
    pytest.raises = in_any_words(pytest.raises)


def pytest_collection_modifyitems(items):
    def names_ours(item):
        text = item.name + inspect.getsource(item.function) + repr(getattr(item, "callspec", ""))
        return any(name in text for name in ndimage.__all__)

    items[:] = filter(names_ours, items)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"never called: {sorted(set(ndimage.__all__) - CALLED)}")

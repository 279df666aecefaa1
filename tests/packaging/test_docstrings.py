"""Every public function's docstring has an example, and it runs."""

import doctest
import inspect
import math

import pytest
import torch

import torch_pool
from torch_pool import functional, grad, ndimage, reference

WINDOWS = type(torch_pool.rolling([0], 1))
FUNCTIONS = {
    f"{owner.__name__}.{name}": value
    for owner in (torch_pool, functional, grad, ndimage, reference, WINDOWS)
    for name, value in vars(owner).items()
    if inspect.isfunction(value) and not name.startswith("_")
}
NAMES = {"math": math, "torch": torch, "torch_pool": torch_pool, "P": functional}
NAMES |= {"grad": grad, "ndimage": ndimage, "reference": reference}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_its_example_runs(name):
    text = inspect.getdoc(FUNCTIONS[name])
    test = doctest.DocTestParser().get_doctest(text, NAMES, name, None, 0)
    assert any(f".{name.split('.')[-1]}(" in example.source for example in test.examples)
    assert any(example.want for example in test.examples)
    assert doctest.DocTestRunner().run(test).failed == 0

"""What users stored with a released version still loads and gives the same results."""

import pytest
import torch

import support


@pytest.mark.parametrize("name", ["modules-0.1.0.pt", "graphs-0.1.0.pt"])
def test_pickles_of_released_versions_load(name):
    """The graphs come from `symbolic_trace`, and from `make_fx`, which records our operators."""
    stored = torch.load(support.ROOT / "tests" / "data" / name, weights_only=False)
    assert stored
    for module, inputs, expected in stored:
        torch.testing.assert_close(module(*inputs), expected)

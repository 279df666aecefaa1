"""What users stored with a released version still loads and gives the same results."""

import pytest
import torch

import support


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
@pytest.mark.parametrize("kind", ["modules", "graphs"])
def test_pickles_of_released_versions_load(kind, version):
    """The graphs come from `symbolic_trace`, and from `make_fx`, which records our operators."""
    stored = torch.load(
        support.ROOT / "tests" / "data" / f"{kind}-{version}.pt", weights_only=False
    )
    assert stored
    for module, inputs, expected in stored:
        torch.testing.assert_close(module(*inputs), expected)

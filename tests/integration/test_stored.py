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


@pytest.mark.parametrize("overload", ["default", "packed"])
def test_every_former_operator_still_gives_its_results(overload):
    calls = torch.load(support.ROOT / "tests" / "data" / "operators-0.2.0.pt")
    assert len(calls) == 2 * 29
    for name, arguments, packed, expected in calls:
        operator = getattr(getattr(torch.ops.torch_pool, name), overload)
        tensors = [a for a in arguments if a is None or isinstance(a, torch.Tensor)]
        actual = operator(*arguments) if overload == "default" else operator(*tensors, packed)
        torch.testing.assert_close(actual, expected, equal_nan=True, check_stride=True, msg=name)

"""What users stored with a released version still loads and gives the same results."""

import pytest
import torch

import support

DATA = support.ROOT / "tests" / "data"
PICKLES = sorted(path.name for kind in ("modules", "graphs") for path in DATA.glob(f"{kind}-*.pt"))
# In a process of its own, since an earlier import may hide what a user's program lacks.
OPEN = """
import copy, sys, torch, torch_pool
stored = torch.load(sys.argv[1], weights_only=False)
assert stored
for module, inputs, expected in stored:
    for each in (module, copy.deepcopy(module)):
        torch.testing.assert_close(each(*inputs), expected, equal_nan=True, msg=str(module))
"""


def test_each_release_has_its_files():
    changes = (support.ROOT / "CHANGELOG.md").read_text().splitlines()
    releases = {"0.1.0", "0.2.0", *(line[3:] for line in changes if line.startswith("## 0"))}
    assert sorted(f"{kind}-{v}.pt" for kind in ("graphs", "modules") for v in releases) == PICKLES


@pytest.mark.parametrize("name", PICKLES)
def test_pickles_of_released_versions_load(name):
    """The graphs come from `symbolic_trace`, and from `make_fx`, which records our operators."""
    support.run_python(OPEN, DATA / name)


@pytest.mark.parametrize("overload", ["default", "packed"])
def test_every_former_operator_still_gives_its_results(overload):
    calls = torch.load(DATA / "operators-0.2.0.pt")
    assert len(calls) == 2 * 29
    for name, arguments, packed, expected in calls:
        operator = getattr(getattr(torch.ops.torch_pool, name), overload)
        tensors = [a for a in arguments if a is None or isinstance(a, torch.Tensor)]
        actual = operator(*arguments) if overload == "default" else operator(*tensors, packed)
        torch.testing.assert_close(actual, expected, equal_nan=True, check_stride=True, msg=name)


def test_the_operators_take_the_arguments_of_0_3():
    calls = torch.load(DATA / "operators-0.3.0.pt")
    assert len(calls) == 23
    for name, arguments, expected in calls:
        actual = getattr(torch.ops.torch_pool, name)(*arguments)
        torch.testing.assert_close(actual, expected, equal_nan=True, check_stride=True, msg=name)

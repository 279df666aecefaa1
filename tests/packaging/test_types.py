"""What a user's editor and type checker see."""

import inspect
import re
import subprocess
import sys

import jedi
import pytest

import torch_pool

from support import ROOT

SCRIPT = """
import torch
from torch import Tensor
from typing_extensions import assert_type

import torch_pool
from torch_pool import functional as P

def erode(x: Tensor) -> Tensor:
    return P.min_pool(x, (3, 3), 1, "same", padding_mode="reflect")

def uses(x: Tensor, flag: bool) -> None:
    assert_type(P.max_pool2d(x, x.shape[2:], padding=[(0, 1), 1]), Tensor)
    assert_type(P.max_pool1d(x, 2, 2, 0, 1, False, True), tuple[Tensor, Tensor])
    assert_type(P.max_pool(x, 2, dims=1, return_indices=True), tuple[Tensor, Tensor])
    assert_type(P.adaptive_max_pool2d(x, (None, 2), flag), Tensor | tuple[Tensor, Tensor])
    assert_type(torch_pool.grad.avg_pool(x, x.shape, (2,)), Tensor)
    assert_type(torch_pool.convert(torch.nn.Sequential()), torch.nn.Sequential)
    with torch_pool.enable(["cpu"]):
        print(torch_pool.profile(torch_pool.nn.MinPool(3, dims=1, ties="all"), x))

    P.min_pool(x, (3, 3), padding="smae")  # refused
    P.avg_pool2d(x, 2, padding_mode="edge")  # refused
    torch_pool.nn.MaxPool2d(3, ties="last")  # refused
    torch_pool.nn.AvgPool(3, dim=1)  # refused
    torch_pool.enable(["gpu"])  # refused
"""


def test_a_users_script_under_strict_mypy(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent"]
    command += ["--config-file=", f"--cache-dir={ROOT / '.mypy_cache' / 'strict'}", script]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    refused = {n for n, line in enumerate(SCRIPT.splitlines(), 1) if line.endswith("# refused")}
    assert set(map(int, re.findall(r"script.py:(\d+): error", report))) == refused, report


@pytest.mark.parametrize("module", [torch_pool.functional, torch_pool.grad, torch_pool.nn])
def test_signatures_name_every_option_briefly(module):
    for name in module.__all__:
        for parameter in inspect.signature(getattr(module, name)).parameters.values():
            assert parameter.kind != parameter.VAR_KEYWORD, name
            assert "SupportsIndex" not in str(parameter), name


@pytest.mark.parametrize("module", [torch_pool.functional, torch_pool.ndimage, torch_pool.grad])
def test_an_editor_shows_each_signature_and_docstring(module):
    project = jedi.Project(ROOT)
    for name in module.__all__:
        function = getattr(module, name)
        code = f"from {module.__name__} import {name}\n{name}("
        script = jedi.Script(code, project=project, environment=jedi.InterpreterEnvironment())
        signature = script.get_signatures()[-1]
        assert [each.name for each in signature.params] == list(
            inspect.signature(function).parameters
        )
        assert script.help(2, 1)[-1].docstring(raw=True) == inspect.getdoc(function), name

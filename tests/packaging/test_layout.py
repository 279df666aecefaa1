"""Imports and includes run one way, and the wheel has every file."""

import ast
import re
import shutil
import subprocess
import sys

import pytest

from support import ROOT

PACKAGE = ROOT / "torch_pool"
# From the bottom up. A layer imports only from itself and from those before it.
LAYERS = [
    ["_base"],
    ["_geometry"],
    ["_runtime", "_decompose"],
    ["_reductions"],
    ["_pooling"],
    ["_frontend"],
    ["functional", "grad", "nn", "reference"],
    ["_filters", "_adoption"],
    ["ndimage"],
    ["__init__", "__version__", "__main__"],
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("name", [name for name in LEVEL if name != "__version__"])
def test_imports_run_one_way(name):
    paths = [*PACKAGE.glob(f"{name}.py"), *PACKAGE.glob(f"{name}/**/*.py")]
    assert paths
    for path in paths:
        for parts in imports_of(path):
            if parts[0] == "torch_pool":
                assert LEVEL[[*parts, "__init__"][1]] <= LEVEL[name], f"{path} imports {parts}"


def test_the_kernels_and_the_decomposition_know_nothing_of_each_other():
    for own, other in [("_runtime", "_decompose"), ("_decompose", "_runtime")]:
        for path in (PACKAGE / own).glob("*.py"):
            assert not any(other in parts for parts in imports_of(path)), f"{path} imports {other}"


# Each folder of csrc/, and those just below it. It includes only itself and what lies below.
BELOW = {
    "core": [],
    "core/reductions": ["core"],
    "cpu/simd": ["core"],
    "cpu/kernels": ["cpu/simd", "core/reductions"],
    **{f"cpu/kernels/{name}": ["cpu/kernels"] for name in ("baseline", "avx2", "avx512")},
    "cpu/machine": ["cpu/kernels"],
    "cpu/indexing": ["cpu/machine"],
    "cpu/plan": ["cpu/machine"],
    "cpu/routes": ["cpu/plan", "cpu/indexing"],
    "cpu/tiles": ["cpu/plan"],
    "cpu/fold": ["cpu/tiles", "cpu/indexing"],
    "cpu/select": ["cpu/tiles"],
    "cpu": ["cpu/fold", "cpu/select"],
    "cuda/threads": ["core/reductions"],
    "cuda/tile": ["cuda/threads"],
    "cuda/fold": ["cuda/tile"],
    "cuda/select": ["cuda/fold"],
    "cuda/indexing": ["cuda/threads"],
    "cuda/fast": ["cuda/fold"],
    "cuda": ["cuda/fast", "cuda/select", "cuda/indexing"],
    "ops": ["cpu", "cuda"],
}
SOURCES = [path for path in (ROOT / "csrc").rglob("*") if path.suffix in (".h", ".cpp", ".cu")]


def within_reach(folder):
    return {folder}.union(*map(within_reach, BELOW[folder]))


def test_includes_run_one_way():
    assert len(SOURCES) > 50
    for path in SOURCES:
        allowed = within_reach(path.parent.relative_to(ROOT / "csrc").as_posix())
        for folder in re.findall(r'#include "(.*)/', path.read_text()):
            assert folder in allowed, f"{path} includes {folder}"


def test_the_mechanisms_name_no_statistic_and_no_rank():
    for path in SOURCES:
        code = re.sub(r"//.*", "", path.read_text())
        if path.parent.name != "reductions":
            assert not re.search(r"(?i)varian|moments|median", code), path


def test_every_module_has_a_layer():
    tops = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    assert {top.removesuffix(".py") for top in tops} <= set(LEVEL)


def test_no_test_imports_another():
    for path in (ROOT / "tests").rglob("*.py"):
        for parts in imports_of(path):
            assert not any(part.startswith("test_") for part in parts), f"{path} imports {parts}"


def test_the_wheel_has_every_module(tmp_path):
    """`build_py` is the step that gathers a wheel's files, but for the compiled libraries."""
    shutil.copytree(PACKAGE, tmp_path / "torch_pool", ignore=shutil.ignore_patterns("*.so"))
    shutil.copytree(ROOT / "csrc", tmp_path / "csrc")
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    command = [sys.executable, "setup.py", "build_py", "--build-lib", "wheel"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    wheel = tmp_path / "wheel"
    packed = {path.relative_to(wheel) for path in wheel.rglob("*") if path.is_file()}
    wanted = [*PACKAGE.rglob("*.py"), PACKAGE / "py.typed"]
    assert packed == {path.relative_to(ROOT) for path in wanted}

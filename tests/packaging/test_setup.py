"""What setup.py decides, with stand-ins for the compilers."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import support

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are shell scripts")

FAKE_GCC_14 = """#!/bin/sh
case "$1" in -v) echo COLLECT_GCC=/usr/bin/g++;; -dump*) echo 14.1.0;; esac
while [ $# -gt 1 ]; do [ "$1" = -o ] && : >"$2"; shift; done
"""
CUDA_TORCH = """
torch.version.cuda, torch.cuda._is_compiled = "11.7", lambda: True
torch.cuda.is_available = lambda: False
"""
ISOLATED = "sys.prefix = '/cache/uv/builds-v0/.tmp1'"
CPU_TORCH = "torch.version.cuda = None\n"


@pytest.fixture
def build(tmp_path):
    """Runs some code, then setup.py. Gives what that said, and its libraries (None on failure)."""
    shutil.copytree(support.ROOT / "csrc", tmp_path / "csrc")
    shutil.copy(support.ROOT / "setup.py", tmp_path)
    (tmp_path / "bin").mkdir()
    for name, text in (("g++", FAKE_GCC_14), ("nvcc", "#!/bin/sh\necho release 11.7, V11.7.0\n")):
        (tmp_path / "bin" / name).write_text(text)
        (tmp_path / "bin" / name).chmod(0o755)
    compilers = dict.fromkeys(("CC", "CXX", "LDSHARED", "LDCXXSHARED"), f"{tmp_path}/bin/g++")
    defaults = {"CUDA_HOME": str(tmp_path), "TORCH_POOL_CUDA": "", **compilers}

    def run(code="", **settings):
        code = f"import runpy, setuptools, sys, torch\n{code}\nrunpy.run_path('setup.py')"
        command = [sys.executable, "-c", code, "build_ext", "--build-lib", "out"]
        environment = os.environ | defaults | settings
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        libraries = [path.name for path in tmp_path.glob("out/**/*.so")]
        return done.stderr, None if done.returncode else libraries

    return run


@pytest.mark.parametrize(("insists", "expected"), [("", ["_cpu.abi3.so"]), ("1", None)])
def test_a_compiler_too_new_for_the_toolkit_costs_only_the_cuda_library(insists, expected, build):
    said, libraries = build(CUDA_TORCH, TORCH_POOL_CUDA=insists)
    assert "greater than the maximum required version by CUDA 11.7" in said
    assert libraries == expected


@pytest.mark.parametrize(("required", "expected"), [("", []), ("1", None)])
def test_without_a_compiler_there_are_no_kernels(required, expected, build):
    said, libraries = build(CXX="absent++", TORCH_POOL_REQUIRE_KERNELS=required)
    assert "'absent++' was not found" in said and "apt install g++" in said
    assert libraries == expected


def test_an_isolated_build_does_not_skip_cuda_on_a_guess(build):
    said, libraries = build(CPU_TORCH + ISOLATED)
    assert "uv pip install --no-build-isolation ." in said and libraries is None


@pytest.mark.parametrize(
    ("real", "link"),
    [
        ("usr/lib/nvidia-cuda-toolkit/bin", None),  # Debian
        ("conda/bin", "conda/targets/x86_64-linux/bin"),
    ],
)
def test_the_toolkit_is_where_the_real_nvcc_lies(real, link, build, tmp_path):
    """The one on the path is a script that calls it, and it may go by a link's name."""
    nvcc, here = tmp_path / real / "nvcc", tmp_path / (link or real)
    nvcc.parent.mkdir(parents=True)
    nvcc.write_text(f"#!/bin/sh\necho '#$ _HERE_={here}' >&2; echo release 10.2, V10.2.0\n")
    nvcc.chmod(0o755)
    if link:
        here.mkdir(parents=True)
        (here / "nvcc").symlink_to(nvcc)
    (tmp_path / "bin" / "nvcc").write_text(f'#!/bin/sh\nexec {here}/nvcc "$@"\n')
    path = f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}"
    said, _ = build(CUDA_TORCH, CUDA_HOME="", CUDA_PATH="", PATH=path, TORCH_POOL_CUDA="1")
    assert f"the toolkit in {nvcc.parent.parent} is not of torch's CUDA version" in said


@pytest.mark.parametrize(("has_card", "expected"), [(True, {86}), (False, {75, 80, 90, 100, 120})])
def test_cuda_code_is_for_the_cards_that_are_present(has_card, expected, build, tmp_path):
    nvcc = f'#!/bin/sh\necho release 13.0, V13.0.0; echo "$@" >>{tmp_path}/said\n{FAKE_GCC_14}'
    (tmp_path / "bin" / "nvcc").write_text(nvcc)
    code = f"""{CUDA_TORCH}
torch.version.cuda, torch.cuda.is_available = "13.0", lambda: {has_card}
torch.cuda.device_count, torch.cuda.get_device_capability = lambda: 1, lambda _: (8, 6)
torch.cuda.get_arch_list = lambda: ["sm_80", "sm_90"]
import os; os.environ.pop("TORCH_CUDA_ARCH_LIST", None)
"""
    said, libraries = build(code, TORCH_POOL_CUDA="1")
    assert libraries, said
    assert set(map(int, re.findall(r"code=sm_(\d+)", (tmp_path / "said").read_text()))) == expected


def test_a_free_threaded_python_is_not_promised_the_limited_api(build):
    code = "import sysconfig; sysconfig.get_config_vars()['Py_GIL_DISABLED'] = 1"
    _, (library,) = build(CPU_TORCH + code)
    assert library.startswith("_cpu.") and "abi3" not in library

"""Each way to install, outside the checkout, into an environment that already has torch."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from support import ROOT, python_blocks

pytestmark = pytest.mark.install


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A git repository of this tree, and in its dist/ an sdist and the wheel made from that."""
    source = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", cwd=ROOT, check=True).stdout.splitlines():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        run("git", *command, cwd=source, check=True)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    settings = os.environ | {"PATH": path, "TORCH_POOL_CUDA": "0"}
    done = run(sys.executable, "-m", "build", cwd=source, env=settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return source


@pytest.fixture
def python(tmp_path):
    """A fresh environment that sees this one's torch, but not its torch_pool."""
    venv.create(tmp_path / "env", with_pip=True)
    packages = sysconfig.get_path("purelib", vars={"base": tmp_path / "env"})
    shared = tmp_path / "shared"
    shared.mkdir()
    for entry in os.scandir(sysconfig.get_path("purelib")):
        if "torch_pool" not in entry.name:
            (shared / entry.name).symlink_to(entry.path)
    (tmp_path / packages / "shared.pth").write_text(f"{shared}\n")
    return tmp_path / "env" / "bin" / "python"


def check_readme(python, has_kernels=True):
    check = f"""
import pathlib, sys
folder = pathlib.Path(torch_pool.__file__).parent
assert folder.is_relative_to(sys.prefix) and (folder / "py.typed").exists()
assert (torch_pool._runtime.loader.FAILURES["cpu"] is None) == {has_kernels}
"""
    done = run(python, "-c", python_blocks(ROOT / "README.md") + check, cwd=python.parent)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize("form", ["*.whl", "git"])
def test_pip_installs_it(form, built, python, tmp_path):
    target = f"git+file://{built}" if form == "git" else next((built / "dist").glob(form))
    done = run(python, "-m", "pip", "install", "--verbose", target, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Collecting torch>" not in done.stdout + done.stderr
    check_readme(python)


def test_without_a_compiler_it_installs_without_kernels(built, python):
    sdist = next((built / "dist").glob("*.tar.gz"))
    settings = os.environ | {"CXX": "absent++"}
    run(python, "-m", "pip", "install", "--no-cache-dir", sdist, env=settings, check=True)
    assert check_readme(python, has_kernels=False).count("for want of a C++ compiler") == 1


def uv_install(source, python, **settings):
    """With the environment activated. uv cannot see its torch, and must not fetch another."""
    settings["PATH"] = os.pathsep.join([str(python.parent), os.environ["PATH"]])
    settings["VIRTUAL_ENV"] = str(python.parents[1])
    uv = os.path.join(os.path.dirname(sys.executable), "uv")
    command = [uv, "pip", "install", "--verbose", "--no-cache", "--no-deps", "."]
    done = run(*command, cwd=source, env=os.environ | settings)
    assert "torch==" not in done.stderr
    return done


def test_uv_builds_against_the_users_torch(built, python):
    done = uv_install(built, python, TORCH_POOL_CUDA="0")
    assert done.returncode == 0, done.stderr
    check_readme(python)


def test_uv_does_not_skip_cuda_silently(built, python, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "nvcc").write_text("#!/bin/sh\necho release 1.0\n")
    (tmp_path / "bin" / "nvcc").chmod(0o755)
    done = uv_install(built, python, CUDA_HOME=str(tmp_path))
    assert done.returncode != 0 and "uv pip install --no-build-isolation ." in done.stderr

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
    done = run(sys.executable, "-m", "build", cwd=source)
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


@pytest.mark.parametrize("form", ["*.whl", "*.tar.gz", "git"])
def test_it_installs_and_runs_the_readme(form, built, python, tmp_path):
    target = f"git+file://{built}" if form == "git" else next((built / "dist").glob(form))
    done = run(python, "-m", "pip", "install", "--verbose", target, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Collecting torch>" not in done.stdout + done.stderr
    check = """
import pathlib, sys
folder = pathlib.Path(torch_pool.__file__).parent
assert folder.is_relative_to(sys.prefix) and (folder / "py.typed").exists()
assert torch_pool._backends.native.loader.FAILURES["cpu"] is None
"""
    done = run(python, "-c", python_blocks(ROOT / "README.md") + check, cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_without_a_compiler_it_says_what_to_install(built, python):
    sdist = next((built / "dist").glob("*.tar.gz"))
    done = run(
        python,
        "-m",
        "pip",
        "install",
        "--no-cache-dir",
        sdist,
        env=os.environ | {"CXX": "absent++"},
    )
    assert done.returncode != 0 and "apt install g++" in done.stdout + done.stderr

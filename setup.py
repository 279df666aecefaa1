"""Builds the CPU library and, where it can, the CUDA library.

docs/installing.md describes the environment variables, and what happens without a compiler.
"""

import importlib.util
import os
import re
import runpy
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
from typing import Any

from setuptools import Extension, setup

SETTINGS = runpy.run_path("csrc/build_settings.py")
DEFAULT_NVCC = "/usr/local/cuda/bin/nvcc"
# The libraries use nothing of Python's, but setuptools refuses to say so for a free-threaded one.
LIMITED_API = not sysconfig.get_config_var("Py_GIL_DISABLED")
# uv and `build` make a virtual environment of such a name, from which the user's is out of sight.
IN_OWN_ENVIRONMENT = bool(re.search(r"build-env-|builds-v\d", sys.prefix))


def why_no_kernels() -> str | None:
    if sys.platform == "win32":
        return "they cannot be compiled on Windows; install a wheel that `make wheels` has built"
    compiler = shlex.split(os.environ.get("CXX") or "c++")[0]
    if shutil.which(compiler) is None:
        return (
            f"the C++ compiler {compiler!r} was not found. Install one (Debian, Ubuntu: apt "
            "install g++; Fedora: dnf install gcc-c++; macOS: xcode-select --install), or name "
            "yours in CXX"
        )
    return None


def pythons_to_ask() -> list[str]:
    """Those whose torch is, or is likely to be, the user's."""
    if not IN_OWN_ENVIRONMENT:
        return [sys.executable]
    folders = [folder for folder in os.get_exec_path() if not folder.startswith(sys.prefix)]
    activated = shutil.which("python3", path=os.pathsep.join(folders))
    return [python for python in (activated, shutil.which(".venv/bin/python")) if python]


def find_torch() -> bool:
    """Makes an installed torch importable, even from an isolated build."""
    clean = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    ask = (
        "import importlib.util, sys; assert importlib.util.find_spec('torch'); "
        f"assert sys.implementation.cache_tag == {sys.implementation.cache_tag!r}; "
        "print(*filter(None, sys.path), sep='\\n')"
    )
    for python in pythons_to_ask():
        if importlib.util.find_spec("torch") is None:
            answer = subprocess.run([python, "-c", ask], env=clean, capture_output=True, text=True)
            for path in answer.stdout.splitlines():
                site.addsitedir(path)
    return importlib.util.find_spec("torch") is not None


def find_cuda_toolkit() -> str | None:
    """The folder whose bin/ holds the real nvcc. The one on PATH may be a script or a link."""
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    candidates = [os.path.join(home, "bin", "nvcc")] if home else ["nvcc", DEFAULT_NVCC]
    nvcc = next(filter(None, map(shutil.which, candidates)), None)
    if nvcc is None:
        return None
    steps = subprocess.run([nvcc, "--dryrun", "-c", "any.cu"], capture_output=True, text=True)
    if folder := re.search(r"^#\$ _HERE_=(.*)$", steps.stderr, re.MULTILINE):
        nvcc = shutil.which("nvcc", path=folder[1]) or nvcc
    return os.path.dirname(os.path.dirname(os.path.realpath(nvcc)))


def why_not_cuda() -> str | None:
    import torch

    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA"
    home = find_cuda_toolkit()
    if home is None:
        return "no CUDA toolkit was found; put nvcc on PATH or set CUDA_HOME"
    banner = subprocess.check_output([os.path.join(home, "bin", "nvcc"), "--version"], text=True)
    release = re.search(r"release (\d+)\.(\d+)", banner)
    if release is None or release[1] != torch.version.cuda.split(".")[0]:
        return f"the toolkit in {home} is not of torch's CUDA version, {torch.version.cuda}"
    os.environ["CUDA_HOME"] = home
    if not torch.cuda.is_available():  # otherwise torch builds for the cards that it finds
        newer = SETTINGS["BLACKWELL"] if (int(release[1]), int(release[2])) >= (12, 8) else []
        os.environ.setdefault(
            "TORCH_CUDA_ARCH_LIST", ";".join(SETTINGS["CUDA_ARCHITECTURES"] + newer)
        )
    return None


def wants_cuda() -> bool:
    choice = os.environ.get("TORCH_POOL_CUDA", "")
    if choice not in ("", "0", "1"):
        raise SystemExit(f"TORCH_POOL_CUDA must be 0 or 1, got {choice!r}")
    obstacle = "TORCH_POOL_CUDA=0" if choice == "0" else why_not_cuda()
    if obstacle and choice != "0" and IN_OWN_ENVIRONMENT and find_cuda_toolkit():
        raise SystemExit(
            f"torch_pool found a CUDA toolkit, but {obstacle}. This build is isolated, so that "
            "torch may not be yours. To build against your own, run\n\n"
            "    uv pip install torch numpy setuptools ninja\n"
            "    uv pip install --no-build-isolation .\n\n"
            "or the same without `uv`. For the CPU kernels alone, set TORCH_POOL_CUDA=0."
        )
    if obstacle and choice == "1":
        raise SystemExit(f"TORCH_POOL_CUDA=1, but {obstacle}")
    if obstacle:
        print(f"torch_pool: not building the CUDA kernels: {obstacle}", file=sys.stderr)
    return obstacle is None


def give_up(extension: Extension, error: Exception) -> None:
    """Goes on without the CUDA library, unless it was insisted on."""
    if extension.name.endswith("_cpu") or os.environ.get("TORCH_POOL_CUDA") == "1":
        raise error
    extension.optional = True
    print(f"torch_pool: the CUDA kernels did not build: {error}", file=sys.stderr)


def build_options() -> dict[str, Any]:
    with_cuda = wants_cuda()  # sets CUDA_HOME, which the import below reads
    from torch.utils import cpp_extension

    common = {
        "include_dirs": [os.path.abspath("csrc")],
        "depends": SETTINGS["HEADERS"],
        "py_limited_api": LIMITED_API,
    }
    # As system headers, torch's are exempt from our warnings.
    flags = SETTINGS["CXX_FLAGS"] + [f"-isystem{path}" for path in cpp_extension.include_paths()]
    sources = SETTINGS["CPU_SOURCES"]
    os.environ.setdefault("MAX_JOBS", str(os.cpu_count() or 1))
    extensions = [
        cpp_extension.CppExtension("torch_pool._cpu", sources, extra_compile_args=flags, **common)
    ]
    if with_cuda:
        cuda = cpp_extension.CUDAExtension(
            "torch_pool._cuda",
            SETTINGS["CUDA_SOURCES"],
            extra_compile_args={"cxx": flags, "nvcc": SETTINGS["NVCC_FLAGS"]},
            **common,
        )
        extensions.append(cuda)

    class Build(cpp_extension.BuildExtension):
        def build_extensions(self) -> None:
            self.has_begun = False
            try:
                super().build_extensions()
            except Exception as error:  # before it begins, torch checks the compiler against CUDA
                if self.has_begun or not with_cuda:
                    raise
                give_up(extensions[1], error)
                self.extensions = extensions[:1]
                super().build_extensions()

        def build_extension(self, extension: Extension) -> None:
            self.has_begun = True
            try:
                super().build_extension(extension)
            except Exception as error:
                give_up(extension, error)

    return {
        "ext_modules": extensions,
        "cmdclass": {"build_ext": Build},
        "options": {"bdist_wheel": {"py_limited_api": "cp310"} if LIMITED_API else {}},
    }


if obstacle := why_no_kernels():
    if (
        os.environ.get("TORCH_POOL_REQUIRE_KERNELS") == "1"
        or os.environ.get("TORCH_POOL_CUDA") == "1"
    ):
        raise SystemExit(f"torch_pool's kernels are required, but {obstacle}.")
    print(f"torch_pool: installing without kernels: {obstacle}.", file=sys.stderr)
    setup()
elif find_torch():
    setup(**build_options())
else:  # the installer fetches these and runs this file again
    setup(setup_requires=["torch>=2.10", "numpy"])

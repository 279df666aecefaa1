"""Builds the CPU library and, where it can, the CUDA library.

TORCH_POOL_CUDA=0 skips CUDA and =1 insists on it. TORCH_POOL_WERROR=1 makes warnings errors.
"""

import glob
import importlib.util
import os
import re
import shlex
import shutil
import site
import subprocess
import sys
from typing import Any

from setuptools import Extension, setup

STABLE_ABI = "-DTORCH_TARGET_VERSION=0x020a000000000000"  # torch 2.10
# Machine code that each later GPU of its generation runs, and PTX for newer generations.
DEFAULT_CUDA_ARCHITECTURES = "7.5;8.0;9.0+PTX"
BLACKWELL = ";10.0;12.0"  # from CUDA 12.8 on
INCLUDE = os.path.abspath("csrc")
HEADERS = sorted(glob.glob("csrc/**/*.h", recursive=True))
WARNINGS = ["-Wall", "-Wextra", "-Werror"] if os.environ.get("TORCH_POOL_WERROR") == "1" else []
CXX_FLAGS = [
    "-O2",
    "-g0",
    "-fno-wrapv",
    "-Werror=switch",  # a reduction or operator that some switch lacks
    "-fvisibility=hidden",
    STABLE_ABI,
    *WARNINGS,
]


def find_torch() -> bool:
    """Makes the target environment's torch importable, even from pip's isolated build."""
    if importlib.util.find_spec("torch") is None:
        clean = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
        ask = "import sys; print(*filter(None, sys.path), sep='\\n')"
        paths = subprocess.check_output([sys.executable, "-c", ask], env=clean, text=True)
        for path in paths.splitlines():
            site.addsitedir(path)
    return importlib.util.find_spec("torch") is not None


def require_compiler() -> None:
    compiler = shlex.split(os.environ.get("CXX") or "c++")[0]
    if shutil.which(compiler) is None:
        raise SystemExit(
            f"torch_pool needs a C++ compiler, and {compiler!r} was not found. Install one "
            "(Debian, Ubuntu: apt install g++; Fedora: dnf install gcc-c++; macOS: "
            "xcode-select --install), or name yours in CXX."
        )


def find_cuda_toolkit() -> str | None:
    """Asks nvcc where it lives: torch's guess is wrong when nvcc is a wrapper script."""
    if home := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return home if os.path.exists(os.path.join(home, "bin", "nvcc")) else None
    if nvcc := shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc"):
        steps = subprocess.run([nvcc, "--dryrun", "-c", "any.cu"], capture_output=True, text=True)
        if top := re.search(r"^#\$ TOP=(.*)$", steps.stderr, re.MULTILINE):
            return os.path.normpath(top[1])
    return None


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
    newer = BLACKWELL if (int(release[1]), int(release[2])) >= (12, 8) else ""
    os.environ.setdefault("TORCH_CUDA_ARCH_LIST", DEFAULT_CUDA_ARCHITECTURES + newer)
    return None


def wants_cuda() -> bool:
    choice = os.environ.get("TORCH_POOL_CUDA", "")
    if choice not in ("", "0", "1"):
        raise SystemExit(f"TORCH_POOL_CUDA must be 0 or 1, got {choice!r}")
    obstacle = "TORCH_POOL_CUDA=0" if choice == "0" else why_not_cuda()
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

    common = {"include_dirs": [INCLUDE], "depends": HEADERS, "py_limited_api": True}
    # As system headers, torch's are exempt from our warnings.
    flags = CXX_FLAGS + [f"-isystem{path}" for path in cpp_extension.include_paths()]
    sources = [*glob.glob("csrc/cpu/**/*.cpp", recursive=True), "csrc/ops/cpu.cpp"]
    # The kernels take longest, so they start first ("./" sorts ahead), each on a core of its own.
    sources = sorted(f"./{path}" if "simd" in path else path for path in sources)
    os.environ.setdefault("MAX_JOBS", str(os.cpu_count() or 1))
    extensions = [
        cpp_extension.CppExtension("torch_pool._cpu", sources, extra_compile_args=flags, **common)
    ]
    if with_cuda:
        cuda = cpp_extension.CUDAExtension(
            "torch_pool._cuda",
            ["csrc/cuda/launch.cu", "csrc/ops/cuda.cpp"],
            extra_compile_args={"cxx": flags, "nvcc": ["-O3", "--threads=0"]},
            **common,
        )
        extensions.append(cuda)

    class Build(cpp_extension.BuildExtension):
        def run(self) -> None:
            require_compiler()
            super().run()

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
        "options": {"bdist_wheel": {"py_limited_api": "cp310"}},
    }


if find_torch():
    setup(**build_options())
else:  # the installer fetches these and runs this file again
    setup(setup_requires=["torch>=2.10", "numpy"])

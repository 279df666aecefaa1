"""What is compiled, and with which flags: for setup.py and for tools/wheels.py alike."""

import os
from pathlib import Path

FOLDER = Path(__file__).resolve().parent


def _named(*patterns: str) -> list[str]:
    """From the project's root."""
    paths = [path for pattern in patterns for path in sorted(FOLDER.glob(pattern))]
    return [path.relative_to(FOLDER.parent).as_posix() for path in paths]


HEADERS = _named("**/*.h")
CPU_SOURCES = _named("ops/cpu.cpp", "cpu/**/*.cpp")
CUDA_SOURCES = _named("cuda/launch.cu", "ops/cuda.cpp")

# Machine code that each later card of its generation runs, and PTX for newer generations.
CUDA_ARCHITECTURES = ["7.5", "8.0", "9.0+PTX"]
BLACKWELL = ["10.0", "12.0"]  # from CUDA 12.8 on
NVCC_FLAGS = ["-O2", "--extended-lambda", "--threads=0", "--split-compile=0"]
NVCC_FLAGS += ["-Xcompiler=-fvisibility=hidden"]

CXX_FLAGS = [
    "-O2",
    "-g0",
    "-fno-wrapv",
    "-Werror=switch",  # a reduction or operator that some switch lacks
    "-fvisibility=hidden",
    "-DTORCH_TARGET_VERSION=0x020a000000000000",  # the stable ABI of torch 2.10
    *(["-Wall", "-Wextra", "-Werror"] if os.environ.get("TORCH_POOL_WERROR") == "1" else []),
]

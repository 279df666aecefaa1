"""Loads the compiled libraries, and remembers why if it cannot."""

import importlib.util
import os
import sys
import warnings

import torch

from torch_pool._base.torch_private import constant_under_dynamo

INSTRUCTION_SETS = ("baseline", "avx2", "avx512")
_REINSTALL = (
    "install torch_pool again, with `pip install --no-cache-dir --force-reinstall --no-deps`"
)
_ADVICE = {
    "_cpu": "since it cannot be compiled on Windows. Install a wheel that `make wheels` has built"
    if sys.platform == "win32"
    else f"for want of a C++ compiler. Install a wheel; or GCC or Clang, and then {_REINSTALL}",
    "_cuda": "for want of a CUDA toolkit. On Linux x86-64, install the wheel, which has it; or put "
    f"nvcc on PATH, set TORCH_POOL_CUDA=1, and {_REINSTALL}",
}


def _load(name: str) -> str | None:
    spec = importlib.util.find_spec(f"torch_pool.{name}")
    if spec is None or spec.origin is None:
        return f"torch_pool.{name} was not built when torch_pool was installed, {_ADVICE[name]}"
    try:
        torch.ops.load_library(spec.origin)
    except OSError as error:
        return str(error.__cause__ or error)
    return None


def _load_cuda(cpu_failure: str | None) -> str | None:
    if os.environ.get("TORCH_POOL_CUDA") == "0":
        return "switched off by TORCH_POOL_CUDA=0"
    if torch.version.hip:
        return "torch_pool has no kernels for ROCm"
    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA"
    return cpu_failure or _load("_cuda")


def instruction_set(highest: str | None = None) -> str:
    """The instruction set in use; with `highest`, first switches to the best one up to that."""
    limit = -1 if highest is None else INSTRUCTION_SETS.index(highest)
    return INSTRUCTION_SETS[torch.ops.torch_pool._limit_isa(limit)]


def _apply_instruction_set_limit() -> None:
    highest = os.environ.get("TORCH_POOL_ISA", "").lower()
    if highest in INSTRUCTION_SETS:
        instruction_set(highest)
    elif highest:
        warnings.warn(f"ignoring TORCH_POOL_ISA={highest}: not in {INSTRUCTION_SETS}", stacklevel=2)


_warned: set[str] = set()


def complain(problem: str, cause: str | None) -> None:
    """Says why stock operators run in place of the kernels, or refuses to let them."""
    if os.environ.get("TORCH_POOL_REQUIRE_KERNELS") == "1":
        raise RuntimeError(f"{problem}, and TORCH_POOL_REQUIRE_KERNELS=1: {cause}")
    message = f"{problem}, so it uses slower stock torch operators: {cause}"
    warnings.warn(message, RuntimeWarning, stacklevel=3)


@constant_under_dynamo
def warn_once(device: str) -> None:
    culprit = "cpu" if FAILURES["cpu"] else device
    if culprit not in _warned:
        complain(f"torch_pool's {device.upper()} kernels are not loaded", FAILURES[device])
        _warned.add(culprit)


FAILURES = {"cpu": _load("_cpu")}
FAILURES["cuda"] = _load_cuda(FAILURES["cpu"])
DEVICES = {device for device, failure in FAILURES.items() if not failure}  # that have kernels

if not FAILURES["cpu"]:
    DEVICES.add("meta")
    _apply_instruction_set_limit()

"""Importing, reporting, and living without the extension."""

import importlib.machinery
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import torch_pool

import support


def public_names(module):
    return {name for name in vars(module) if not name.startswith("_")}


@pytest.mark.parametrize(
    "module",
    [
        torch_pool,
        *(
            getattr(torch_pool, name)
            for name in ("functional", "grad", "ndimage", "nn", "reference")
        ),
    ],
)
def test_nothing_is_public_by_accident(module):
    assert public_names(module) == set(module.__all__)


def test_import_brings_in_nothing_slow():
    support.run_python("""
import sys, torch
torch.ones(1, requires_grad=True).backward()  # which has imports of its own
before = set(sys.modules)
import torch_pool
torch_pool.functional.max_pool2d(torch.ones(1, 4, 4), 3, 2, "same", ceil_mode=True)
torch_pool.functional.avg_pool2d(torch.ones(1, 4, 4), 3, 2, 1, padding_mode="reflect")
with torch_pool.enable():
    torch.max_pool2d(torch.ones(1, 4, 4, requires_grad=True), 2).sum().backward()
added = {name for name in set(sys.modules) - before if not name.startswith("torch_pool")}
assert not {name for name in added if name.startswith(("torch", "sympy"))}, added
""")


def test_eager_calls_need_none_of_torchs_private_names():
    """torch needs some of them itself, so those are gone only while we look them up."""
    support.run_python("""
import torch, torch.nn.functional as F
names = [(torch._C, name) for name in (
    "_are_functorch_transforms_active", "_len_torch_dispatch_stack", "_len_torch_function_stack",
    "_dispatch_tls_is_dispatch_key_included", "_AutoDispatchBelowAutograd", "DisableTorchFunction",
)] + [(torch, "_assert_async"), (torch, "_higher_order_ops"), (torch, "_jit_internal")]
values = [getattr(*name) for name in names]
for name in names:
    delattr(*name)
del torch._TorchCompileInductorWrapper
import torch_pool
for name, value in zip(names, values):
    setattr(*name, value)
x = torch.randn(1, 2, 30, 30, dtype=torch.float64, requires_grad=True)
expected = F.max_pool2d(x, 3)
with torch_pool.enable():
    assert torch.equal(F.max_pool2d(x, 3), expected)
actual = torch_pool.functional.max_pool2d(x, 3)
assert torch.equal(*[torch.autograd.grad(y.sum(), x)[0] for y in (actual, expected)])
""")


def test_the_report():
    report = subprocess.check_output([sys.executable, "-m", "torch_pool"], text=True)
    fields = dict(map(str.strip, line.split(":", 1)) for line in report.splitlines())
    assert fields["torch_pool"] == torch_pool.__version__
    assert fields["CPU kernels"] == "loaded"
    assert fields["instruction set"] == support.instruction_sets()[-1]


def test_the_instruction_set_can_be_capped():
    code = "from torch_pool._runtime import loader; print(loader.instruction_set())"
    assert support.run_python(code, TORCH_POOL_ISA="baseline").stdout == "baseline\n"
    assert "ignoring TORCH_POOL_ISA=mmx" in support.run_python(code, TORCH_POOL_ISA="mmx").stderr


def test_the_best_instruction_set_is_chosen():
    code = """
import torch
from torch_pool._runtime import loader
best = {"AVX2": "avx2", "AVX512": "avx512"}.get(torch.backends.cpu.get_cpu_capability(), "baseline")
assert loader.instruction_set() == best, (loader.instruction_set(), best)
"""
    support.run_python(code, TORCH_POOL_ISA="")


def run_without_kernels(code, folder, library=None, **environment):
    copy = folder / "torch_pool"
    ignore = shutil.ignore_patterns("*.so", "*.pyd")
    shutil.copytree(Path(torch_pool.__file__).parent, copy, ignore=ignore)
    if library:
        (copy / f"_cpu{importlib.machinery.EXTENSION_SUFFIXES[-1]}").write_bytes(library)
    start = """
import sys, warnings, pytest, torch
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
with warnings.catch_warnings():
    warnings.simplefilter("error")
    import torch_pool
warnings.simplefilter("always")
from torch_pool import functional
x = torch.randn(1, 2, 6, 6, dtype=torch.float64, requires_grad=True)
"""
    return support.run_python(start + code, cwd=folder, **environment).stderr


@pytest.mark.parametrize(
    "first_use",
    [
        "",
        "torch_pool.enable()",
        "torch.compile(lambda x: functional.sum_pool(x, (2,)), backend='eager', fullgraph=True)(x)",
    ],
)
def test_without_kernels_the_first_use_warns_once_and_works(first_use, tmp_path):
    code = """
assert torch.equal(functional.min_pool(x, (2, 2)), -torch.nn.functional.max_pool2d(-x, 2))
assert torch.autograd.gradcheck(lambda x: functional.avg_pool2d(x, 2, 1, "same"), x)
"""
    errors = run_without_kernels(first_use or code, tmp_path)
    assert errors.count("kernels are not loaded") == 1
    assert "was not built" in errors and "Install a wheel" in errors


@support.linux_only
def test_a_broken_library_is_named_as_the_cause(tmp_path):
    errors = run_without_kernels("functional.max_pool2d(x, 2)", tmp_path, b"no library")
    assert "file too short" in errors


def test_kernels_can_be_required(tmp_path):
    code = """
for call in [lambda: functional.max_pool2d(x, 2), torch_pool.enable] * 2:
    with pytest.raises(RuntimeError, match="TORCH_POOL_REQUIRE_KERNELS=1.*was not built"):
        call()
"""
    run_without_kernels(code, tmp_path, TORCH_POOL_REQUIRE_KERNELS="1")


@support.linux_only
@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="none here")
@pytest.mark.parametrize(("setting", "advised"), [("", True), ("0", False)])
def test_the_advice_to_use_huge_pages_has_a_switch(setting, advised):
    code = """
import re, torch
from torch_pool import functional
result = functional.max_pool(torch.ones(2**23), (2,))
middle = result[2**21:].data_ptr()
smaps = open("/proc/self/smaps").read()
maps = re.findall(r"^(\\w+)-(\\w+) .*?^VmFlags:(.*?)$", smaps, re.M | re.S)
print(*["hg" in flags.split() for a, b, flags in maps if int(a, 16) <= middle < int(b, 16)])
"""
    assert support.run_python(code, TORCH_POOL_HUGE_PAGES=setting).stdout == f"{advised}\n"

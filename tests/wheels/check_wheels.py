"""The wheels in dist/, as far as Linux on x86-64 can examine them. `make test-wheels` runs this."""

import json
import subprocess
import sys
import zipfile

import lief
import pytest
import wheels


def wheel_for(name):
    found = wheels.DIST.glob(f"*-{wheels.PLATFORMS[name].tag}.whl")
    return max(found, key=lambda path: path.stat().st_mtime)


def library_of(name):
    with zipfile.ZipFile(wheel_for(name)) as wheel:
        return lief.parse(wheel.read(f"torch_pool/{wheels.PLATFORMS[name].library}"))


def output_of(*command):
    return subprocess.check_output(list(map(str, command)), text=True)


def test_the_macos_wheel_imports_only_what_torch_and_the_system_export():
    ours = library_of("macos")
    torchs = lief.parse(wheels.torch_for("macos") / "lib" / "libtorch_cpu.dylib")
    by_library = {}
    for binding in ours.bindings:
        source = binding.library.name if binding.has_library else "any library"
        by_library.setdefault(source, set()).add(binding.symbol.name)
    assert set(by_library) == {"@rpath/libtorch_cpu.dylib", "/usr/lib/libSystem.B.dylib"}
    wanted = by_library["@rpath/libtorch_cpu.dylib"]
    assert "_aoti_torch_check" in wanted
    assert wanted <= {symbol.name for symbol in torchs.exported_symbols}
    assert ours.has_code_signature  # without one, an Arm Mac refuses to load it


@pytest.mark.parametrize("name", ["linux", "linux-arm"])
def test_auditwheel_finds_only_torch_beyond_manylinux(name):
    report = json.loads(
        output_of(sys.executable, "-m", "auditwheel", "show", "--json", wheel_for(name))
    )
    assert list(report["external_libs"]) == ["libtorch_cpu.so"]
    assert (
        report["sym_tag"].startswith("manylinux_2_") and int(report["sym_tag"].split("_")[2]) <= 28
    )
    assert not report["unsupported_isa"]


@pytest.mark.parametrize("name", ["linux", "linux-arm"])
def test_a_linux_wheel_exports_nothing(name):
    assert [symbol.name for symbol in library_of(name).exported_symbols] == []


def test_the_arm_kernels_pass_the_harness(tmp_path):
    """Needs Debian's qemu-user and libc6-arm64-cross."""
    sources = [source for source in wheels.SETTINGS["CPU_SOURCES"] if "/cpu/" in source]
    sources += ["tests/kernels/check_kernels.cpp", "tests/kernels/cpu_backend.cpp"]
    objects = wheels.compile_all("linux-arm", sources)
    wheels.zig(wheels.PLATFORMS["linux-arm"], "-O2", "-s", *objects, "-o", tmp_path / "check")
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
    assert "3000" in output_of(*qemu, tmp_path / "check", 0, 3000)

"""The wheels in dist/, as far as Linux on x86-64 can examine them. `make test-wheels` runs this."""

import collections
import json
import re
import subprocess
import sys
import zipfile

import lief
import pytest
import wheels

# Sized `delete`, and the string streams that torch's headers build their messages with.
IN_LIBCXX_SINCE_MACOS_12_3 = {
    "__ZdlPvm",
    "__ZdaPvm",
    "__ZNKSt3__115basic_stringbufIcNS_11char_traitsIcEENS_9allocatorIcEEE3strEv",
    "__ZTTNSt3__118basic_stringstreamIcNS_11char_traitsIcEENS_9allocatorIcEEEE",
    "__ZTVNSt3__115basic_streambufIcNS_11char_traitsIcEEEE",
    "__ZTVNSt3__115basic_stringbufIcNS_11char_traitsIcEENS_9allocatorIcEEEE",
    "__ZTVNSt3__118basic_stringstreamIcNS_11char_traitsIcEENS_9allocatorIcEEEE",
}


def wheel_for(name):
    found = wheels.DIST.glob(f"*-{wheels.PLATFORMS[name].tag}.whl")
    return max(found, key=lambda path: path.stat().st_mtime)


def library_of(name, file=None):
    with zipfile.ZipFile(wheel_for(name)) as wheel:
        return lief.parse(wheel.read(f"torch_pool/{file or wheels.PLATFORMS[name].library}"))


def output_of(*command):
    return subprocess.check_output(list(map(str, command)), text=True)


def imports_of(library):
    """By the library that each is bound to. Under None are those that any library may supply."""
    found = collections.defaultdict(set)
    for binding in library.bindings:
        found[binding.library.name if binding.has_library else None].add(binding.symbol.name)
    return found


def test_the_macos_wheel_imports_only_what_torch_and_the_system_export():
    ours = library_of("macos")
    torchs = lief.parse(wheels.torch_for("macos") / "lib" / "libtorch_cpu.dylib")
    imports = imports_of(ours)
    from_torch = imports.pop("@rpath/libtorch_cpu.dylib")
    assert "_aoti_torch_check" in from_torch
    assert from_torch <= {symbol.name for symbol in torchs.exported_symbols}
    # What torch takes from the system is there wherever torch runs.
    assert set(imports) == {"/usr/lib/libSystem.B.dylib", None}
    unproven = set().union(*imports.values()).difference(*imports_of(torchs).values())
    assert unproven <= IN_LIBCXX_SINCE_MACOS_12_3
    assert ours.has_code_signature  # without one, an Arm Mac refuses to load it


def test_the_macos_wheel_has_no_runtime_to_mix_with_the_systems():
    flags = library_of("macos").header.flags_list
    assert lief.MachO.Header.FLAGS.WEAK_DEFINES not in flags


@pytest.mark.parametrize("name", wheels.PLATFORMS)
def test_no_wheel_names_the_folder_it_was_built_in(name):
    with zipfile.ZipFile(wheel_for(name)) as wheel:
        assert [e for e in wheel.namelist() if bytes(wheels.ROOT) in wheel.read(e)] == []


@pytest.mark.parametrize("name", ["linux", "linux-arm"])
def test_auditwheel_finds_only_torch_beyond_manylinux(name):
    report = json.loads(
        output_of(sys.executable, "-m", "auditwheel", "show", "--json", wheel_for(name))
    )
    with_cuda = ["libtorch_cuda.so"] if name == "linux" else []
    assert sorted(report["external_libs"]) == ["libtorch_cpu.so", *with_cuda]
    assert (
        report["sym_tag"].startswith("manylinux_2_") and int(report["sym_tag"].split("_")[2]) <= 28
    )
    assert not report["unsupported_isa"]


@pytest.mark.parametrize("library", [["linux"], ["linux", "_cuda.so"], ["linux-arm"]], ids=str)
def test_a_linux_wheel_exports_nothing(library):
    assert [symbol.name for symbol in library_of(*library).exported_symbols] == []


def test_the_linux_wheel_has_code_for_every_card_from_turing_on(tmp_path):
    with zipfile.ZipFile(wheel_for("linux")) as wheel:
        library = wheel.extract("torch_pool/_cuda.so", tmp_path)
    cuobjdump = wheels.WORK / "linux" / "toolchain" / "bin" / "cuobjdump"
    found = re.findall(r"sm_\d+\.\w+", output_of(cuobjdump, "-lelf", "-lptx", library))
    assert set(found) == {"sm_90.ptx", *[f"sm_{card}.cubin" for card in (75, 80, 90, 100, 120)]}


def test_the_arm_kernels_pass_the_harness(tmp_path):
    """Needs Debian's qemu-user and libc6-arm64-cross."""
    sources = [source for source in wheels.SETTINGS["CPU_SOURCES"] if "/cpu/" in source]
    sources += ["tests/kernels/check_kernels.cpp", "tests/kernels/cpu_backend.cpp"]
    objects = wheels.compile_all("linux-arm", sources)
    wheels.zig(wheels.PLATFORMS["linux-arm"], "-O2", "-s", *objects, "-o", tmp_path / "check")
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
    assert "3000" in output_of(*qemu, tmp_path / "check", 0, 3000)

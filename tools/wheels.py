"""Builds the sdist and the wheels into dist/, cross-compiling with zig. Run it on Linux."""

import argparse
import os
import runpy
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cuda_library
from wheel.wheelfile import WheelFile

ROOT = Path(__file__).resolve().parents[1]
WORK, DIST = ROOT / "build" / "wheels", ROOT / "dist"
SETTINGS = runpy.run_path(str(ROOT / "csrc" / "build_settings.py"))
OLDEST_TORCH = "2.10.0"  # what links against this one loads in every later one


class Platform(NamedTuple):
    tag: str
    target: str  # zig's name for it
    library: str


PLATFORMS = {
    "linux": Platform("manylinux_2_28_x86_64", "x86_64-linux-gnu.2.28", "_cpu.so"),
    "linux-arm": Platform("manylinux_2_28_aarch64", "aarch64-linux-gnu.2.28", "_cpu.so"),
    "windows": Platform("win_amd64", "x86_64-windows-gnu", "_cpu.pyd"),
    "macos": Platform("macosx_14_0_arm64", "aarch64-macos.14.0", "_cpu.so"),
}


def run(module: str, *arguments: object, cwd: Path = ROOT) -> None:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(command)}\n{done.stdout.decode(errors='replace')}")


def zig(platform: Platform, *arguments: object) -> None:
    run("ziglang", "c++", "-target", platform.target, "-mcpu=baseline", *arguments)


def torch_for(name: str) -> Path:
    """The folder of that platform's torch, with its headers and the library that we link to."""
    folder = WORK / f"torch-{OLDEST_TORCH}-{name}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=WORK) as temporary:
            wanted = ["--platform", PLATFORMS[name].tag, "--python-version=3.10", "--no-deps"]
            run("pip", "download", *wanted, "--dest", temporary, f"torch=={OLDEST_TORCH}")
            with zipfile.ZipFile(next(Path(temporary).glob("*.whl"))) as wheel:
                parts = ("torch/include/", "torch/lib/torch_cpu.lib", "torch/lib/libtorch_cpu")
                wheel.extractall(temporary, [n for n in wheel.namelist() if n.startswith(parts)])
            Path(temporary, "torch").rename(folder)
    return folder


def compile_flags() -> list[object]:
    # The stable ABI's headers are the same everywhere, and this is the smallest download.
    headers = torch_for("macos") / "include"
    flags = ["-std=c++17", "-DNDEBUG", *SETTINGS["CXX_FLAGS"], "-Icsrc", "-isystem", headers]
    return [*flags, "-fPIC", f"-ffile-prefix-map={headers}/="]  # torch's messages name their file


def compile_all(name: str, sources: list[str]) -> list[Path]:
    flags = compile_flags()

    def compile_one(source: str) -> Path:
        output = WORK / name / f"{source}.o"
        output.parent.mkdir(parents=True, exist_ok=True)
        zig(PLATFORMS[name], *flags, "-c", source, "-o", output)
        return output

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(compile_one, sources))


def stand_in(name: str, library: str) -> Path:
    """torch loads its library before ours, so on Linux an empty one of that name is enough here."""
    path, empty = WORK / name / library, ["-nostdlib", "-xc", os.devnull]
    zig(PLATFORMS[name], "-shared", *empty, f"-Wl,-soname,{library}", "-o", path)
    return path


def link_flags(name: str) -> list[object]:
    if name == "windows":
        return [torch_for(name) / "lib" / "torch_cpu.lib"]
    if name == "macos":
        # The system's C++ runtime, which torch has loaded. zig cannot hide a copy of our own here,
        # so the loader would mix the two.
        return [
            "-nostdlib++",
            "-Wl,-undefined,dynamic_lookup",
            torch_for(name) / "lib" / "libtorch_cpu.dylib",
            "-Wl,-rpath,@loader_path/../torch/lib",
            f"-Wl,-install_name,@rpath/{PLATFORMS[name].library}",
        ]
    script = WORK / name / "exports.map"
    # Our copy of the C++ runtime, with its `operator new`, must not mix with torch's.
    script.write_text("{ local: *; };\n")
    return [
        "-Wl,--no-as-needed",
        stand_in(name, "libtorch_cpu.so"),
        f"-Wl,--version-script={script}",
    ]


def build_library(name: str) -> Path:
    library = WORK / name / PLATFORMS[name].library
    objects = compile_all(name, SETTINGS["CPU_SOURCES"])
    zig(PLATFORMS[name], "-shared", "-O2", "-s", *objects, *link_flags(name), "-o", library)
    return library


def build_cuda_library() -> Path:
    return cuda_library.build(
        WORK / "linux",
        SETTINGS["CUDA_SOURCES"],
        compile_flags(),
        SETTINGS["NVCC_FLAGS"],
        SETTINGS["CUDA_ARCHITECTURES"] + SETTINGS["BLACKWELL"],
        [*link_flags("linux"), stand_in("linux", "libtorch_cuda.so")],
    )


def build_sdist_and_pure_wheel(folder: Path) -> tuple[Path, Path]:
    options = ["--no-isolation", "--skip-dependency-check", "--outdir", folder]
    run("build", "--sdist", *options)
    sdist = next(folder.glob("*.tar.gz"))
    with tarfile.open(sdist) as archive:
        archive.extractall(folder, filter="data")
    source = folder / sdist.name.removesuffix(".tar.gz")
    (source / "setup.py").unlink()  # which only adds the kernels
    run("build", "--wheel", *options, cwd=source)
    return sdist, next(folder.glob("*.whl"))


def add_libraries(pure: Path, libraries: list[Path], tag: str) -> Path:
    """The libraries use none of Python's own ABI, so the wheel is for any Python."""
    path = DIST / pure.name.replace("-any.whl", f"-{tag}.whl")
    with WheelFile(pure) as source, WheelFile(path, "w") as wheel:
        for library in libraries:
            wheel.write(library, f"torch_pool/{library.name}")
        for entry in source.infolist():
            content = source.read(entry)
            if entry.filename.endswith(".dist-info/WHEEL"):
                content = content.replace(b"Purelib: true", b"Purelib: false")
                content = content.replace(b"-none-any", f"-none-{tag}".encode())
            if entry.filename != source.record_path:
                wheel.writestr(entry, content)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platforms", nargs="*", help=f"of {list(PLATFORMS)}; default: all")
    names = parser.parse_args().platforms or list(PLATFORMS)
    if unknown := set(names) - set(PLATFORMS):
        parser.error(f"unknown platforms {sorted(unknown)}; choose from {list(PLATFORMS)}")
    os.chdir(ROOT)
    for folder in (WORK, DIST):
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        sdist, pure = build_sdist_and_pure_wheel(Path(temporary))
        print(shutil.copy(sdist, DIST), flush=True)
        for name in names:
            libraries = [build_library(name), *([build_cuda_library()] if name == "linux" else [])]
            print(add_libraries(pure, libraries, PLATFORMS[name].tag), flush=True)


if __name__ == "__main__":
    main()

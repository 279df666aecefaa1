"""Builds the CUDA library of the Linux wheel, with compilers that it fetches from conda-forge.

CUDA 12's runtime is linked in. It works beside whichever runtime torch has, since the two share
only the driver's context. The compression halves the library, and needs driver 550 or later.
"""

import asyncio
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import rattler

_PACKAGES = ["cuda-nvcc=12.9", "cuda-cuobjdump", "gxx_linux-64=13", "sysroot_linux-64=2.28"]


def _toolchain(folder: Path) -> Path:
    async def install() -> None:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], _PACKAGES, virtual_packages=system)
        await rattler.install(records, folder, show_progress=False)

    asyncio.run(install())
    # conda's GCC would have the library search this folder.
    for specs in folder.glob("lib/gcc/*/*/specs"):
        specs.write_text(re.sub(r"%\{!static:-rpath [^}]*\}", "", specs.read_text()))
    return folder / "bin"


def _code_flags(architectures: Sequence[str]) -> list[str]:
    """From entries of TORCH_CUDA_ARCH_LIST, such as "9.0+PTX"."""
    flags = []
    for entry in architectures:
        number = entry.removesuffix("+PTX").replace(".", "")
        kinds = ["sm", "compute"] if entry.endswith("+PTX") else ["sm"]
        flags += [f"-gencode=arch=compute_{number},code={kind}_{number}" for kind in kinds]
    return flags


def build(
    folder: Path,
    sources: Sequence[str],
    flags: Sequence[object],
    nvcc_flags: Sequence[str],
    architectures: Sequence[str],
    link_flags: Sequence[object],
) -> Path:
    """`flags` are for the C++ compiler. Run it in the project's root."""
    tools, library = _toolchain(folder / "toolchain"), folder / "_cuda.so"
    compiler = tools / "x86_64-conda-linux-gnu-g++"
    nvcc = [tools / "nvcc", "-ccbin", compiler, *nvcc_flags, *_code_flags(architectures)]
    nvcc += ["-std=c++17", "-Icsrc", "-Xcompiler=-fPIC"]
    nvcc += ["-Xfatbin=-compress-all", "--compress-mode=size"]
    objects = [folder / f"{Path(source).name}.o" for source in sources]
    commands = [
        [*(nvcc if source.endswith(".cu") else [compiler, *flags]), "-c", source, "-o", output]
        for source, output in zip(sources, objects, strict=True)
    ]
    runtime = tools.parent / "targets" / "x86_64-linux" / "lib" / "libcudart_static.a"
    link = [compiler, "-shared", "-s", "-static-libstdc++", "-static-libgcc", *objects, runtime]
    for command in [*commands, [*link, "-ldl", "-lrt", "-lpthread", *link_flags, "-o", library]]:
        subprocess.run(list(map(str, command)), check=True)
    return library

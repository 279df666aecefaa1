"""Reads the fast CUDA kernels' machine code, and fails if one cannot keep up with an H100's memory.

    python check_machine_code.py FILE.cubin

At 80% of its memory's speed, that card can issue 12.5 instructions for each byte moved: 132
multiprocessors x 128 lanes x 1.98 GHz, over 80% of 3.35 TB/s. The commonest kernels get less. A
kernel's name says how many turns its loops take and how many bytes a thread then moves, counting
each input and result once. Every instruction counts, those of rare branches too, and one in a loop
counts for each turn.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

MAX_PER_BYTE, MAX_PER_BYTE_OF_COMMONEST, MAX_REGISTERS = 12, 7, 64
# In float32: 2x2, 3x3 at stride 2, and global pooling.
COMMONEST = r"(Window<float, [^,]+, [23], 2, [12],|Global\w*<float)"
# These miss the budget. Each input of theirs takes 27 comparisons, or six joins with offsets, and
# moves five bytes. They are held to what they take now.
OVER_BUDGET = {
    "3x3x3 at 1, (Half|BFloat16), max backward": 23,
    "3x3x3 at 1, (Half|BFloat16), max with": 15,
}
# Most cards run float64 at 1/64 of float32's speed.
IN_FLOAT32 = r"fast_kernel<|scatter_in<float|kernel<.*Scalar<float"
FLOAT64 = r"\b(D(ADD|MUL|FMA|SETP)\b|\w+\.\S*F64)"
KINDS = ["max", "max with offsets", "sum", "max backward", "sum backward"]
FORBIDDEN = {
    "local memory": r"\b(LDL|STL)\b",
    "an atomic": r"\b(ATOM[SG]?|RED)\b",
    "a call": r"\bCALL\b",
    "an integer division": r"\bI2FP?\b[.\w]*\.RP\b",  # each starts by rounding the divisor up
}


class Kernel(NamedTuple):
    name: str
    registers: int
    stack: int
    code: list[tuple[int, str]]


def run(tool, *arguments, input=None):
    """NVIDIA's wheels put their programs beside the Python packages."""
    wheels = [str(path) for path in Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin")]
    path = shutil.which(tool) or shutil.which(tool, path=":".join(wheels)) or tool
    return subprocess.check_output([path, *arguments], input=input, text=True)


def kernels_in(cubin):
    usage = run("cuobjdump", "--dump-resource-usage", cubin)
    found = re.findall(r"Function (\S+):\s+REG:(\d+) STACK:(\d+)", usage)
    names = run("c++filt", input="\n".join(name for name, _, _ in found)).splitlines()
    parts = re.split(r"^\.text\.(\S+):$", run("nvdisasm", "--print-code", cubin), flags=re.M)
    code = dict(zip(parts[1::2], parts[2::2], strict=True))
    return [
        Kernel(name, int(registers), int(stack), instructions(code[mangled]))
        for name, (mangled, registers, stack) in zip(names, found, strict=True)
    ]


def instructions(listing):
    """Each with the number of loops around it."""
    labels, code, loops = {}, [], {}
    for label, text in re.findall(r"^(\.L_\w+):|^\s+/\*\w+\*/\s+(.*?) ?;", listing, re.M):
        if label:
            labels[label] = len(code)
        elif not text.startswith("NOP"):
            target = re.search(r"\bBRA\b.*`\((.*)\)", text)
            if target and labels.get(target[1], len(code)) < len(code):
                loops[labels[target[1]]] = len(code)
            code.append(text)
    return [(sum(a <= i <= b for a, b in loops.items()), text) for i, text in enumerate(code)]


def per_byte(kernel):
    turns, moved = map(int, re.search(r"(\d+), (\d+)>\(", kernel.name).groups())
    return sum(turns**depth for depth, _ in kernel.code) / moved


def faults_of(kernel):
    text = "\n".join(text for _, text in kernel.code)
    faults = [fault for fault, pattern in FORBIDDEN.items() if re.search(pattern, text)]
    faults += ["a stack"] * (kernel.stack > 0)
    faults += [f"more than {MAX_REGISTERS} registers"] * (kernel.registers > MAX_REGISTERS)
    budget = MAX_PER_BYTE_OF_COMMONEST if re.search(COMMONEST, kernel.name) else MAX_PER_BYTE
    budget = next((n for name, n in OVER_BUDGET.items() if re.search(name, title(kernel))), budget)
    faults += [f"more than {budget} instructions a byte"] * (per_byte(kernel) > budget)
    # Of a global pooling, only the input is long enough for packs.
    wide = {"Global<": ["LDG"], "GlobalBackward<": ["STG"], "packs": ["LDG", "STG"]}
    for access in [a for key in wide if key in kernel.name + title(kernel) for a in wide[key]]:
        faults += [f"no 16-byte {access}"] * (not re.search(rf"\b{access}\.E\.128", text))
    return faults


def title(kernel):
    name = kernel.name.replace("torch_pool::cuda::", "").replace("torch_pool::", "")
    route, types, kind, rest = re.search(r"<(\w+)<(.*?), \(Kind\)(\d), (.*?)>", name).groups()
    if route == "Window":
        kernel_size, stride, rank, lanes = rest.split(", ")
        rest = f"{'x'.join([kernel_size] * int(rank))} at {stride}{', packs' * (lanes != '1')}"
    else:
        rest = "channels-last" if rest == "true" else "planar"
    return f"{route} {rest}, {types.replace(', ', ' to ')}, {KINDS[int(kind)]}"


def main(cubin):
    kernels = kernels_in(cubin)
    fast = sorted((kernel for kernel in kernels if "fast_kernel<" in kernel.name), key=title)
    print(f"{'kernel':<62}per byte  registers")
    for kernel in fast:
        figures = f"{per_byte(kernel):8.1f}{kernel.registers:11}"
        print(f"{title(kernel):<62}{figures}  {', '.join(faults_of(kernel))}".rstrip())
    stacks = [kernel.name for kernel in kernels if kernel.stack and "Positions<" not in kernel.name]
    print(*[f"has a stack: {name}\n" for name in stacks], sep="", end="")
    narrow = [kernel for kernel in kernels if re.search(IN_FLOAT32, kernel.name)]
    wide = {k.name for k in kernels if any(re.search(FLOAT64, text) for _, text in k.code)}
    doubles = [kernel.name for kernel in narrow if kernel.name in wide]
    print(*[f"uses float64: {name}\n" for name in doubles], sep="", end="")
    print(f"{len(fast)} fast kernels, {len(kernels) - len(fast)} others; {len(narrow)} in float32")
    return not (fast and narrow and wide) or bool(stacks + doubles) or any(map(faults_of, fast))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))

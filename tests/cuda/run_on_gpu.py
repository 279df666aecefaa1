"""Builds, tests and benchmarks the CUDA kernels, and writes a report.

It installs nothing, and uses the Python that runs it. That needs torch, numpy, setuptools, ninja
and pytest with xdist, and nvcc and compute-sanitizer on the PATH. It builds in the checkout. With
--wheel it builds nothing, and then needs no compiler.
"""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[2]
STAGES = ["build", "load", "test", "sanitize", "bench"]
SHARES = {"test": 3, "sanitize": 2, "bench": 1}  # of the time
# Those that put their tensors on `--device`.
TESTS = [
    "tests/cuda",
    *[f"tests/correctness/test_{name}.py" for name in ("autograd", "drop_in", "general", "op_db")],
    *[f"tests/correctness/test_{name}.py" for name in ("reported_faults", "robustness")],
    *[
        f"tests/correctness/test_{name}.py"
        for name in ("statistics", "fractional", "ranks", "precision", "real_inputs")
    ],
    *[f"tests/integration/test_{name}.py" for name in ("enable", "transforms")],
    "tests/kernels/test_operators.py",
    *[f"tests/filters/test_{name}.py" for name in ("ndimage", "rolling")],
]


def commands_of(stage, device):
    """Each command, with what it adds to the environment."""
    python, on_gpu = [sys.executable], device == "cuda"
    pytest = [*python, "-m", "pytest", "-q", "--tb=short", "--device", device]
    if stage == "build":
        card = "{}.{}".format(*torch.cuda.get_device_capability()) if on_gpu else "9.0"
        wanted = {"TORCH_POOL_CUDA": "1", "TORCH_CUDA_ARCH_LIST": card}
        return [([*python, "setup.py", "build_ext", "--inplace"], wanted)]
    if stage == "load":
        return [
            ([*python, "tests/kernels/check_cuda_library.py"], {}),
            ([*python, "-m", "torch_pool"], {}),
        ]
    if stage == "test":
        workers = str(min(os.cpu_count(), 12))
        return [
            (
                [*pytest, "-n", workers, *TESTS],
                {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"},
            )
        ]
    if stage == "bench":
        few = [] if on_gpu else ["--workloads", "resnet_stem"]
        return [([*python, "-m", "benchmarks", "gpu", "--device", device, *few], {})]
    checks = [*pytest, "tests/cuda/test_kernels.py"]
    # With torch's cache of memory, a read past a tensor's end would stay inside an allocation.
    sanitizer = ["compute-sanitizer", "--error-exitcode=1", "--kernel-name", "kns=torch_pool"]
    return [
        (
            [*sanitizer, f"--tool={tool}", *checks] if on_gpu else checks,
            {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
        )
        for tool in ("memcheck", "racecheck")
    ]


def beside_wheel(wheel, folder):
    """A folder to run in, with the wheel's package in place of the checkout's."""
    shutil.rmtree(folder, ignore_errors=True)
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    for name in ("tests", "benchmarks"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "pyproject.toml", folder)
    return folder.resolve()


def run(command, settings, root, log, deadline):
    """What went wrong, if anything."""
    paths = {
        "PYTHONPATH": f"{root}:{root / 'tests'}",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    print("$", *command, file=log, flush=True)
    options = {"cwd": root, "stdout": log, "stderr": log, "start_new_session": True}
    try:
        process = subprocess.Popen(command, env=os.environ | paths | settings, **options)
        return (
            process.wait(max(deadline - time.monotonic(), 0))
            and f"exit status {process.returncode}"
        )
    except FileNotFoundError:
        return f"no {command[0]}"
    except subprocess.TimeoutExpired:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return "out of time"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="stage", help=f"of {STAGES}; default: all")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "gpu", help="for the report")
    parser.add_argument("--seconds", type=float, default=560, help="for all stages together")
    parser.add_argument("--wheel", type=Path, help="test this wheel, and skip the build")
    parser.add_argument("--rehearse", action="store_true", help="do all that needs no GPU")
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - set(STAGES):
        parser.error(f"unknown stages {sorted(unknown)}; choose from {STAGES}")
    if not arguments.rehearse and not torch.cuda.is_available():
        parser.error(f"torch {torch.__version__} finds no GPU; --rehearse needs none")
    device = "cpu" if arguments.rehearse else "cuda"
    card = "no GPU (a rehearsal)" if arguments.rehearse else torch.cuda.get_device_name()
    table = [
        f"# {card}, torch {torch.__version__}\n",
        "| stage | seconds | result |",
        "|---|---|---|",
    ]
    # Whatever runs the kernels first shows that they loaded.
    wanted = set(arguments.stages or STAGES)
    wanted |= {"load"} if wanted - {"build"} else set()
    wanted -= {"build"} if arguments.wheel else set()
    stages = [stage for stage in STAGES if stage in wanted]
    root = beside_wheel(arguments.wheel, ROOT / "build" / "wheel") if arguments.wheel else ROOT
    arguments.out.mkdir(parents=True, exist_ok=True)
    deadline, details, failed = time.monotonic() + arguments.seconds, [], False
    for stage in stages:
        start, path = time.monotonic(), arguments.out / f"{stage}.log"
        # Nothing can run without the first two stages, so they take what they need. Any other
        # leaves the later ones their share of the rest, even if it hangs.
        later = sum(SHARES.get(each, 0) for each in stages[stages.index(stage) + 1 :])
        share = SHARES[stage] / (SHARES[stage] + later) if stage in SHARES else 1
        with path.open("w") as log:
            end = start + share * (deadline - start)
            faults = [run(*command, root, log, end) for command in commands_of(stage, device)]
        fault = ", ".join(filter(None, faults))
        failed |= bool(fault)
        table.append(f"| {stage} | {time.monotonic() - start:.0f} | {fault or 'passed'} |")
        lines = path.read_text(errors="replace").splitlines()
        shown = lines[-70 if fault or stage in ("load", "bench") else -2 :]
        details += [f"\n## {stage}\n", "```", *[line[:200] for line in shown], "```"]
        (arguments.out / "report.md").write_text("\n".join([*table, *details, ""]))
        if fault and stage in ("build", "load"):
            break
    print(*details, "", *table, f"\nThe report and the logs are in {arguments.out}", sep="\n")
    return failed


if __name__ == "__main__":
    sys.exit(main())

"""Prints Markdown tables. Results are checked before they are timed; run nothing else meanwhile."""

import argparse
import re
import runpy
from dataclasses import replace

import torch

from benchmarks import (
    against_peers,
    against_torch,
    arrays,
    chart,
    cores,
    enabled,
    exported,
    family,
    filters,
    gpu,
    models,
    peers,
    ranks,
    routes,
    scaling,
    sweep,
    window_statistics,
)
from benchmarks.layers import BY_NAME, SETS
from benchmarks.workloads import Workload

SUITES = [
    "torch",
    "enabled",
    "enabled-sweep",
    "peers",
    "routes",
    "family",
    "options",
    "filters",
    "ranks",
    "statistics",
    "ndimage",
    "rolling",
    "scaling",
    "cores",
    "overhead",
    "models",
    "compiled",
    "onnx",
    "sweep",
    "gpu",
]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="suite", help=f"of {SUITES}; default: torch, or on CUDA gpu")
    add("--set", choices=list(SETS), default="layers", help="for `torch`, `enabled` and `peers`")
    add("--others", action="store_const", const="others", dest="set", help="--set others")
    add("--workloads", nargs="+", metavar="NAME", help="of any set; names or regular expressions")
    add("--peers", nargs="+", choices=peers.installed(), default=peers.installed())
    add("--batch", type=int, help="in place of the workloads' own batch sizes")
    add("--device", default="cpu", help="say cuda; the peers run on the CPU only")
    add("--threads", type=int, default=torch.get_num_threads())
    add("--chart", metavar="PNG", help="where `peers` draws its chart")
    return parser


def _matching(pattern: str) -> list[Workload]:
    if pattern in BY_NAME:
        return [BY_NAME[pattern]]
    return [workload for name, workload in BY_NAME.items() if re.search(pattern, name)]


def main() -> None:
    parser = _parser()
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suites {sorted(unknown)}; choose from {SUITES}")
    workloads = [] if arguments.workloads else SETS[arguments.set]
    for pattern in arguments.workloads or []:
        workloads += _matching(pattern) or parser.error(f"no workload matches {pattern!r}")
    if arguments.batch:
        workloads = [replace(w, shape=(arguments.batch, *w.shape[1:])) for w in workloads]
    torch.manual_seed(0)
    torch.set_num_threads(arguments.threads)
    runpy.run_module("torch_pool", run_name="__main__")

    for suite in arguments.suites or ["torch" if arguments.device == "cpu" else "gpu"]:
        if suite == "torch":
            against_torch.run(workloads, arguments.device)
        elif suite == "enabled":
            enabled.run(workloads, arguments.device)
        elif suite == "gpu":
            gpu.run(workloads if arguments.workloads else gpu.LAYERS, arguments.device)
        elif suite == "routes":
            routes.run(workloads if arguments.workloads else routes.WORKLOADS)
        elif suite == "peers":
            results = against_peers.run(workloads, arguments.peers)
            if arguments.chart:
                chart.draw(results, arguments.chart)
        else:
            {
                "family": family.run_family,
                "options": family.run_options,
                "filters": filters.run,
                "ranks": ranks.run,
                "statistics": window_statistics.run,
                "ndimage": arrays.run_ndimage,
                "rolling": arrays.run_rolling,
                "scaling": scaling.run,
                "cores": cores.run,
                "overhead": scaling.run_overhead,
                "models": models.run,
                "compiled": models.run_compiled,
                "onnx": exported.run,
                "sweep": sweep.run,
                "enabled-sweep": enabled.run_sweep,
            }[suite](arguments.device)


if __name__ == "__main__":
    main()

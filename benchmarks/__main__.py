"""Prints Markdown tables. Results are checked before they are timed; run nothing else meanwhile."""

import argparse
import runpy

import torch

from benchmarks import against_peers, against_torch, chart, family, models, scaling
from benchmarks.workloads import BY_NAME, NETWORKS, OTHERS

SUITES = ["torch", "peers", "family", "options", "scaling", "overhead", "models"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"of {SUITES}; default: torch")
    parser.add_argument("--workloads", nargs="+", choices=list(BY_NAME), metavar="NAME")
    parser.add_argument("--others", action="store_true", help="shapes of no particular network")
    parser.add_argument("--device", default="cpu", help="say cuda; the peers run on the CPU only")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--chart", metavar="PNG", help="where `peers` draws its chart")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suites {sorted(unknown)}; choose from {SUITES}")
    workloads = [BY_NAME[name] for name in arguments.workloads or []]
    workloads = workloads or (OTHERS if arguments.others else NETWORKS)
    torch.manual_seed(0)
    torch.set_num_threads(arguments.threads)
    runpy.run_module("torch_pool", run_name="__main__")

    for suite in arguments.suites or ["torch"]:
        if suite == "torch":
            against_torch.run(workloads, arguments.device)
        elif suite == "peers":
            gains = against_peers.run(workloads)
            if arguments.chart:
                chart.draw(gains, arguments.chart)
        else:
            {
                "family": family.run_family,
                "options": family.run_options,
                "scaling": scaling.run,
                "overhead": scaling.run_overhead,
                "models": models.run,
            }[suite](arguments.device)


if __name__ == "__main__":
    main()

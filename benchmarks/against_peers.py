"""Ours, from either layout, beside the best peer for each figure."""

import torch

from benchmarks import peers
from benchmarks.timing import Call, check, figures, heading, milliseconds, passes, row, summary
from benchmarks.workloads import LAYOUTS, Workload
from torch_pool import functional

Gains = dict[str, dict[str, list[float]]]  # by layout, then workload: forward, and both passes


def _measure(workload: Workload) -> dict[tuple[str, int], float]:
    input = torch.randn(workload.shape)
    expected = [call() for call in peers.eager(workload, input)["torch, default"]]
    calls: dict[tuple[str, int], Call] = {}
    for layout, lay_out in LAYOUTS.items():
        for figure, call in enumerate(passes(workload.function(functional), lay_out(input))):
            check(call(), expected[figure])
            calls[layout, figure] = call
    for peer in peers.IN_TORCH:
        for name, both in peer(workload, input).items():
            for figure, call in enumerate(both):
                if peers.is_right(f"{name} on {workload.name}", call, expected[figure]):
                    calls[name, figure] = call
    times = milliseconds(calls)
    for name, reorders in (("ONNX Runtime", False), ("ONNX Runtime, blocked", True)):
        with peers.onnx_runtime(workload, input, reorders) as call:
            if peers.is_right(f"{name} on {workload.name}", call, expected[0]):
                times |= milliseconds({(name, 0): call})
    return times


def run(workloads: list[Workload]) -> Gains:
    heading(
        "Against the best peer: ms, forward / forward + backward",
        *("workload", "best peer", "its time"),
        *[column for layout in LAYOUTS for column in (f"ours, {layout}", "speed-up")],
    )
    gains: Gains = {layout: {} for layout in LAYOUTS}
    for workload in workloads:
        times = _measure(workload)
        best = [
            min(
                (time, name)
                for (name, f), time in times.items()
                if f == figure and name not in LAYOUTS
            )
            for figure in (0, 1)
        ]
        cells = []
        for layout in LAYOUTS:
            ours = [times[layout, figure] for figure in (0, 1)]
            gains[layout][workload.name] = [best[f][0] / ours[f] for f in (0, 1)]
            cells += [figures(ours), figures(gains[layout][workload.name], "x")]
        names = " / ".join(dict.fromkeys(name for _, name in best))
        row(workload.name, names, figures(time for time, _ in best), *cells)
    for layout, by_workload in gains.items():
        summary(f"From the {layout} layout", [g for both in by_workload.values() for g in both])
    return gains

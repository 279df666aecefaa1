"""torch's own functions with `enable` off and on: the layers, and the sweep's random calls."""

import statistics

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks import sweep
from benchmarks.random_calls import Case
from benchmarks.timing import Pool, check, figures, heading, off_and_on, passes, row, switch_for
from benchmarks.workloads import LAYOUTS, Workload


def gains_of(pool: Pool, input: Tensor, rounds: int, seconds: float) -> list[float]:
    """Forward and, for floats, with backward."""
    calls = list(passes(pool, input)) if input.is_floating_point() else [lambda: pool(input)]
    for call in calls if input.element_size() != 2 else []:  # torch's sums of halves are rough
        expected = call()
        with switch_for(input):
            check(call().nan_to_num(-1), expected.nan_to_num(-1))
    return [off / on for off, on in off_and_on(calls, input, rounds, seconds)]


def _gains_of_case(case: Case, device: str) -> list[float]:
    input, pool = case.input(device), case.function(F)
    try:
        pool(input)
    except RuntimeError:
        return []
    return gains_of(pool, input, 3, 0.005)


def run(workloads: list[Workload], device: str) -> None:
    heading("Under `enable`: speed-up, forward / forward + backward", "workload", *LAYOUTS)
    columns: list[list[list[float]]] = [[] for _ in LAYOUTS]
    for workload in workloads:
        input = torch.randn(workload.shape, device=device)
        for column, lay_out in zip(columns, LAYOUTS.values(), strict=True):
            column.append(gains_of(workload.function(F), lay_out(input), 3, 0.01))
        row(workload.name, *[figures(column[-1], "x") for column in columns])
    for label, summary in (("geometric mean", statistics.geometric_mean), ("least", min)):
        row(label, *[figures(map(summary, zip(*each, strict=True)), "x") for each in columns])


def run_sweep(device: str) -> None:
    for group in sweep.DROP_IN:
        sweep.run_group(group, device, _gains_of_case)

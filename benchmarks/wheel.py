"""Times the layers on a wheel beside the checkout's own build: python -m benchmarks.wheel WHEEL

Two builds cannot load into one process, so each has its own, and they take turns.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import torch

from benchmarks.layers import BY_NAME, SETS
from benchmarks.timing import ROUNDS, figures, heading, milliseconds, passes, row, summary
from benchmarks.workloads import LAYOUTS
from torch_pool import functional


def serve() -> None:
    """Answers each line that names a layer and a layout with its times."""
    print(functional.__file__, flush=True)
    known = None
    for line in sys.stdin:
        if line != known:
            name, layout = line.split()
            input = LAYOUTS[layout](torch.randn(BY_NAME[name].shape))
            known, calls = line, passes(BY_NAME[name].function(functional), input)
        print(*milliseconds(dict(enumerate(calls)), 1, 0.02).values(), flush=True)


class Build:
    def __init__(self, folder: Path) -> None:
        paths = [str(folder), str(Path(__file__).parents[1])]
        code = f"import sys; sys.path[:0] = {paths}; from benchmarks.wheel import serve; serve()"
        command, pipe = [sys.executable, "-c", code], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)
        assert Path(self.answer()).is_relative_to(folder)

    def answer(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline()

    def times(self, name: str, layout: str) -> list[float]:
        print(name, layout, file=self.process.stdin)
        return [float(time) for time in self.answer().split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel")
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(parser.parse_args().wheel).extractall(folder)
        builds = [Build(Path(folder)), Build(Path(__file__).parents[1])]
        heading("The wheel's time over ours, forward / forward + backward", "layer", *LAYOUTS)
        ratios: dict[str, list[float]] = {layout: [] for layout in LAYOUTS}
        for workload in SETS["layers"]:
            for layout in LAYOUTS:
                best = [[math.inf] * 2] * 2
                for _ in range(ROUNDS):
                    best = [
                        list(map(min, times, build.times(workload.name, layout)))
                        for times, build in zip(best, builds, strict=True)
                    ]
                ratios[layout] += [a / b for a, b in zip(*best, strict=True)]
            row(workload.name, *(figures(found[-2:], "x") for found in ratios.values()))
        for layout, found in ratios.items():
            summary(layout, found)


if __name__ == "__main__":
    main()

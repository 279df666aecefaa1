"""What `profile` found, and how it prints."""

from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    kept_bytes: int


class Call(NamedTuple):
    module: str
    operator: str
    shape: tuple[int, ...]
    window: str
    torchs: Cost
    ours: Cost


def _size(count: int) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def _costs(torchs: Cost, ours: Cost) -> list[str]:
    times = [f"{1e3 * cost.seconds:.3f}" for cost in (torchs, ours)]
    return [*times, _size(torchs.kept_bytes), _size(ours.kept_bytes)]


def _total(costs: list[Cost]) -> Cost:
    return Cost(sum(cost.seconds for cost in costs), sum(cost.kept_bytes for cost in costs))


class Report:
    """Prints as a table."""

    def __init__(self, calls: list[Call], seconds: float, with_backward: bool) -> None:
        self._calls, self._seconds, self._with_backward = calls, seconds, with_backward

    def __repr__(self) -> str:
        passes = "forward and backward" if self._with_backward else "forward only"
        whole = (
            f"The whole call, {passes}, takes {1e3 * self._seconds:.3f} ms with torch's pooling."
        )
        if not self._calls:
            return f"{whole}\nIt makes no pooling call that torch_pool.enable() would take."
        torchs = _total([call.torchs for call in self._calls])
        ours = _total([call.ours for call in self._calls])
        rows = [
            ["module", "call", "input", "window", "torch ms", "our ms", "torch keeps", "we keep"],
            *[
                [c.module, c.operator, "x".join(map(str, c.shape)), c.window, *_costs(*c[-2:])]
                for c in self._calls
            ],
            ["total", "", "", "", *_costs(torchs, ours)],
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = [
            "  ".join(f"{text:{'<' if i < 4 else '>'}{widths[i]}}" for i, text in enumerate(row))
            for row in rows
        ]
        share = min(torchs.seconds / self._seconds, 1)  # the calls were timed apart from the whole
        gain = 1 / (1 - share + share * ours.seconds / torchs.seconds)
        verdict = f"Pooling's share is {share:.1%}. With torch_pool.enable(), expect {gain:.2f}x."
        return "\n".join([*table, "", whole, verdict])

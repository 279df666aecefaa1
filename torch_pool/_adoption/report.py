"""What `profile` found, and how it prints."""

from typing import NamedTuple


class Call(NamedTuple):
    module: str
    operator: str
    shape: tuple[int, ...]
    window: str
    seconds: tuple[float, float] | None  # torch's and ours, if it could be timed apart
    saved_bytes: int  # by `convert`
    why_it_stays: str | None


def _size(count: int) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def _row(call: Call) -> list[str]:
    times = [f"{1e3 * each:.3f}" for each in call.seconds] if call.seconds else ["-", "-"]
    shape = "x".join(map(str, call.shape))
    return [call.module, call.operator, shape, call.window, *times, _size(call.saved_bytes)]


class Report:
    """Prints as a table."""

    def __init__(
        self, calls: list[Call], seconds: float, with_backward: bool, on_cuda: bool
    ) -> None:
        self._calls, self._seconds, self._with_backward = calls, seconds, with_backward
        self._on_cuda = on_cuda

    def __repr__(self) -> str:
        passes = "forward and backward" if self._with_backward else "forward only"
        whole = (
            f"The whole call, {passes}, takes {1e3 * self._seconds:.3f} ms with torch's pooling."
        )
        if not self._calls:
            return f"{whole}\nIt makes no pooling call of torch's."
        torchs, ours = (sum(c.seconds[i] for c in self._calls if c.seconds) for i in (0, 1))
        saved = sum(call.saved_bytes for call in self._calls)
        rows = [
            ["module", "call", "input", "window", "torch ms", "our ms", "convert saves"],
            *map(_row, [*self._calls, Call("total", "", (), "", (torchs, ours), saved, None)]),
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = [
            "  ".join(f"{text:{'<' if i < 4 else '>'}{widths[i]}}" for i, text in enumerate(row))
            for row in rows
        ]
        share = min(torchs / self._seconds, 1)  # the calls were timed apart from the whole
        gain = 1 / (1 - share + share * ours / torchs) if torchs else 1
        switch = 'torch_pool.enable(["cpu", "cuda"])' if self._on_cuda else "torch_pool.enable()"
        verdict = f"Pooling's share is {share:.1%}. With {switch}, expect {gain:.2f}x."
        if self._on_cuda:
            verdict += "\nA bare torch_pool.enable() leaves the pooling on a GPU alone."
        staying = dict.fromkeys(
            f"{c.operator}{'' if c.module == '-' else f' in {c.module}'} stays with torch: "
            f"{c.why_it_stays}."
            for c in self._calls
            if c.why_it_stays
        )
        return "\n".join([*table, "", whole, verdict, *staying])

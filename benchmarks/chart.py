"""Draws the speed-ups over the best peer."""

from benchmarks.against_peers import PASSES, Figure
from benchmarks.workloads import LAYOUTS

_TICKS = [0.5, 0.7, 1, 1.5, 2, 3, 5, 10, 30, 100]


def draw(results: list[Figure], path: str) -> None:
    """Each curve is one layout's workloads, sorted from the worst to the best."""
    import matplotlib.figure

    chart = matplotlib.figure.Figure(figsize=(9, 3.8), layout="constrained")
    panels = chart.subplots(1, len(PASSES), sharey=True)
    for panel, passes in zip(panels, PASSES, strict=True):
        panel.set(title=passes, yscale="log", xlabel="workloads, from the worst to the best")
        panel.set_yticks(_TICKS, [f"{tick}x" for tick in _TICKS])
        panel.minorticks_off()
        for layout in LAYOUTS:
            gains = sorted(f.gain for f in results if (f.layout, f.passes) == (layout, passes))
            panel.plot(range(1, len(gains) + 1), gains, ".-", label=f"from the {layout} layout")
        panel.axhline(1, color="black", linewidth=1)
        panel.grid(axis="y", alpha=0.3)
    every = [1.0, *[f.gain for f in results]]
    panels[0].set(ylabel="speed-up over the best peer", ylim=(min(every) / 1.1, max(every) * 1.1))
    panels[0].legend()
    chart.savefig(path, dpi=100)

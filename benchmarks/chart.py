"""Draws the speed-ups over the best peer."""

from benchmarks.against_peers import Gains


def draw(gains: Gains, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5.2), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for index, (panel, title) in enumerate(
        zip(panels, ("forward", "forward + backward"), strict=True)
    ):
        for shift, (layout, by_workload) in zip((-0.2, 0.2), gains.items(), strict=True):
            places = [place + shift for place in range(len(by_workload))]
            lengths = [both[index] - 1 for both in by_workload.values()]
            panel.barh(places, lengths, 0.4, left=1, label=f"from the {layout} layout")
            panel.set_yticks(range(len(by_workload)), list(by_workload))
        panel.axvline(1, color="black", linewidth=1)
        panel.set(title=title, xscale="log", xlabel="speed-up over the best peer")
        panel.set_xticks(
            [0.5, 1, 2, 5, 10, 30, 100], ["0.5x", "1x", "2x", "5x", "10x", "30x", "100x"]
        )
        panel.grid(axis="x", alpha=0.3)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(path, dpi=100)

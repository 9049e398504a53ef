"""SVG plots: latency by queue depth, and latency and bandwidth by size."""

from dataclasses import dataclass
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from .contenders import FLOOR
from .results import PLACEMENTS, Results


@dataclass(frozen=True)
class Panel:
    family: str
    title: str
    x_label: str
    bandwidth: bool = False


PLOTS = {
    "depth": [
        Panel("posted", "8 B behind posted receives", "entries"),
        Panel("wildcard", "8 B behind wildcard receives", "entries"),
        Panel("unexpected", "8 B behind unexpected messages", "entries"),
    ],
    "size": [Panel("latency", "Latency", "bytes"), Panel("stream", "Stream", "bytes", bandwidth=True)],
}


def _points(results: Results, panel: Panel, contender: str, placement: str) -> list[tuple[int, float]]:
    points = []
    for case in results.cells:
        family, _, number = case.partition("/")
        time = results.time(case, contender, placement)
        if family == panel.family and time and int(number):
            points.append((int(number), int(number) / time if panel.bandwidth else time))
    return points


def _draw(results: Results, panels: list[Panel], placement: str, path: Path) -> None:
    figure = Figure(figsize=(1.5 + 3.4 * len(panels), 3.4), layout="constrained")
    legend = {}
    row = figure.subplots(1, len(panels), sharey=not any(panel.bandwidth for panel in panels))
    for axes, panel in zip(row, panels):
        for index, (name, rivals) in enumerate(results.contenders.items()):
            if points := _points(results, panel, name, placement):
                colour, style = ("grey", ":") if name == FLOOR else (f"C{index}", "o-")
                (legend[name],) = axes.plot(
                    *zip(*points),
                    style,
                    color=colour,
                    markersize=3,
                    linewidth=2.6 if rivals else 1.1,
                    zorder=3 if rivals else 2,
                )
        axes.set(
            title=panel.title,
            xlabel=panel.x_label,
            ylabel="GB/s" if panel.bandwidth else "latency, ns",
            xscale="log",
            yscale="log",
        )
        axes.grid(alpha=0.3)
    if legend:
        row[-1].legend(
            legend.values(), legend.keys(), loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False
        )
        # So that the same figures give the same file.
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": "weft"}):
            figure.savefig(path, metadata={"Date": None})


def draw_all(results: Results, directory: Path) -> None:
    for placement in PLACEMENTS:
        for name, panels in PLOTS.items():
            path = directory / f"{results.group}-{name}-{placement}.svg"
            # An earlier run may have seen a placement that this one did not.
            path.unlink(missing_ok=True)
            if results.cases(placement):
                _draw(results, panels, placement, path)

"""Draws the pipeline benchmark's rates as a bar chart."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

_SIDES = {
    "": ("nextclick", "#1f6feb"),
    "quix_": ("Quix Streams", "#8b949e"),
    "plain_faust_": ("plain Faust", "#c4cad1"),
}


def draw(figures: Mapping[str, Any], path: Path) -> None:
    jobs = {"": figures["log"], "shop_": f"generated shop of {figures['shop_items']:,} items"}
    jobs |= {"unranked_": f"{figures['log']}, ranking off"}
    jobs = {job: title for job, title in jobs.items() if f"{job}events_per_second" in figures}
    figure = Figure((8, 1.3 * len(jobs) + 0.5), layout="constrained")
    panels = figure.subplots(len(jobs), sharex=True, squeeze=False)[:, 0]
    for axes, (job, title) in zip(panels, jobs.items(), strict=True):
        for side, (name, colour) in _SIDES.items():
            if (key := f"{job}{side}events_per_second") in figures:
                rate, least, most = (figures[key + end] for end in ("", "_min", "_max"))
                bars = axes.barh(name, rate, xerr=[[rate - least], [most - rate]], color=colour, capsize=3)
                axes.bar_label(bars, [f"{rate:,.0f}"], padding=5)
        axes.set_title(title, loc="left", fontsize=11)
        axes.invert_yaxis()
        axes.margins(x=0.12)
        axes.spines[["top", "right"]].set_visible(False)
        axes.xaxis.set_major_formatter("{x:,.0f}")
    panels[-1].set_xlabel(f"events a second, one worker: median and range of {figures['runs']} runs")
    figure.savefig(path, dpi=110)

"""The results as a picture: how many times faster than each peer, row by row."""

import math
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from bench.case import FASTEST
from bench.measure import Row
from bench.report import times

MARKERS = "osD^vP<X>*d1"  # not ten, or they would repeat along with the colours


def plot(rows: list[Row], title: str, path: Path) -> None:
    figure = Figure(figsize=(11, 2 + 0.26 * len(rows)), layout="constrained")
    axes = figure.subplots()
    peers = dict.fromkeys(name for row in rows for name, one in row.timings.items() if one.is_peer)
    for index, peer in enumerate(peers):
        ratios = [row.ratio(peer) or math.nan for row in rows]
        marker = MARKERS[index % len(MARKERS)]
        axes.scatter(ratios, range(len(rows)), s=24, marker=marker, label=peer, zorder=3)
    for y, row in enumerate(rows):
        if ratio := row.ratio(FASTEST):
            axes.barh(y, ratio - 1, left=1, height=0.7, color="#dde6f0" if ratio > 1 else "#f5d0cc")
            label = f" {times(ratio)}"
            axes.text(1, y, label, va="center", fontsize=8, transform=axes.get_yaxis_transform())
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}x"))
    axes.set_xlabel("peer's time / boxops' time (the bar and the number: the fastest peer)")
    axes.set_yticks(range(len(rows)), [row.name for row in rows], fontsize=8)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(axis="x", alpha=0.3)
    axes.set_title(title, fontsize=10)
    if peers:
        figure.legend(loc="outside lower center", ncols=6, fontsize=8, frameon=False)
    figure.savefig(path, dpi=130)

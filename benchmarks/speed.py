"""Every speed benchmark on one machine, as Markdown tables, with a plot of the comparisons with peers."""

from __future__ import annotations

import argparse

import matplotlib.pyplot as plt
import speed_breadth
import speed_least_squares
import speed_panels
import speed_penalized
import speed_unpenalized
from matplotlib.axes import Axes

Times = dict[str, dict[str, float]]


def draw_ratios(axes: Axes, times: Times, own: str, peers: list[str], title: str) -> None:
    shapes = [shape for shape in times if own in times[shape]]
    for peer, marker in zip(peers, "osD^v", strict=False):
        rows = [row for row, shape in enumerate(shapes) if peer in times[shape]]
        ratios = [times[shapes[row]][peer] / times[shapes[row]][own] for row in rows]
        axes.plot(ratios, rows, marker, label=peer)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="peer's time ÷ ours", title=title, ylim=(len(shapes) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(shapes)), shapes)
    axes.grid(axis="x", alpha=0.3)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3, frameon=False)


def plot(fits: Times, paths: Times, target: str) -> None:
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    peers = ["adaHuber", "scikit-learn", "quantes", "MASS::rlm", "statsmodels"]
    draw_ratios(left, fits, "tuning-free", peers, 'fit(tau="tuning-free")')
    draw_ratios(right, paths, "ahuber_cpp", ["hdhuber", "hqreg", "skglm"], "fit_path, 100 alphas")
    figure.savefig(target, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="folder of the wide tables")
    parser.add_argument(
        "--every-peer", action="store_true", help="run the slow peers on the large shapes too"
    )
    parser.add_argument("--plot", help="where to save the plot")
    settings = parser.parse_args()
    speed_least_squares.main()
    fit_times = speed_unpenalized.main(settings.every_peer)
    path_times = speed_penalized.main(
        ["--data", settings.data] * bool(settings.data) + ["--every-peer"] * settings.every_peer
    )
    if settings.plot:
        plot(fit_times, path_times, settings.plot)
    speed_breadth.main(settings.data)
    speed_panels.main()

"""Draws the README's pictures into docs/pictures/. It needs Graphviz, and matplotlib for the chart.

python tools/draw_pictures.py                  # a graph before and after fusion
python tools/draw_pictures.py times.json       # also the chart, from what `python -m benchmarks programs --save` wrote
"""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import sdfg

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))  # the benchmarks are not installed

COLOURS = {"sdfg": "#1f6fd0", "numpy": "#8a8f98", "torch": "#e07b22", "jax": "#2f9e62"}
OTHER_COLOUR = "#a347ba"


def draw_fusion(folder, kind):
    builder = sdfg.Builder("softmax")
    e = np.exp(builder.input("x", "float32", sdfg.symbols("M N")))
    builder.output("y", e / e.sum(axis=1, keepdims=True))
    graph = builder.finish()
    for name, form in (("before", sdfg.expand), ("after", sdfg.optimize)):
        without_paths = sdfg.loads(sdfg.dumps(replace(form(graph), name=name), sources=False))
        sdfg.draw(without_paths, folder / f"fusion-{name}.{kind}")


def draw_chart(files, suite, path):
    """For each case, how many times as long as sdfg each peer takes. Every case that sdfg ran is shown."""
    import matplotlib.pyplot as plt

    from benchmarks.report import duration
    from benchmarks.systems import SYSTEMS

    times = {
        system: {case: found["seconds"] for case, found in cases.items() if "seconds" in found}
        for saved in files
        for system, cases in saved.get(suite, {}).items()
    }
    if "sdfg" not in times:
        sys.exit(f"the files hold no times of sdfg for the suite {suite}")
    ours = times["sdfg"]
    peers = {system: found for system, found in times.items() if SYSTEMS[system].peer}
    ratios = {
        system: {case: found[case] / ours[case] for case in ours if case in found} for system, found in peers.items()
    }
    cases = sorted(ours, key=lambda case: min((each[case] for each in ratios.values() if case in each), default=0))

    plt.rcParams.update({"font.size": 9, "svg.hashsalt": "sdfg", "axes.spines.top": False, "axes.spines.right": False})
    figure, axes = plt.subplots(figsize=(8.5, 1.4 + 0.21 * len(cases)), layout="constrained")
    for (system, found), marker in zip(ratios.items(), "osD^vP", strict=False):
        rows = [cases.index(case) for case in found]
        axes.scatter(
            list(found.values()), rows, s=22, c=COLOURS.get(system, OTHER_COLOUR), marker=marker, label=system, zorder=3
        )
    axes.axvline(1, color=COLOURS["sdfg"], label="sdfg")
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(plt.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.set_yticks(range(len(cases)), [f"{case} ({duration(ours[case])})" for case in cases])
    axes.set_ylim(-0.7, len(cases) - 0.3)
    axes.grid(color="#e4e4e4")
    limits = files[-1]["limits"]
    machine = f"{limits['cpu']}, {limits['threads']} threads"
    axes.set_xlabel(f"time over sdfg's, which is in brackets: right of the line, sdfg is faster\n{machine}")
    figure.legend(loc="outside upper right", ncols=len(ratios) + 1, frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "times", nargs="*", type=Path, help="the benchmarks' saved JSON; of two times, the later file's counts"
    )
    parser.add_argument("--suite", default="programs")
    parser.add_argument("--folder", type=Path, default=ROOT / "docs" / "pictures")
    parser.add_argument("--format", choices=("svg", "png"), default="svg")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    draw_fusion(options.folder, options.format)
    if options.times:
        draw_chart(
            [json.loads(path.read_text()) for path in options.times],
            options.suite,
            options.folder / f"benchmark.{options.format}",
        )


if __name__ == "__main__":
    main()

"""Test AUC after training on a few students with `all_students`. Every history is cut at 200 answers.

python benchmarks/class_size.py data/assist2015 data/logs/assist2009.csv.gz --sizes 30 --draws 3
python benchmarks/class_size.py data/assist2015 --sizes 0,3,10,30,100,300,1000 \
    --models sparsekt-adaptive,elo,bkt,dkt,akt --figure docs/images/class-size.png
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import sparsekt
from sparsekt.data.log import TEST
from sparsekt.evaluation.protocols import assign_folds
from sparsekt.models.registry import MODELS


def scores(log, sizes, models, draws):
    folds, lengths = assign_folds(log), np.diff(log.offsets)
    student = np.repeat(np.arange(len(folds)), lengths)
    early = np.arange(len(log)) - log.offsets[student] < 200
    test = log.subset(early & (folds[student] == TEST))
    for draw in range(draws):
        order = np.random.default_rng(draw).permutation(np.flatnonzero(folds >= 0))
        for size in sizes:
            for model in models:
                if not size and not MODELS[model].starts_ready:
                    continue
                try:
                    pupils = log.subset(early & np.isin(student, order[:size]))
                    tracer = sparsekt.train(pupils, model, all_students=True, progress=False) if size else None
                except sparsekt.InputError:  # too few students to validate on
                    continue
                yield {"students": size, "model": model, "auc": (tracer or sparsekt.init(model)).evaluate(test).auc}


def draw_figure(table, path):
    from matplotlib.figure import Figure

    logs = table.index.unique("log")
    figure = Figure((4.4 * len(logs) + 1.6, 3.4), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(logs), squeeze=False)[0], logs, strict=True):
        for model, aucs in table.loc[name].items():
            axes.plot(aucs.dropna(), marker="o", markersize=4, label=model)
        axes.set_xscale("symlog", linthresh=3, linscale=0.5)
        axes.set_xticks(sizes := table.loc[name].index, [f"{size:,}" for size in sizes])
        axes.set(title=name, xlabel="Students trained on", ylabel="Test AUC")
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--sizes", default="30")
    parser.add_argument("--models", default="sparsekt-adaptive,elo")
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--figure", type=Path)
    options = parser.parse_args()
    sizes, models = [int(size) for size in options.sizes.split(",")], options.models.split(",")
    rows = [
        {"log": path.name.split(".")[0]} | row
        for path in options.logs
        for row in scores(sparsekt.read_log(path), sizes, models, options.draws)
    ]
    table = pd.DataFrame(rows).pivot_table("auc", ["log", "students"], "model")[models]
    print(table.round(4), table.groupby("students").mean().round(4), sep="\n\n")
    if options.figure:
        draw_figure(table, options.figure)


if __name__ == "__main__":
    main()

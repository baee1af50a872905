"""Compare three models on two folds, and print the paper's table. Put a real log in place of the simulated one."""

from pathlib import Path

import sparsekt

log = sparsekt.simulate(students=100, answers=6000).answers
results = sparsekt.benchmark(
    {"class": log}, "results", models=["dkt", "sparsekt-topk", "sparsekt-adaptive"], folds=[0, 1]
)
print(Path("results/table.md").read_text(encoding="utf-8"))
print("Best:", results.groupby("model").auc.mean().idxmax())

"""A benchmark's tables, in Markdown and LaTeX, fit to go into a paper as they are."""

import re
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from sparsekt.data.log import FOLDS
from sparsekt.experiments.results.differences import LEVEL
from sparsekt.experiments.results.published import Figures
from sparsekt.experiments.runs import DONE, FAILED

DASH = "–"
_MARKS = {"win": "↑", "loss": "↓"}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", DASH: "--"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"} | {char: "\\" + char for char in "&%$#_{}"}
_LATEX |= {"↑": r"$\uparrow$", "↓": r"$\downarrow$", "[": "{[}", "*": "{*}"}


class Bold(str):
    """The best cell of a column."""


class Metric(NamedTuple):
    column: str  # of the results
    title: str
    best: Callable[..., float]
    digits: int
    spread: bool = True


class Table(NamedTuple):
    rows: list[list[str]]  # the first is the header
    note: str = ""


AUC, ACCURACY = Metric("auc", "AUC", max, 4), Metric("accuracy", "Accuracy", max, 4)
_OTHERS = (
    Metric("rmse", "RMSE", min, 4),
    Metric("log_loss", "Log loss", min, 4),
    Metric("parameters", "Parameters", min, 0, spread=False),
    Metric("training_seconds", "Training, s", min, 2, spread=False),
    Metric("scoring_seconds", "Scoring, s", min, 3, spread=False),
)
TABLES = {"table": (AUC, ACCURACY)} | {metric.column: (metric,) for metric in (AUC, ACCURACY, *_OTHERS)}
_FOLDS_NOTE = re.compile(r" \(\d+ folds?\)")


def summarise(
    results: pd.DataFrame, metrics: tuple[Metric, ...], gaps: pd.DataFrame, published: dict[str, Figures]
) -> Table:
    """A row for each model, with the mean ± standard deviation over its runs (dividing by their number, as pyKT does).

    `gaps` are the `differences` from the reference.
    """
    models = list(results.model.unique())
    columns = [[metrics[0].title if len(metrics) == 1 else "Model", *models]]
    for metric in metrics:
        for dataset, runs in results.groupby("dataset", sort=False):
            verdicts = gaps[gaps.dataset == dataset].set_index("model").verdict if metric is AUC else pd.Series()
            title = dataset if len(metrics) == 1 else f"{metric.title} {dataset}"
            columns.append([title, *_column([runs[runs.model == model] for model in models], metric, verdicts)])
            if metric in (AUC, ACCURACY) and (figures := published.get(dataset)):
                theirs = (f"{figures[model][metric is ACCURACY]:.4f}" if model in figures else DASH for model in models)
                columns.append(["Published", *theirs])
    note = ""
    if AUC in metrics and len(gaps):
        counts = gaps.groupby("model").verdict.agg(
            lambda own: "/".join(str(sum(own == v)) for v in ("win", "tie", "loss"))
        )
        columns.append(["Win/tie/loss", *(counts.get(model, DASH) for model in models)])
        note = (
            f"↑ and ↓: AUC above or below that of {gaps.reference.iloc[0]}, at the {LEVEL:.0%} level, Holm-corrected."
        )
    return Table([list(row) for row in zip(*columns, strict=True)], note)


def _column(by_model: list[pd.DataFrame], metric: Metric, verdicts: pd.Series) -> list[str]:
    cells, means = [], []
    for runs in by_model:
        done = runs[(runs.status == DONE) & runs[metric.column].notna()]
        values, folds = done[metric.column].astype(float), done.fold.nunique()
        means.append(round(values.mean(), metric.digits))
        if values.empty:
            cells.append(FAILED if (runs.status == FAILED).any() else DASH)
            continue
        cell = f"{values.mean():,.{metric.digits}f}"
        if metric.spread:
            cell += f" ± {values.std(ddof=0):.{metric.digits}f}" * (len(values) > 1)
            cell += f" ({folds} fold{'s' * (folds > 1)})" * (folds != FOLDS)
        mark = _MARKS.get(verdicts.get(done.model.iloc[0]))
        cells.append(f"{cell} {mark}" if mark else cell)
    scores = [mean for mean in means if not pd.isna(mean)]
    best = metric.best(scores) if len(scores) > 1 else None
    return [Bold(cell) if mean == best else cell for cell, mean in zip(cells, means, strict=True)]


def _with_folds_in_header(column: tuple[str, ...]) -> list[str]:
    """A number of folds that all cells share is said once."""
    header, *cells = column
    notes = {"".join(_FOLDS_NOTE.findall(cell)) for cell in cells if cell not in (DASH, FAILED)}
    if len(notes) != 1:
        return list(column)
    note = notes.pop()
    return [header + note, *(type(cell)(cell.replace(note, "")) for cell in cells)]


def markdown(table: Table) -> str:
    def text(cell: str) -> str:
        escaped = re.sub(r"([\\|*_`<>\[\]$&])", r"\\\1", " ".join(cell.split()))
        return f"**{escaped}**" if isinstance(cell, Bold) else escaped

    rows = [list(map(text, row)) for row in table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in rows)
    return f"{lines}\n{text(table.note)}\n" if table.note else lines


def latex(table: Table) -> str:
    """A tabular that shrinks to the line's width if it must. It needs the packages booktabs and graphicx."""

    def text(cell: str) -> str:
        escaped = " ".join(cell.split()).translate(str.maketrans(_LATEX))
        return rf"\textbf{{{escaped}}}" if isinstance(cell, Bold) else escaped

    rows = zip(*map(_with_folds_in_header, zip(*table.rows, strict=True)), strict=True)
    header, *body = (" & ".join(map(text, row)) + r" \\" for row in rows)
    count = len(table.rows[0])
    note = [rf"\multicolumn{{{count}}}{{l}}{{\footnotesize {text(table.note)}}} \\"] * bool(table.note)
    opening = (
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * count}}}",
    )
    return "\n".join([*opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", *note, r"\end{tabular}}", ""])

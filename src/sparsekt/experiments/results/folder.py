"""A benchmark's folder: all of its runs, whichever call made them, and the tables of them."""

import json
from pathlib import Path

import pandas as pd

from sparsekt.experiments.results import table
from sparsekt.experiments.results.differences import differences
from sparsekt.experiments.results.published import published_figures
from sparsekt.experiments.runs import DONE, PREDICTIONS, RESULT, Result, Run
from sparsekt.files import write_text
from sparsekt.reading.write import write_table

COLUMNS = [
    *("dataset", "model", "fold", "auc", "accuracy", "scored", "seconds", "log_loss", "calibration_error"),
    *("valid_auc", "epochs", "seed", "rmse", "elo_auc", "parameters", "training_seconds", "scoring_seconds"),
    "warnings",
]


def write_results(out: Path, outcomes: list[tuple[Run, Result]], reference: str) -> pd.DataFrame:
    """Write the tables, of these runs and of the folder's earlier ones. Returns a row for each of these runs."""
    own = [_row(run.folder, run.fold, run.seed, result) for run, result in outcomes]
    results = _frame([*_earlier(out, [run for run, _ in outcomes]), *own])
    results = _in_order(results.drop_duplicates(["dataset", "model", "fold", "seed"], keep="last"), out)
    done = results[results.status == DONE]
    gaps = differences(done, reference)
    write_table(done[COLUMNS], out / "results.csv")
    write_table(gaps, out / "differences.csv")
    published = {
        dataset.name: published_figures(dataset.log)
        for dataset in {run.dataset for run, _ in outcomes}
        if dataset.is_pykts
    }
    for name, metrics in table.TABLES.items():
        cells = table.summarise(results, metrics, gaps, published)
        write_text(out / f"{name}.md", table.markdown(cells))
        write_text(out / f"{name}.tex", table.latex(cells))
    return _frame(own).drop(columns="folder")


def _earlier(out: Path, runs: list[Run]) -> list[Result]:
    """Finished runs that can stand beside these: not those of other data or settings under one of their names."""
    data = {run.dataset.name: run.dataset.digest for run in runs}
    recipes = {run.folder.parent: run.recipe for run in runs}
    rows = []
    for path in sorted(out.glob(f"runs/*/*/fold*/{RESULT}")):
        try:
            result, folder = json.loads(path.read_bytes()), path.parent
            same_data = data.get(folder.parents[1].name, result["data"]) == result["data"]
            same_recipe = recipes.get(folder.parent, result["recipe"]) == result["recipe"]
        except (ValueError, KeyError):  # damaged, or from a release that did not say
            continue
        if same_data and same_recipe and (folder / PREDICTIONS).exists():
            rows.append(_row(folder, result["fold"], result["seed"], result))
    return rows


def _row(folder: Path, fold: int, seed: int, result: Result) -> Result:
    names = {"dataset": folder.parents[1].name, "model": folder.parent.name, "fold": fold, "seed": seed}
    return result | names | {"folder": folder, "warnings": " ".join(result.get("warnings", []))}


def _frame(rows: list[Result]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=[*COLUMNS, "status", "error", "folder"])
    return frame.astype({"scored": "Int64", "epochs": "Int64", "parameters": "Int64", "auc": float})


def _in_order(results: pd.DataFrame, out: Path) -> pd.DataFrame:
    """Logs and models keep their places in the folder's table, and new ones follow."""
    placed = results
    if (out / "results.csv").exists():
        placed = pd.concat([pd.read_csv(out / "results.csv", dtype=str, keep_default_na=False), results])

    def rank(column: pd.Series) -> pd.Series:
        names = column.name in ("dataset", "model")
        return column.map({name: place for place, name in enumerate(placed[column.name].unique())}) if names else column

    return results.sort_values(["dataset", "model", "fold", "seed"], key=rank)

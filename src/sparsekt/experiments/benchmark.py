"""Data sets × models × folds."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from sparsekt.data.read import read_log
from sparsekt.data.split import FOLDS, split_by_fold
from sparsekt.data.write import write_table
from sparsekt.errors import InputError
from sparsekt.experiments import table
from sparsekt.experiments.published import published_figures
from sparsekt.experiments.runner import perform_all
from sparsekt.experiments.runs import DONE, Dataset, Run
from sparsekt.files import PathLike, check_output, replacing
from sparsekt.models.registry import MODELS, find_model

COLUMNS = ["dataset", "model", "fold", "auc", "accuracy", "scored", "seconds"]
_MORE_COLUMNS = ["log_loss", "calibration_error", "valid_auc", "epochs"]


def benchmark(
    logs: Any,
    out: PathLike,
    *,
    models: Iterable[str] = tuple(MODELS),
    folds: Iterable[int] = range(FOLDS),
    seed: int = 0,
    device: str | None = None,
    workers: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> pd.DataFrame:
    """Train and test each model on each log and fold. Returns a row a run, with its `status` and any `error`.

    `logs` is a log, a list of them, or a dict of them by name. A setting applies to every model, or to one
    if named like `dkt:width`. The same call goes on after an interruption, and reuses finished runs.
    """
    names = list(
        dict.fromkeys(find_model(name).name for name in ([models] if isinstance(models, str) else models))
    )
    chosen, folds = _settings_by_model(names, settings), list(dict.fromkeys(folds))
    datasets = read_datasets(logs, folds, Path(out, "results.csv"))
    runs = [
        Run(
            label=f"{dataset.name}, {model}, fold {fold}",
            folder=Path(out, "runs", dataset.name, model, f"fold{fold}"),
            dataset=dataset,
            model=model,
            fold=fold,
            settings=chosen[model],
            seed=seed,
            device=device,
            test=True,
        )
        for dataset in datasets
        for model in names
        for fold in folds
    ]
    outcomes = zip(runs, perform_all(runs, workers, progress), strict=True)
    rows = [
        {"dataset": run.dataset.name, "model": run.model, "fold": run.fold} | result
        for run, result in outcomes
    ]
    results = pd.DataFrame(rows, columns=[*COLUMNS, *_MORE_COLUMNS, "status", "error"])
    results = results.astype({"scored": "Int64", "epochs": "Int64", "auc": float})

    write_table(results.loc[results.status == DONE, COLUMNS + _MORE_COLUMNS], Path(out, "results.csv"))
    cells = table.summarise(results, {dataset.name: published_figures(dataset.log) for dataset in datasets})
    for name, text in ("table.md", table.markdown(cells)), ("table.tex", table.latex(cells)):
        with replacing(Path(out, name)) as temporary:
            temporary.write_text(text, encoding="utf-8")
    return results


def read_datasets(logs: Any, folds: list[int], output: Path) -> list[Dataset]:
    """Read and name the logs, and refuse now what would fail in every run."""
    if isinstance(logs, Mapping):
        named = [(str(name), read_log(log)) for name, log in logs.items()]
    else:
        read = [read_log(log) for log in (logs if isinstance(logs, list | tuple) else [logs])]
        named = [(_short_name(log.source.name), log) for log in read]
    if not (named and folds):
        raise InputError("Give at least one log and one fold.")
    for name, log in named:
        if sum(name == other for other, _ in named) > 1 or Path(name).name != name or name in ("", ".."):
            raise InputError(f"Each log needs a file name of its own, for its folder. Rename {name!r}.")
        check_output(output, *log.source.files)
        for fold in folds:
            split_by_fold(log, fold)
    return [Dataset.of(name, log) for name, log in named]


def _short_name(source: str) -> str:
    path = Path(source).resolve()
    return path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem


def _settings_by_model(models: list[str], settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    if not models:
        raise InputError("Give at least one model.")
    chosen = {model: {name: value for name, value in settings.items() if ":" not in name} for model in models}
    for name, value in settings.items():
        model, _, setting = name.rpartition(":")
        if model and model not in chosen:
            raise InputError(f"The setting {name} is for {model}, which is not among the models to run.")
        if model:
            chosen[model][setting] = value
    for model in models:
        find_model(model).Settings.parse(chosen[model], model)
    return chosen

"""Logs × models × folds × seeds."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path

import pandas as pd

from sparsekt.errors import InputError, option
from sparsekt.evaluation.ahead import Ahead
from sparsekt.evaluation.protocols import Splitting
from sparsekt.experiments.choices import find_models, settings_by_model
from sparsekt.experiments.datasets import Dataset, make_dataset, named_logs
from sparsekt.experiments.results.folder import write_results
from sparsekt.experiments.runners.runner import running
from sparsekt.experiments.runs import Run
from sparsekt.files import PathLike
from sparsekt.models.registry import PAPER_MODELS, ModelKind, ModelName
from sparsekt.reading.read import LogLike
from sparsekt.reading.tables.opening import TableLike


def benchmark(
    logs: LogLike | Sequence[LogLike] | Mapping[str, LogLike],
    out: PathLike,
    *,
    models: Iterable[ModelName] = tuple(PAPER_MODELS),
    folds: int | Iterable[int] | None = None,
    reference: str | None = None,
    tuned: Iterable[PathLike] = (),
    questions: TableLike | None = None,
    cross_validate: int | None = None,
    stable_split: bool = False,
    test_last: float | None = None,
    observed: float | None = None,
    accumulative: bool = False,
    seed: int = 0,
    seeds: Iterable[int] | None = None,
    device: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
    **settings: object,
) -> pd.DataFrame:
    """Train and test each model on each log and fold. The same call goes on after an interruption.

    Args:
        logs: A log, a list of them, or a dict of them by name.
        out: The folder for the tables and the runs. Finished runs in it are reused, and stay in its tables.
        models: Names or classes. By default, those of the sparseKT paper's table.
        folds: By default, all. A log that can be split in only one way is run once.
        reference: The model whose AUC the others' are compared with. By default, the first.
        tuned: Files that `tune` wrote, one at most for each model.
        questions: As for `train`, and so are `cross_validate`, `stable_split` and `test_last`.
        observed: As for `Tracer.evaluate`, and so is `accumulative`.
        seed: Of every run.
        seeds: In place of `seed`: each fold is run with each of these.
        device: Such as `"cpu"` or `"cuda"`. By default the CPU, with a GPU for large jobs.
        workers: Runs at a time. By default, one for each core.
        ray: The address of a Ray cluster to run on.
        progress: Whether to print a line as each run starts and ends, on standard error.
        **settings: For every model, or for one if named as in `**{"dkt:width": 200}`.

    Returns:
        A row for each run, with its scores, its `status` and any `error`.

    Example:
        >>> log = sparsekt.simulate(30, 900).answers
        >>> sparsekt.benchmark({"class": log}, "results", models=["elo"], folds=0, progress=False).status.tolist()
        ['done']
    """
    kinds = find_models([models] if isinstance(models, str | type) else models)
    chosen, reference = settings_by_model(kinds, settings, tuned), choose_reference(reference, list(kinds), Path(out))
    if seed and seeds is not None:
        raise InputError(f"Give {option('seed')} or {option('seeds')}, not both.")
    protocol = Splitting(cross_validate, stable_split, test_last), Ahead.of(observed, accumulative)
    folds = list(folds) if isinstance(folds, Iterable) else folds
    datasets = [
        make_dataset(name, log, kinds.values(), Path(out, "results.csv"), folds, *protocol, questions)
        for name, log in named_logs(logs)
    ]
    repeats = seed if seeds is None else list(seeds)
    runs = [
        run
        for dataset in datasets
        for name, kind in kinds.items()
        for run in runs_of(Path(out), dataset, name, kind, chosen[name], repeats, device)
    ]
    with running(len(runs), device, workers, ray, progress) as perform_all:
        return write_results(Path(out), list(zip(runs, perform_all(runs), strict=True)), reference)


def choose_reference(reference: str | None, names: list[str], out: Path) -> str:
    """It may be a model of the folder's earlier runs."""
    if reference and reference not in names and reference not in (path.name for path in out.glob("runs/*/*")):
        raise InputError(f"The reference, {reference}, is not among the models to run.")
    return reference or names[0]


def runs_of(
    out: Path,
    dataset: Dataset,
    name: str,
    kind: ModelKind,
    settings: dict[str, object],
    seeds: int | list[int],
    device: str | None,
) -> list[Run]:
    """One model's runs on one log. Of a list of seeds, all but 0 are named in their runs' folders."""
    listed = [seeds] if isinstance(seeds, int) else list(dict.fromkeys(seeds))
    if min(listed, default=-1) < 0:
        raise InputError("Give at least one seed, each 0 or more.")
    runs = []
    for fold, seed in product(dataset.folds, listed):
        named = isinstance(seeds, list) and seed != 0
        label = f"{dataset.name}, {name}, fold {fold}{f', seed {seed}' * named}"
        folder = out / "runs" / dataset.name / name / f"fold{fold}{f'-seed{seed}' * named}"
        runs.append(Run(label, folder, dataset, kind, fold, settings, seed, device, test=True))
    return runs

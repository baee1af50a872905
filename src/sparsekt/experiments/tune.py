"""Searching a model's settings with Optuna, on validation students only.

The search is repeatable and finished runs are reused, so calling it again replays it to where it stopped.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sparsekt.errors import InputError, require_extra
from sparsekt.evaluation.protocols import Splitting
from sparsekt.experiments.choices import read_tuned
from sparsekt.experiments.datasets import Dataset, make_dataset, named_logs
from sparsekt.experiments.runners.runner import running
from sparsekt.experiments.runs import DONE, Result, Run
from sparsekt.files import PathLike, write_text
from sparsekt.models.registry import ModelKind, ModelName, find_model
from sparsekt.models.settings import Space
from sparsekt.reading.read import LogLike
from sparsekt.reading.tables.opening import TableLike
from sparsekt.reading.write import write_table

if TYPE_CHECKING:
    from optuna import Trial

_ROUND = 4  # trials chosen together; fixed, so that the search does not depend on the number of workers
_GRACE = 5  # epochs before a trial can be pruned


def tune(
    log: LogLike,
    model: ModelName,
    out: PathLike,
    *,
    trials: int = 20,
    epochs: int | None = None,
    fold: int = 0,
    questions: TableLike | None = None,
    stable_split: bool = False,
    test_last: float | None = None,
    seed: int = 0,
    device: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
    **settings: object,
) -> pd.DataFrame:
    """Search for the settings that give a model its best validation AUC. Test students are never used.

    The first trial has the defaults; later ones draw from the `space` of the model's settings. The same call again
    reuses the finished trials, and one with more `trials` goes on from there.

    Args:
        log: A path, a frame or a `Log`, as `read_log` takes them.
        model: A model's name, "file.py:Class", or the class.
        out: The folder for `best.json`, `trials.csv` and each trial's run.
        trials: How many settings to try.
        epochs: A cap on each trial's epochs. It shortens the search, and is left out of `best.json`.
        fold: The fold that validates.
        questions: As for `train`, and so are `stable_split` and `test_last`. Tune on the split that you will test on.
        seed: Of the search, and of each trial's training.
        device: "cpu", "cuda" or the like. By default the CPU, with a GPU for large jobs.
        workers: Trials run side by side, at most four. By default, one for each core.
        ray: The address of a Ray cluster to run them on.
        progress: Whether to print a line to standard error as each trial starts and ends.
        **settings: Settings that stay fixed. They are part of `best.json`.

    Returns:
        A row for each trial: `trial`, `valid_auc`, each searched setting, `epochs`, `seconds`, `status` and `error`.

    Raises:
        InputError: If the log or a setting cannot be used, no setting is left to search, `out` holds another
            model's search, no trial finishes, or the `tune` extra is not installed.

    >>> answers = sparsekt.simulate(students=60, answers=2400).answers
    >>> found = sparsekt.tune(answers, "dkt", "search", trials=2, epochs=1, workers=1, progress=False)
    >>> found.status.tolist()
    ['done', 'done']
    """
    kind, settings = find_model(model), settings | ({} if epochs is None else {"epochs": epochs})
    kind.Settings.parse(settings, kind.name)  # before the log, which may take long to read
    ((name, answers),) = named_logs([log])
    splitting = Splitting(stable_split=stable_split, test_last=test_last)
    dataset = make_dataset(name, answers, [kind], Path(out, "trials.csv"), fold, splitting, questions=questions)
    return search(dataset, kind, Path(out), trials, settings, seed, device, workers, ray, progress)


def search(
    dataset: Dataset,
    kind: ModelKind,
    out: Path,
    trials: int,
    settings: dict[str, object],
    seed: int,
    device: str | None,
    workers: int | None,
    ray: str | None,
    progress: bool,
) -> pd.DataFrame:
    """`tune`, on the first fold of a log that is ready."""
    require_extra("tune", "optuna")
    import optuna

    cap = {name: value for name, value in settings.items() if name == "epochs"}
    checked = kind.Settings.parse(settings, kind.name)
    settings = {name: getattr(checked, name) for name in settings if name not in cap}  # as values, not text
    space = {name: values for name, values in kind.Settings.search_space().items() if name not in settings | cap}
    if trials < 1 or not space:
        raise InputError("There is nothing to try: give at least one trial, and leave a setting free.")
    if Path(out, "best.json").exists() and (other := read_tuned(out)[0]) != kind.name:
        raise InputError(f"{out} holds a search for {other}, whose results would be lost. Give another folder.")
    with _quiet_optuna():
        sampler = optuna.samplers.TPESampler(n_startup_trials=6, seed=seed)
        study = optuna.create_study(direction="maximize", sampler=sampler)

    tried: list[dict[str, Any]] = []
    results: list[Result] = []
    with running(trials, device, workers, ray, progress, together=_ROUND) as perform_all:
        while len(results) < trials:
            asked = [study.ask() for _ in range(min(_ROUND, trials - len(results)))]
            tried += [settings | (_suggest(trial, space) if trial.number else {}) for trial in asked]
            runs = [
                Run(
                    label=f"trial {trial.number}",
                    folder=Path(out, "runs", kind.name, f"trial{trial.number}"),
                    dataset=dataset,
                    model=kind,
                    fold=dataset.folds[0],
                    settings=tried[trial.number] | cap,
                    seed=seed,
                    device=device,
                    test=False,
                    prune_below=_median_progress(results),
                )
                for trial in asked
            ]
            results += perform_all(runs)
            with _quiet_optuna():
                for trial in asked:
                    study.tell(trial, results[trial.number].get("valid_auc", 0.5))  # a failed trial is as bad as chance

    rows = [
        {"trial": number} | result | result.get("settings", tried[number]) | {"epochs": result.get("epochs")}
        for number, result in enumerate(results)
    ]
    frame = pd.DataFrame(rows, columns=["trial", "valid_auc", *space, "epochs", "seconds", "status", "error"])
    if not (frame.status == DONE).any():
        raise InputError(f"No trial finished. {frame.error[0]}")
    best = int(frame.valid_auc.idxmax())
    write_table(frame, Path(out, "trials.csv"))
    found = {"model": kind.name, "settings": tried[best], "valid_auc": frame.valid_auc[best], "trial": best}
    write_text(Path(out, "best.json"), json.dumps(found, indent=2))
    return frame


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    from optuna import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity(logging.WARNING)
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def _suggest(trial: "Trial", space: Space) -> dict[str, object]:
    """A value for each setting: one of a list, or one from a range, which is logarithmic if it is a plain tuple."""
    chosen: dict[str, object] = {}
    for name, values in space.items():
        if isinstance(values, list):  # by index, as Optuna takes only numbers and text for choices
            chosen[name] = values[trial.suggest_categorical(name, range(len(values)))]
        elif type(values) is tuple:
            chosen[name] = trial.suggest_float(name, *values, log=True)
        elif all(isinstance(bound, int) for bound in values):
            chosen[name] = trial.suggest_int(name, int(values[0]), int(values[1]))
        else:
            chosen[name] = trial.suggest_float(name, *values)
    return chosen


def _median_progress(results: list[Result]) -> tuple[float, ...]:
    """For each epoch, the median of the earlier trials' best AUC by then. A trial that falls behind is pruned."""
    curves = [np.maximum.accumulate(result["epoch_aucs"]) for result in results if result.get("epoch_aucs")]
    if not curves:
        return ()
    length = max(_GRACE, *map(len, curves))
    prune_below = np.median([np.pad(curve, (0, length - len(curve)), "edge") for curve in curves], axis=0)
    prune_below[: _GRACE - 1] = 0
    return tuple(prune_below.tolist())

"""The commands that make many runs."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import sparsekt
from sparsekt.cli.options import (
    Device,
    Epochs,
    Folder,
    Json,
    LogPath,
    ModelName,
    Questions,
    Seed,
    Set,
    name_and_value,
    parse_settings,
    settings_of,
)
from sparsekt.cli.protocols import Accumulative, CrossValidate, Observed, StableSplit, TestLast
from sparsekt.cli.reading import load_log, with_reading_options
from sparsekt.cli.terminal import echo, show
from sparsekt.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Folds = Annotated[list[str], typer.Option(metavar="0,1", help="The folds to validate on.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Runs at a time. Default: one a core, five a GPU.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster: auto, or HOST:PORT.")]


@with_reading_options
def benchmark(
    logs: Annotated[list[str], typer.Argument(metavar="LOG", help="One or several, each a data set of its own.")],
    out: Folder,
    reading: dict[str, Any],
    models: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Default: the paper's.")] = None,
    folds: Annotated[list[str] | None, typer.Option(metavar="0,1", help="Default: all.")] = None,
    seeds: Annotated[list[str] | None, typer.Option(metavar="0,1,2", help="Run each fold with each.")] = None,
    cross_validate: CrossValidate = None,
    observed: Observed = None,
    accumulative: Accumulative = False,
    reference: Annotated[str | None, typer.Option(metavar="NAME", help="To compare with. Default: the first.")] = None,
    tuned: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Settings that `tune` found.")] = None,
    questions: Questions = None,
    stable_split: StableSplit = False,
    test_last: TestLast = None,
    settings: Set = None,
    epochs: Epochs = None,
    workers: Workers = None,
    ray: Ray = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Compare models over logs and folds. The same command goes on after an interruption.

    A setting applies to every model, or to one if given as --set dkt:width=200.
    """
    from sparsekt.models.registry import PAPER_MODELS

    names = list(PAPER_MODELS) if models is None else _items(*models)
    chosen = parse_settings(names, settings, epochs, tuned)
    options = {f"{model}:{name}": value for model in chosen for name, value in chosen[model].items()}
    options |= {"reference": reference, "seeds": _numbers("--seeds", seeds), "cross_validate": cross_validate}
    options |= {"observed": observed, "accumulative": accumulative}
    options |= {"folds": _numbers("--folds", folds), "workers": workers, "ray": ray, "seed": seed, "device": device}
    options |= {"questions": questions, "stable_split": stable_split, "test_last": test_last}
    results = sparsekt.benchmark([load_log(log, reading) for log in logs], out, models=names, **options)
    _finish(as_json, results, out, _tables(results, out))


def experiment(
    file: Annotated[Path, typer.Argument(metavar="FILE.toml")],
    out: Folder,
    workers: Workers = None,
    ray: Ray = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Run a whole paper's logs, models, variants, seeds and searches from one file."""
    results = sparsekt.experiment(file, out, device=device, workers=workers, ray=ray)
    _finish(as_json, results, out, _tables(results, out))


def _tables(results: pd.DataFrame, out: Path) -> str:
    import pandas as pd

    text, gaps = (out / "table.md").read_text(encoding="utf-8"), pd.read_csv(out / "differences.csv")
    if len(gaps):
        text += "\nAUC less the reference's, with 95% intervals over test students:\n"
        shown = gaps.drop(columns="p_value")
        text += shown.to_string(index=False, float_format="%+.4f", formatters={"p_holm": "{:.2g}".format}) + "\n"
    elif results.model[results.auc.notna()].nunique() > 1:
        text += "\nThere are no differences, as the reference did not run. Name another with --reference.\n"
    return text


@with_reading_options
def sweep(
    log: LogPath,
    model: ModelName,
    over: Annotated[list[str], typer.Option(metavar="NAME=A,B,C", help="The setting to vary, and its values.")],
    out: Folder,
    reading: dict[str, Any],
    folds: Folds = ["0"],  # noqa: B006
    questions: Questions = None,
    stable_split: StableSplit = False,
    test_last: TestLast = None,
    settings: Set = None,
    epochs: Epochs = None,
    workers: Workers = None,
    ray: Ray = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Show validation AUC against one setting, as a table and a figure."""
    if len(over) > 1:
        raise InputError("A sweep varies one setting, so give --over once. `tune` varies several.")
    name, values = name_and_value("--over", over[0])
    options = settings_of(model, settings, epochs)
    options |= {"folds": _numbers("--folds", folds), "workers": workers, "ray": ray, "seed": seed, "device": device}
    options |= {"questions": questions, "stable_split": stable_split, "test_last": test_last}
    results = sparsekt.sweep(load_log(log, reading), model, {name: _items(values)}, out, **options)
    means = results.groupby(name, as_index=False).valid_auc.mean()
    _finish(as_json, results, out, means.to_string(index=False, formatters={"valid_auc": "{:.4f}".format}) + "\n")


@with_reading_options
def tune(
    log: LogPath,
    model: ModelName,
    out: Folder,
    reading: dict[str, Any],
    trials: Annotated[int, typer.Option(min=1, help="Raise it to go on with a finished search.")] = 20,
    fold: Annotated[int, typer.Option(help="The fold to validate on.")] = 0,
    questions: Questions = None,
    stable_split: StableSplit = False,
    test_last: TestLast = None,
    settings: Set = None,
    epochs: Epochs = None,
    workers: Workers = None,
    ray: Ray = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Search a model's settings, on validation students. Those given with --set stay fixed."""
    options = settings_of(model, settings, epochs)
    options |= {"trials": trials, "fold": fold, "workers": workers, "ray": ray, "seed": seed, "device": device}
    options |= {"questions": questions, "stable_split": stable_split, "test_last": test_last}
    results = sparsekt.tune(load_log(log, reading), model, out, **options)
    best = json.loads((out / "best.json").read_text())
    text = f"Validation AUC {best['valid_auc']:.4f}, against {results.valid_auc[0]:.4f} with the defaults. "
    show(as_json, best, f"{text}Use it with --tuned {out / 'best.json'}")


def audit(model: ModelName, settings: Set = None, seed: Seed = 0, device: Device = None, as_json: Json = False) -> None:
    """Check whether a model can see answers that it should not. Exits with 1 if it can."""
    options = settings_of(model, settings)
    checks = sparsekt.audit(model, seed=seed, device=device, **options)
    lines = (f"{'ok  ' if check.passed else 'LEAK'}  {check.check}: {check.finding}" for check in checks.itertuples())
    show(as_json, {"passed": bool(checks.passed.all()), "checks": checks}, "\n".join(lines))
    raise typer.Exit(0 if checks.passed.all() else 1)


def _items(*texts: str) -> list[str]:
    return [item.strip() for text in texts for item in text.split(",") if item.strip()]


def _numbers(flag: str, texts: list[str] | None) -> list[int] | None:
    if texts is None:
        return None
    text = ",".join(texts)
    if not all(item.isdecimal() for item in _items(text)):
        raise InputError(f"{flag} takes numbers such as 0,1, not {text!r}.")
    return [int(item) for item in _items(text)]


def _finish(as_json: bool, results: pd.DataFrame, out: Path, table: str) -> None:
    from sparsekt.experiments.runs import FAILED

    facts = {"out": str(out), "runs": results}
    show(as_json, facts, f"{table}Wrote the results to {out}")
    if failed := (results.status == FAILED).sum():
        echo(f"{failed} of {len(results)} runs failed, as shown above.", err=True)
        raise typer.Exit(1)

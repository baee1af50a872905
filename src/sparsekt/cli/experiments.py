"""The commands that make many runs."""

from pathlib import Path
from typing import Annotated, Any

import typer

import sparsekt
from sparsekt.cli.options import (
    Device,
    Epochs,
    Folder,
    Json,
    LogPath,
    Seed,
    Set,
    name_and_value,
    parse_settings,
    records,
    show,
)
from sparsekt.cli.reading import load_log, with_reading_options
from sparsekt.errors import InputError

Folds = Annotated[str, typer.Option(metavar="0,1", help="The folds to validate on.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Runs at a time. Default: one for each core.")]


@with_reading_options
def benchmark(
    logs: Annotated[list[Path], typer.Argument(metavar="LOG...")],
    out: Folder,
    reading: dict[str, Any],
    models: Annotated[str | None, typer.Option(metavar="A,B", help="Default: all of them.")] = None,
    folds: Folds = "0,1,2,3,4",
    settings: Set = None,
    epochs: Epochs = None,
    workers: Workers = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Compare models over logs and folds. The same command goes on after an interruption.

    A setting applies to every model, or to one if given as --set dkt:width=200.
    """
    from sparsekt.models.registry import MODELS

    names = list(MODELS) if models is None else _items(models)
    options = parse_settings(settings, epochs, names)
    options |= {"folds": _folds(folds), "workers": workers, "seed": seed, "device": device}
    results = sparsekt.benchmark([load_log(log, reading) for log in logs], out, models=names, **options)
    _finish(as_json, results, out, (out / "table.md").read_text(encoding="utf-8"))


@with_reading_options
def sweep(
    log: LogPath,
    model: Annotated[str, typer.Option(metavar="NAME")],
    over: Annotated[str, typer.Option(metavar="NAME=A,B,C", help="The setting to vary, and its values.")],
    out: Folder,
    reading: dict[str, Any],
    folds: Folds = "0",
    settings: Set = None,
    epochs: Epochs = None,
    workers: Workers = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Show validation AUC against one setting, as a table and a figure."""
    name, values = name_and_value("--over", over)
    options = parse_settings(settings, epochs, [model])
    options |= {"folds": _folds(folds), "workers": workers, "seed": seed, "device": device}
    results = sparsekt.sweep(load_log(log, reading), model, {name: _items(values)}, out, **options)
    means = results.groupby(name, as_index=False).valid_auc.mean()
    _finish(
        as_json, results, out, means.to_string(index=False, formatters={"valid_auc": "{:.4f}".format}) + "\n"
    )


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _folds(text: str) -> list[int]:
    if not all(item.isdecimal() for item in _items(text)):
        raise InputError(f"--folds takes numbers such as 0,1, not {text!r}.")
    return [int(item) for item in _items(text)]


def _finish(as_json: bool, results: Any, out: Path, table: str) -> None:
    from sparsekt.experiments.runs import FAILED

    facts = {"out": str(out), "runs": records(results)}
    show(as_json, facts, f"{table}Wrote the results to {out}")
    if failed := (results.status == FAILED).sum():
        typer.echo(f"{failed} of {len(results)} runs failed, as shown above.", err=True)
        raise typer.Exit(1)

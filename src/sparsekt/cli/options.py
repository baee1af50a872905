"""What several commands share: their arguments, and the files that these name."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import sparsekt
from sparsekt.cli.reading import load_log
from sparsekt.cli.terminal import echo, show
from sparsekt.errors import InputError
from sparsekt.files import check_output

if TYPE_CHECKING:
    import pandas as pd

    from sparsekt import Log, Tracer

LogPath = Annotated[  # text, since a Path would mangle a URL
    list[str], typer.Argument(metavar="LOG", help="Files or folders of answers, as one log, or a database's URL.")
]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file from `train`, `init` or `update`.")]
Folder = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write to.")]
TableOut = Annotated[Path, typer.Option("--out", metavar="FILE", help="CSV or Parquet, by its ending.")]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A setting of the model, such as k=7.")
]
Epochs = Annotated[int | None, typer.Option(help="Train for at most so many epochs.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result on one machine.")]
Device = Annotated[str | None, typer.Option(help="Such as cpu or cuda. Default: the CPU, with a GPU for large jobs.")]
ModelName = Annotated[str, typer.Option(metavar="NAME", help="Such as dkt, or your own as file.py:Class.")]
Code = Annotated[
    str | None, typer.Option("--model", metavar="FILE.py:CLASS", help="Its code, if the model is your own.")
]
Questions = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A question bank: question, and any of concepts, text and numbers.")
]
ModelOut = Annotated[Path, typer.Option("--out", metavar="MODEL", help="The model file to write.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def parse_settings(
    models: list[str], texts: list[str] | None, epochs: int | None = None, tuned: list[Path] | None = None
) -> dict[str, dict[str, Any]]:
    """By model. They are checked now, before a long read, and before a name can pass for an argument."""
    from sparsekt.experiments.choices import find_models, settings_by_model

    settings: dict[str, Any] = dict(name_and_value("--set", text) for text in texts or [])
    if epochs is not None:
        settings["epochs"] = epochs
    return settings_by_model(find_models(models), settings, tuned or [])


def settings_of(
    model: str, texts: list[str] | None, epochs: int | None = None, tuned: list[Path] | None = None
) -> dict[str, Any]:
    """`parse_settings`, for one model."""
    (settings,) = parse_settings([model], texts, epochs, tuned).values()
    return settings


def name_and_value(flag: str, text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{flag} takes NAME=VALUE, not {text!r}.")
    return name.strip(), value.strip()


def open_both(
    model: Path, log: list[str], reading: dict[str, Any], device: str | None, code: str | None, seen: bool = True
) -> tuple[Tracer, Log]:
    tracer = sparsekt.load(model, device, model=code, seen=seen)
    answers = load_log(log, reading, like=tracer.reading)
    for kind, count in tracer.vocabulary.count_unknown(answers).items():
        if count:
            echo(f"{count:,} of its {kind} are new to the model.", err=True)
    return tracer, answers


def check_table_out(out: Path, model: Path) -> None:
    from sparsekt.reading.write import check_table_name

    check_table_name(out)
    check_output(out, model)


def save_table(rows: pd.DataFrame | Iterable[pd.DataFrame], out: Path, tracer: Tracer, log: Log, as_json: bool) -> None:
    from sparsekt.reading.write import write_table

    check_output(out, *log.source.files)
    count = write_table(rows, out)
    facts = {"out": str(out), "rows": count, "unknown": tracer.vocabulary.count_unknown(log)}
    show(as_json, facts, f"Wrote {count:,} rows to {out}")

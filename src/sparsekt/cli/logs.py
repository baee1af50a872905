"""The commands that need only a log: `inspect`, `convert` and `fetch`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import sparsekt
from sparsekt.cli.options import Json, LogPath
from sparsekt.cli.reading import load_log, read_quietly, with_reading_options
from sparsekt.cli.terminal import show
from sparsekt.files import check_output


@with_reading_options
def inspect(log: LogPath, reading: dict[str, Any], as_json: Json = False) -> None:
    """Say what a log holds, what was dropped from it and what looks wrong."""
    result = sparsekt.inspect(read_quietly(log, reading))
    show(as_json, asdict(result), str(result))


@with_reading_options
def convert(
    log: LogPath,
    out: Annotated[Path, typer.Option(help="The table to write: .csv, .csv.gz or .parquet.")],
    reading: dict[str, Any],
    as_json: Json = False,
) -> None:
    """Write a log as the standard table, one row an answer."""
    from sparsekt.reading import write

    write.check_table_name(out)
    check_output(out, *(path for path in log if "://" not in path))
    answers = load_log(log, reading)
    write.write_log(answers, out)
    show(as_json, {"out": str(out), "answers": len(answers)}, f"Wrote {len(answers):,} answers to {out}")


def fetch(
    name: Annotated[str, typer.Argument(help="A data set, such as assist2015, nips34 or poj.")],
    out: Annotated[Path | None, typer.Option(help="The folder to put it in. Default: your cache.")] = None,
    mirror: Annotated[str | None, typer.Option(metavar="URL", help="Another folder that has the files.")] = None,
    as_json: Json = False,
) -> None:
    """Download a public benchmark and print its folder, or say where to get it."""
    folder = sparsekt.fetch(name, out, mirror=mirror)
    show(as_json, {"path": str(folder)}, str(folder))

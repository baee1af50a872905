"""The commands that look at a whole class: its questions, and the report."""

from pathlib import Path
from typing import Annotated, Any

import typer

import sparsekt
from sparsekt.cli.options import Code, Device, Json, LogPath, ModelPath, TableOut, check_table_out, open_both
from sparsekt.cli.reading import with_reading_options
from sparsekt.cli.terminal import show
from sparsekt.errors import InputError
from sparsekt.files import check_output

_NAMED = 10  # flagged ids that are printed, of each kind


@with_reading_options
def questions(
    model: ModelPath,
    log: LogPath,
    out: TableOut,
    reading: dict[str, Any],
    curves: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each concept's learning curve too.")
    ] = None,
    code: Code = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Write each question's difficulty and discrimination, and flag those that look broken."""
    from sparsekt.reading.write import write_table

    paths = [out, curves] if curves else [out]
    if curves and curves.resolve() == out.resolve():
        raise InputError(f"The questions and the curves cannot both go to {out}.")
    for path in paths:
        check_table_out(path, model)
    tracer, answers = open_both(model, log, reading, device, code, seen=False)
    for path in paths:
        check_output(path, *answers.source.files)

    table = tracer.questions(answers)
    write_table(table, out)
    flagged = {flag: ids.tolist() for flag, ids in table.groupby("flag", sort=False).question if flag}
    lines = [f"Wrote {len(table):,} rows to {out}"]
    if curves:
        points = tracer.learning_curves(answers)
        write_table(points, curves)
        flagged |= {flag: ids.unique().tolist() for flag, ids in points.groupby("flag").concept if flag}
        lines.append(f"Wrote {len(points):,} rows to {curves}")
    for flag, ids in flagged.items():
        lines.append(f"{flag.capitalize()} ({len(ids):,}): {', '.join(ids[:_NAMED])}{', ...' * (len(ids) > _NAMED)}")
    facts = {"out": str(out), "rows": len(table), "unknown": tracer.vocabulary.count_unknown(answers)}
    show(as_json, facts | {"flagged": flagged}, "\n".join(lines))


@with_reading_options
def report(
    model: ModelPath,
    log: LogPath,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page; with --by, the list of pages or a folder.")],
    reading: dict[str, Any],
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Write a page for each of its values.")] = None,
    code: Code = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Write one offline page: who needs help, on what, what next, and which questions are broken."""
    if by is None or not out.is_dir():
        check_output(out, model)
    first, *pages = sparsekt.write_report(*open_both(model, log, reading, device, code), out, by=by)
    listing = f", which links to {len(pages):,} {'page' if len(pages) == 1 else 'pages'}" if pages else ""
    show(as_json, {"out": str(first), "pages": list(map(str, pages))}, f"Wrote {first}{listing}")

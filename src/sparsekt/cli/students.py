"""The commands that turn a model into decisions."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sparsekt.cli.options import (
    Code,
    Device,
    Json,
    LogPath,
    ModelPath,
    TableOut,
    check_table_out,
    open_both,
    save_table,
)
from sparsekt.cli.reading import with_reading_options
from sparsekt.cli.terminal import as_text, echo, show
from sparsekt.files import check_output

At = Annotated[str | None, typer.Option(metavar="DATE", help="The moment of asking. Later answers are left out.")]
Who = Annotated[str, typer.Option(metavar="ID")]
_TABLE_ENDINGS = ".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xls", ".ods", ".json", ".jsonl", ".gz", ".zip"


def _concepts(text: str) -> Any:
    return typer.Option(metavar="A;B", help=text)


def _questions(text: str) -> Any:
    return typer.Option(metavar="A;B|FILE", help=text)


@with_reading_options
def mastery(
    model: ModelPath,
    log: LogPath,
    out: TableOut,
    reading: dict[str, Any],
    over_time: Annotated[bool, typer.Option("--over-time", help="After each answer, for its concepts.")] = False,
    concepts: Annotated[str | None, _concepts("Only these concepts.")] = None,
    at: At = None,
    code: Code = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Write each student's chance on a typical question of each concept, with an interval and a status."""
    check_table_out(out, model)
    tracer, answers = open_both(model, log, reading, device, code, seen=False)
    save_table(tracer.mastery(answers, over_time=over_time, concepts=concepts, at=at), out, tracer, answers, as_json)


@with_reading_options
def recommend(
    model: ModelPath,
    log: LogPath,
    reading: dict[str, Any],
    student: Annotated[str | None, typer.Option(metavar="ID", help="Default: every student.")] = None,
    target: Annotated[float, typer.Option(help="The chance of success to aim for.")] = 0.7,
    count: Annotated[int, typer.Option(help="Questions for each student.")] = 5,
    concepts: Annotated[str | None, _concepts("Only questions on these concepts.")] = None,
    unanswered: Annotated[bool, typer.Option("--unanswered", help="Only questions not yet answered.")] = False,
    candidates: Annotated[str | None, _questions("Choose among these questions, or those of a question bank.")] = None,
    exclude: Annotated[str | None, _questions("Never these questions, or those of a question bank.")] = None,
    prerequisites: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table with the columns concept and prerequisites.")
    ] = None,
    at: At = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write CSV or Parquet, by its ending.")] = None,
    code: Code = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Show what to ask next, and why."""
    offered, excluded = _ids_or_file(candidates), _ids_or_file(exclude)
    if out is not None:
        check_table_out(out, model)
        check_output(out, *(each for each in (offered, excluded, prerequisites) if isinstance(each, Path)))
    tracer, answers = open_both(model, log, reading, device, code, seen=False)
    best = tracer.recommend(
        answers,
        student,
        target=target,
        count=count,
        concepts=concepts,
        unanswered=unanswered,
        candidates=offered,
        exclude=excluded,
        prerequisites=prerequisites,
        at=at,
    )
    if out is None:
        show(as_json, {"recommendations": best}, as_text(best) if len(best) else "No question fits.")
    else:
        save_table(best, out, tracer, answers, as_json)


def _ids_or_file(text: str | None) -> list[str] | Path | None:
    """A table's name is never taken for an id, so that a mistyped one is refused rather than ignored."""
    from sparsekt.reading.tables.column import split_items

    if text is None:
        return None
    return Path(text) if text.lower().endswith(_TABLE_ENDINGS) else split_items(text)


@with_reading_options
def explain(
    model: ModelPath,
    log: LogPath,
    student: Who,
    reading: dict[str, Any],
    question: Annotated[str | None, typer.Option(metavar="ID", help="The question to be asked next.")] = None,
    concepts: Annotated[str | None, _concepts("Its concepts, if not those from training.")] = None,
    at: At = None,
    code: Code = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Show the earlier answers behind one prediction, and the change had each gone the other way."""
    tracer, answers = open_both(model, log, reading, device, code, seen=False)
    causes = tracer.explain(answers, student, question, concepts=concepts, at=at)
    if question is not None and tracer.vocabulary.unknown([question], [])["questions"]:
        echo(f"The question {question!r} is new to the model.", err=True)
    chance = causes.attrs["p_correct"]
    listing = as_text(causes.dropna(axis=1, how="all")) if len(causes) else "No earlier answers."
    text = f"Chance of a right answer: {chance:.3f}\n{listing}"
    show(as_json, {"p_correct": chance, "answers": causes}, text)

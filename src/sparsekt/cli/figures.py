"""The commands that draw a paper's figures from a trained model."""

from typing import Annotated, Any

import typer

import sparsekt
from sparsekt.cli.options import Code, Device, Folder, Json, LogPath, ModelPath, open_both
from sparsekt.cli.reading import with_reading_options
from sparsekt.cli.terminal import show


@with_reading_options
def relations(
    model: ModelPath,
    log: LogPath,
    out: Folder,
    reading: dict[str, Any],
    lift: Annotated[bool, typer.Option("--lift", help="Take out how often two concepts meet.")] = False,
    concepts: Annotated[int, typer.Option("--show", min=1, max=60, help="Concepts in the heat map.")] = 6,
    code: Code = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Write the concept-relation matrix and its heat map."""
    tracer, answers = open_both(model, log, reading, device, code)
    matrix = tracer.relations(answers, out, lift=lift, show=concepts)
    text = matrix.iloc[:concepts, :concepts].to_string(float_format="%.2f")
    show(as_json, {"out": str(out), "concepts": len(matrix)}, f"{text}\nWrote relations.csv, .png and .pdf to {out}")


@with_reading_options
def case_study(
    model: ModelPath,
    log: LogPath,
    student: Annotated[str, typer.Option(metavar="ID")],
    out: Folder,
    reading: dict[str, Any],
    concepts: Annotated[str | None, typer.Option(metavar="A;B", help="Default: the five most practised.")] = None,
    first: Annotated[int, typer.Option(help="The position of the first answer shown.")] = 0,
    steps: Annotated[int, typer.Option(help="How many answers to show.")] = 40,
    code: Code = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Draw one student's chances on several concepts, answer by answer."""
    tracer, answers = open_both(model, log, reading, device, code, seen=False)
    rows = sparsekt.case_study(tracer, answers, student, out, concepts=concepts, first=first, steps=steps)
    show(as_json, {"out": str(out), "rows": len(rows)}, f"Wrote case-study.csv, .png and .pdf to {out}")

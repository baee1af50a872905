"""The commands that train a model and use it. PyTorch is imported only when one of them runs."""

from __future__ import annotations

from dataclasses import asdict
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
    ModelPath,
    Seed,
    Set,
    parse_settings,
    show,
)
from sparsekt.cli.reading import load_log, with_reading_options
from sparsekt.files import check_output

if TYPE_CHECKING:
    from sparsekt.data.log import Log
    from sparsekt.tracing.tracer import Evaluation, Tracer


@with_reading_options
def train(
    log: LogPath,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    reading: dict[str, Any],
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Such as sparsekt-topk or dkt.")] = None,
    settings: Set = None,
    fold: Annotated[int, typer.Option(help="The fold to validate on, 0 to 4.")] = 0,
    epochs: Epochs = None,
    all_students: Annotated[bool, typer.Option("--all-students", help="For deployment: no test.")] = False,
    test_after: Annotated[
        str | None, typer.Option(metavar="DATE", help="Test on later answers instead of on other students.")
    ] = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Train a model and test it. The same command resumes an interrupted run."""
    from sparsekt.models.registry import DEFAULT_MODEL

    model = model or DEFAULT_MODEL
    options = parse_settings(settings, epochs, [model])
    options |= {
        "fold": fold,
        "all_students": all_students,
        "test_after": test_after,
        "seed": seed,
        "device": device,
    }
    tracer = sparsekt.train(load_log(log, reading), model, out=out, **options)
    facts, text = _describe_training(tracer)
    show(as_json, facts, f"{text}\nSaved {out}")


@with_reading_options
def evaluate(
    model: ModelPath,
    log: LogPath,
    reading: dict[str, Any],
    after: Annotated[
        str | None, typer.Option(metavar="DATE", help="Score only answers from then on.")
    ] = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Score a model on the answers that it was not trained on."""
    tracer, answers = _open(model, log, reading, device)
    evaluation = tracer.evaluate(answers, after=after)
    seen = (
        f"{evaluation.seen_in_training:,} answers were trained or validated on, and served only as history."
    )
    show(as_json, evaluation.to_dict(), f"{_describe(evaluation)}\n{seen}")


@with_reading_options
def predict(
    model: ModelPath,
    log: LogPath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="CSV or Parquet, by its ending.")],
    reading: dict[str, Any],
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Write every row of a log with the chance of a right answer."""
    from sparsekt.data.write import check_table_name, write_table

    check_table_name(out)
    tracer, answers = _open(model, log, reading, device)
    check_output(out, model, *answers.source.files)
    rows = tracer.predict(answers)
    write_table(rows, out)
    facts = {"out": str(out), "rows": len(rows), "unknown": tracer.vocabulary.count_unknown(answers)}
    show(as_json, facts, f"Wrote {len(rows):,} rows to {out}")


@with_reading_options
def relations(
    model: ModelPath,
    log: LogPath,
    out: Folder,
    reading: dict[str, Any],
    lift: Annotated[bool, typer.Option("--lift", help="Take out how often two concepts meet.")] = False,
    concepts: Annotated[int, typer.Option("--show", min=1, max=60, help="Concepts in the heat map.")] = 6,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Write the concept-relation matrix and its heat map."""
    tracer, answers = _open(model, log, reading, device)
    matrix = tracer.relations(answers, out, lift=lift, show=concepts)
    text = matrix.iloc[:concepts, :concepts].to_string(float_format="%.2f")
    show(
        as_json,
        {"out": str(out), "concepts": len(matrix)},
        f"{text}\nWrote relations.csv, .png and .pdf to {out}",
    )


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to keep its files.")] = Path(
        "sparsekt-demo"
    ),
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Simulate a class, train on it, and show some predictions."""
    typer.echo("Simulating a class. A first run also compiles the kernels, which takes about 20 s.", err=True)
    result = sparsekt.demo(out, seed=seed, device=device)
    facts, text = _describe_training(result.tracer)
    unseen = result.predictions[~result.predictions.seen_in_training].drop(columns="seen_in_training")
    sample = unseen.head(12).to_string(index=False, float_format="%.2f")
    lines = text, "", "A student whom the model never saw, answer by answer:", sample, ""
    next_step = (
        f"Wrote the log, model and predictions to {out}. Next: sparsekt train YOUR_LOG.csv --out model.skt"
    )
    show(as_json, facts | {"out": str(out)}, "\n".join([*lines, next_step]))


def _open(model: Path, log: Path, reading: dict[str, Any], device: str | None) -> tuple[Tracer, Log]:
    tracer = sparsekt.load(model, device)
    answers = load_log(log, reading, like=tracer.reading)
    for kind, count in tracer.vocabulary.count_unknown(answers).items():
        if count:
            typer.echo(f"{count:,} of its {kind} are new to the model.", err=True)
    return tracer, answers


def _describe_training(tracer: Tracer) -> tuple[dict[str, Any], str]:
    training = tracer.training
    assert training is not None
    facts = {"model": tracer.model.name, "settings": asdict(tracer.model.settings), **vars(training)}
    facts["test"] = training.test and training.test.to_dict()
    text = (
        f"{tracer.model.name}: validation AUC {training.valid_auc:.4f} "
        f"at epoch {training.best_epoch} of {len(training.epoch_seconds)}"
    )
    return facts, text + (f"\nTest {_describe(training.test)}" if training.test else "")


def _describe(scores: Evaluation) -> str:
    auc = "AUC undefined: the answers are all alike"
    if scores.auc is not None:
        auc = f"AUC {scores.auc:.4f}, against {scores.baseline_auc:.4f} for each question's average"
    return (
        f"{auc}\nAccuracy {scores.accuracy:.4f}, log loss {scores.log_loss:.4f}, "
        f"calibration error {scores.calibration_error:.4f}, on {scores.scored:,} answers"
    )

"""The commands that train a model and use it. PyTorch is imported only when one of them runs."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import sparsekt
from sparsekt.cli.options import (
    Code,
    Device,
    Epochs,
    Json,
    LogPath,
    ModelOut,
    ModelPath,
    Questions,
    Seed,
    Set,
    TableOut,
    check_table_out,
    open_both,
    save_table,
    settings_of,
)
from sparsekt.cli.protocols import (
    Accumulative,
    AllStudents,
    CrossValidate,
    Fold,
    Observed,
    StableSplit,
    TestAfter,
    TestLast,
)
from sparsekt.cli.reading import load_log, with_reading_options
from sparsekt.cli.terminal import show
from sparsekt.errors import InputError
from sparsekt.files import check_output

if TYPE_CHECKING:
    import pandas as pd

    from sparsekt.api.tracer import Tracer
    from sparsekt.evaluation.scores import Evaluation

TextEncoder = Annotated[
    str | None, typer.Option(metavar="NAME", help="For the bank's text: a folder, a model on the hub, or none.")
]


@with_reading_options
def train(
    log: LogPath,
    out: ModelOut,
    reading: dict[str, Any],
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Default: sparsekt-adaptive. Or dkt, akt and so on, or file.py:Class."),
    ] = None,
    settings: Set = None,
    questions: Questions = None,
    text_encoder: TextEncoder = None,
    tuned: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="The settings that `tune` found.")] = None,
    fold: Fold = None,
    epochs: Epochs = None,
    all_students: AllStudents = False,
    test_after: TestAfter = None,
    test_last: TestLast = None,
    cross_validate: CrossValidate = None,
    stable_split: StableSplit = False,
    observed: Observed = None,
    accumulative: Accumulative = False,
    ensemble: Annotated[int, typer.Option(metavar="N", help="Average N networks, in one model file.")] = 1,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Train a model and test it. The same command resumes an interrupted run."""
    from sparsekt.experiments.choices import read_tuned
    from sparsekt.models.registry import DEFAULT_MODEL, MODELS

    if tuned and not model:
        model, _ = read_tuned(tuned[0])
        if model not in MODELS:  # a file never picks code to run
            raise InputError(f"{tuned[0]} is for the model {model!r}. Name it with --model.")
    model = model or DEFAULT_MODEL
    check_output(out, *filter(None, [questions, *(tuned or [])]))
    options = settings_of(model, settings, epochs, tuned)
    options |= {"fold": fold, "all_students": all_students, "test_after": test_after, "seed": seed, "device": device}
    options |= {"test_last": test_last, "cross_validate": cross_validate, "stable_split": stable_split}
    options |= {"observed": observed, "accumulative": accumulative}
    tracer = sparsekt.train(
        load_log(log, reading),
        model,
        out=out,
        questions=questions,
        text_encoder=text_encoder,
        ensemble=ensemble,
        **options,
    )
    facts, text = _describe_training(tracer)
    show(as_json, facts, f"{text}\nSaved {out}")


def init(
    out: ModelOut,
    questions: Questions = None,
    text_encoder: TextEncoder = None,
    model: Annotated[str, typer.Option(metavar="NAME", help="Or elo.")] = "sparsekt-adaptive",
    settings: Set = None,
    as_json: Json = False,
) -> None:
    """Write a model that has seen no answers. It predicts at once, and learns by `update`."""
    check_output(out, *filter(None, [questions]))
    options = settings_of(model, settings)
    vocabulary = sparsekt.init(
        model, out=out, questions=questions, text_encoder=text_encoder, device="cpu", **options
    ).vocabulary
    facts = {"out": str(out), "questions": len(vocabulary.questions), "concepts": len(vocabulary.concepts)}
    show(as_json, facts, "Saved {out}, with {questions:,} questions and {concepts:,} concepts".format(**facts))


@with_reading_options
def update(
    model: ModelPath,
    log: LogPath,
    out: ModelOut,
    reading: dict[str, Any],
    questions: Questions = None,
    text_encoder: TextEncoder = None,
    code: Code = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Learn from the answers that a model has not seen. The log may be whole, or have only the new rows."""
    check_output(out, *filter(None, [questions]))
    old, answers = open_both(model, log, reading, device, code)
    new = old.update(answers, questions=questions, text_encoder=text_encoder, out=out)
    counts = {"answers": new.answers_seen - old.answers_seen}
    for kind in "questions", "concepts":
        counts[kind] = len(getattr(new.vocabulary, kind)) - len(getattr(old.vocabulary, kind))
    text = "Learnt {}, {} and {}".format(
        *(f"{count:,} new {kind[:-1] if count == 1 else kind}" for kind, count in counts.items())
    )
    show(as_json, {"out": str(out), "new": counts}, f"{text}\nSaved {out}")


@with_reading_options
def evaluate(
    model: ModelPath,
    log: LogPath,
    reading: dict[str, Any],
    after: Annotated[str | None, typer.Option(metavar="DATE", help="Score only answers from then on.")] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A row for each value. Or: concept, history, seen.")
    ] = None,
    observed: Observed = None,
    accumulative: Accumulative = False,
    context: Annotated[int | None, typer.Option(help="Earlier answers that a model with a window sees.")] = None,
    update_every: Annotated[
        str | None, typer.Option(metavar="PERIOD", help="Replay the log, updating the model so often, as in 1d.")
    ] = None,
    code: Code = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Score a model on the answers that it was not trained on."""
    tracer, answers = open_both(model, log, reading, device, code)
    evaluation = tracer.evaluate(
        answers,
        after=after,
        by=by,
        context=context,
        update_every=update_every,
        observed=observed,
        accumulative=accumulative,
    )
    facts, text = evaluation.to_dict(), _describe(evaluation)
    if evaluation.seen_in_training is None:
        text += "\nEarlier answers served only as history."
    elif evaluation.seen_in_training:
        text += f"\n{evaluation.seen_in_training:,} answers were trained or validated on, and served only as history."
    if evaluation.groups is not None:
        facts["groups"] = evaluation.groups
        text += f"\n\n{_describe_groups(evaluation.groups, by)}"
    show(as_json, facts, text)


@with_reading_options
def predict(
    model: ModelPath,
    log: LogPath,
    out: TableOut,
    reading: dict[str, Any],
    code: Code = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Write every row of a log with the chance of a right answer."""
    check_table_out(out, model)
    tracer, answers = open_both(model, log, reading, device, code)
    save_table(tracer.predict_in_batches(answers), out, tracer, answers, as_json)


def _describe_training(tracer: Tracer) -> tuple[dict[str, Any], str]:
    training = tracer.training
    assert training is not None
    facts = {"model": tracer.model.name, "settings": asdict(tracer.model.settings), **vars(training)}
    facts["test"] = training.test and training.test.to_dict()
    validation = "no validation score" if training.valid_auc is None else f"validation AUC {training.valid_auc:.4f}"
    if training.best_epoch:
        validation += f", at epoch {training.best_epoch}"
    test = f"Test {_describe(training.test)}" if training.test else "No test students, so no test score"
    return facts, f"{tracer.model.name}: {validation}\n{test}"


def _describe(scores: Evaluation) -> str:
    auc = "AUC undefined: the answers are all alike"
    if scores.auc is not None:
        elo = "" if scores.elo_auc in (None, scores.auc) else f"{scores.elo_auc:.4f} for Elo and "  # it may be Elo
        auc = f"AUC {scores.auc:.4f}, against {elo}{scores.baseline_auc:.4f} for each question's average"
    return (
        f"{auc}\nAccuracy {scores.accuracy:.4f}, log loss {scores.log_loss:.4f}, "
        f"calibration error {scores.calibration_error:.4f}, on {scores.scored:,} answers"
    )


def _describe_groups(groups: pd.DataFrame, by: str | None) -> str:
    shown = groups[["group", "students", "scored", "auc", "low", "high", "correct_rate", "predicted_rate"]]
    notes = {"": groups.too_small.map({True: "too small to judge", False: ""})}
    return shown.rename(columns={"group": by}).assign(**notes).to_string(index=False, float_format="%.3f", na_rep="")

"""Whether a model can see answers that it should not. It is trained briefly on a simulated class, then probed."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from sparsekt.api.tracer import Tracer
from sparsekt.api.train import train
from sparsekt.data.history import WORKING_TIME, History
from sparsekt.data.log import TEST, UNANSWERED, Log
from sparsekt.data.schema import TIMESTAMP, Column
from sparsekt.data.sequences import CHUNK
from sparsekt.data.simulate import simulate
from sparsekt.evaluation.protocols import assign_folds
from sparsekt.inference.networks import Networks
from sparsekt.inference.scoring import predict
from sparsekt.models.predictor import Predictor
from sparsekt.models.registry import ModelName, find_model
from sparsekt.reading.read import read_log

_QUESTIONS, _CONCEPTS = 30, 5
_TOLERANCE = 2e-6  # float32 rounding, in a probability
_SHORT = 24  # every position of a history this long is tried
_LONG, _LATER_POSITIONS = CHUNK + 6, (100, CHUNK + 3)
_CHANCE_AUC = 0.54  # about four standard errors above a coin's
_SLOWER = 1500.0  # seconds added to an answer's working time

Change = Callable[[History, int], History]  # of what the prediction at this row must not depend on


class Check(NamedTuple):
    check: str
    passed: bool
    position: int | None  # the first that leaks, from 0
    finding: str


def audit(model: ModelName, *, seed: int = 0, device: str | None = None, **settings: object) -> pd.DataFrame:
    """Check whether a model's predictions use anything that is not known when the question is asked.

    Args:
        model: A model's name, a class of your own, or `"file.py:Class"`.
        seed: Of the simulated class and of training.
        device: Such as `"cpu"` or `"cuda"`.
        **settings: The model's own.

    Returns:
        A row for each `check`: whether it `passed`, the first `position` that leaks, and the `finding` in words.

    Example:
        >>> bool(sparsekt.audit("elo").passed.all())
        True
    """
    kind, random = find_model(model), np.random.default_rng(seed)
    simulated = partial(_simulated, kind.columns(), random)
    bank = pd.DataFrame({"question": [f"q{number + 1}" for number in range(_QUESTIONS)]})
    bank[["first", "second"]] = random.normal(size=(_QUESTIONS, 2))

    def fit(log: Log) -> Tracer:
        options: dict = {"epochs": 2} | settings
        return train(log, kind, questions=bank, seed=seed, device=device, progress=False, **options)

    log = simulated(60, 2400)
    tracer = fit(log)
    short, long = (tracer.encode(simulated(1, answers))[1] for answers in (_SHORT, _LONG))
    in_time = partial(_in_time, tracer.predictor, short, long)
    unknown_yet = (column for column in tracer.inputs.columns if column.known_at == "answering")
    checks = [
        in_time("the answer being predicted", _flip_own),
        *(in_time(f"its own {column.name}", partial(_change_own, column), False) for column in unknown_yet),
        in_time("later answers", _change_later),
        _other_candidates(tracer.predictor, short),
        _other_students(tracer, log),
        _test_students(tracer, log, fit),
        _coin_flips(fit, simulated(500, 15_000), random),
    ]
    return pd.DataFrame(checks).astype({"position": "Int64"})


def _simulated(columns: list[Column], random: np.random.Generator, students: int, answers: int) -> Log:
    """With made-up values in the columns that the model reads."""
    seed = int(random.integers(2**31))
    log = read_log(simulate(students, answers, _QUESTIONS, _CONCEPTS, multi_concept_share=0.4, seed=seed).answers)
    values = {column: random.integers(1, 6, answers).astype(float) for column in columns}
    made_up = {column.name: log.time - x if column.kind == "time" else x for column, x in values.items()}
    return replace(log, columns=made_up | log.columns)


def _chances(predictor: Predictor, history: History) -> np.ndarray:
    return predict(predictor, history, np.ones(len(history), bool))


def _flip_own(history: History, row: int) -> History:
    return replace(history, correct=history.correct ^ (np.arange(len(history)) == row))


def _change_own(column: Column, history: History, row: int) -> History:
    """A timestamp moves as it would had the answer taken longer, unless it ends a break, which may count."""
    values = history.columns[column].copy()
    if column != TIMESTAMP:
        values[row] += 7
    elif not row or values[row] - values[row - 1] + _SLOWER < WORKING_TIME:
        values[row:] += _SLOWER
    return replace(history, columns=history.columns | {column: values})


def _change_later(history: History, row: int) -> History:
    """Other answers, to other questions, with other values in every column."""
    later = np.arange(len(history)) > row
    order = np.concatenate([np.flatnonzero(~later), np.flatnonzero(later)[::-1]])
    columns = {column: x + (1e5 if column.kind == "time" else 7) * later for column, x in history.columns.items()}
    return replace(history.take(order), correct=history.correct ^ later, columns=columns)


def _with_tied_and_extreme_scores(predictor: Predictor) -> Iterator[tuple[str, Predictor]]:
    """A mask that holds for ordinary scores may fail when they tie or underflow."""
    if isinstance(predictor, Networks):
        tied, extreme = copy.deepcopy(predictor.members[0]), copy.deepcopy(predictor.members[0])
        with torch.no_grad():
            for (name, weight), large in zip(tied.named_parameters(), extreme.parameters(), strict=True):
                weight.mul_(not any(part in name for part in ("key", "query", "score")))
                large.mul_(12)
        yield " when scores tie", Networks([tied])
        yield " when scores are extreme", Networks([extreme])


def _in_time(trained: Predictor, short: History, long: History, name: str, change: Change, masks: bool = True) -> Check:
    for condition, predictor in [("", trained), *(_with_tied_and_extreme_scores(trained) if masks else ())]:
        for history, rows in (short, range(_SHORT)), (long, _LATER_POSITIONS):
            before = _chances(predictor, history)
            if not np.isfinite(before).all() and not condition:
                return Check(name, False, int(np.argmin(np.isfinite(before))), "a prediction is not a number")
            for row in rows:
                moved = np.abs(_chances(predictor, change(history, row)) - before)[: row + 1]
                if (moved > _TOLERANCE).any():
                    first = int(np.argmax(moved > _TOLERANCE))
                    finding = f"the prediction at position {first} moves by {moved[first]:.1e}{condition}"
                    return Check(name, False, first, finding)
    return Check(name, True, None, "no prediction moves")


def _other_candidates(predictor: Predictor, history: History) -> Check:
    """Several unanswered rows after the same answers must each get what it gets alone."""
    name = "other candidates"
    for answers in range(_SHORT // 2):
        blanked = replace(history, correct=np.where(history.position < answers, history.correct, np.int8(UNANSWERED)))
        rows = np.column_stack([np.tile(np.arange(answers), (_SHORT - answers, 1)), np.arange(answers, _SHORT)])
        apart = blanked.take(rows.ravel(), np.full(len(rows), answers + 1))
        moved = np.abs(_chances(predictor, blanked)[answers:] - _chances(predictor, apart)[~apart.answered]).max()
        if moved > _TOLERANCE:
            finding = f"after {answers} answers, a candidate's prediction moves by {moved:.1e} beside others"
            return Check(name, False, answers, finding)
    return Check(name, True, None, "no prediction moves")


def _other_students(tracer: Tracer, log: Log) -> Check:
    name, history, chances = "other students in the batch", tracer.encode(log)[1], partial(_chances, tracer.predictor)
    own = history.student % 12 == 5
    beside_others, flipped = chances(history)[own], chances(replace(history, correct=history.correct ^ ~own))[own]
    moved = np.maximum(np.abs(flipped - beside_others), np.abs(chances(history.subset(own)) - beside_others))
    if not (moved > _TOLERANCE).any():
        return Check(name, True, None, "no prediction moves")
    first = int(history.position[own][moved > _TOLERANCE].min())
    return Check(name, False, first, f"predictions move from position {first} on, by up to {moved.max():.1e}")


def _test_students(tracer: Tracer, log: Log, fit: Callable[[Log], Tracer]) -> Check:
    def differing(other: Tracer) -> list[str]:
        ours, theirs = tracer.predictor.arrays(), other.predictor.arrays()
        return [
            name.removeprefix("0.")
            for name in ours
            if not np.allclose(ours[name], theirs[name], atol=1e-6, equal_nan=True)
        ]

    name, test = "statistics from test students", log.by_row(assign_folds(log) == TEST)
    changed = differing(fit(replace(log, correct=log.correct ^ test)))
    if not changed:
        return Check(name, True, None, "flipping their answers changes nothing in the model")
    if differing(fit(log)):
        return Check(name, False, None, "cannot be ruled out, as the same data and seed give different models")
    return Check(name, False, None, f"flipping their answers changes {changed[0]}")


def _coin_flips(fit: Callable[[Log], Tracer], log: Log, random: np.random.Generator) -> Check:
    training = fit(replace(log, correct=random.integers(2, size=len(log), dtype=np.int8))).training
    assert training and training.test and training.test.auc is not None
    return Check("coin flips", training.test.auc < _CHANCE_AUC, None, f"test AUC {training.test.auc:.3f}")

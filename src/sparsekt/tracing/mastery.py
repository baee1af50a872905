"""Mastery: the chance of a right answer to a question of which nothing is known but its concept.

Every student is asked the same thing, so the figures compare, whichever questions each was given.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sparsekt.data.history import UNKNOWN, History
from sparsekt.data.log import NONE, UNANSWERED
from sparsekt.data.sequences import Indices
from sparsekt.errors import InputError
from sparsekt.models.base import Model
from sparsekt.training.scoring import predict

MAX_ROWS = 50_000_000  # students × concepts
_ROWS_AT_ONCE = 1 << 18

Columns = dict[str, np.ndarray]  # students and concepts as indices


def ask(
    model: Model, history: History, student: Indices, position: np.ndarray, concept: Indices, time: np.ndarray
) -> NDArray[np.float32]:
    """Mastery of each concept after so many of a student's answers, in order of student and then position."""
    sets, before = history.concept_sets, history.offsets[student] + position
    single = np.full((model.sizes.concepts, sets.shape[1]), NONE, np.int32)
    single[:, 0] = np.arange(model.sizes.concepts)
    asked = History(
        offsets=history.offsets + np.searchsorted(student, np.arange(len(history.offsets))),
        question=np.insert(history.question, before, UNKNOWN),
        concept_set=np.insert(history.concept_set, before, len(sets) + concept),
        concept_sets=np.concatenate([sets, single]),
        correct=np.insert(history.correct, before, UNANSWERED),
        time=None if history.time is None else np.insert(history.time, before, time),
        item=None if history.item is None else np.insert(history.item, before, NONE),
    )
    return predict(model, asked, ~asked.answered)


def current(model: Model, history: History, concepts: Indices, at: float) -> Iterator[Columns]:
    """Each student's mastery of each of the concepts, after all their answers."""
    if (rows := (len(history.offsets) - 1) * len(concepts)) > MAX_ROWS:
        raise InputError(f"Students × concepts is {rows:,}, and the limit is {MAX_ROWS:,}. Name some with --concepts.")
    for first, part in _parts(history, len(concepts)):
        lengths = np.diff(part.offsets)
        student, concept = np.repeat(np.arange(len(lengths)), len(concepts)), np.tile(concepts, len(lengths))
        _, practised = _practice(part, model.sizes.concepts)
        practised, key = np.sort(practised), student * model.sizes.concepts + concept
        yield {
            "student": first + student,
            "concept": concept,
            "mastery": ask(model, part, student, lengths[student], concept, np.full(len(student), at)),
            "answers": np.searchsorted(practised, key, "right") - np.searchsorted(practised, key),
        }


def over_time(model: Model, history: History, concepts: Indices) -> Iterator[Columns]:
    """Just after each answer, the mastery of its concepts."""
    for first, part in _parts(history, 0):
        row, key = _practice(part, model.sizes.concepts)
        wanted = np.isin(key % model.sizes.concepts, concepts)
        row, key = row[wanted], key[wanted]
        student, concept = np.divmod(key, model.sizes.concepts)
        order, answers = np.argsort(key, kind="stable"), np.empty_like(key)
        answers[order] = np.arange(len(key)) - np.searchsorted(key[order], key[order]) + 1
        time = np.full(len(row), np.nan) if part.time is None else part.time[row]
        yield {
            "student": first + student,
            "position": part.position[row],
            **({} if part.time is None else {"timestamp": time}),
            "concept": concept,
            "mastery": ask(model, part, student, part.position[row] + 1, concept, time),
            "answers": answers,
        }


def _practice(history: History, concepts: int) -> tuple[Indices, Indices]:
    """Each answer's row, once for each of its concepts, and student × concepts + concept."""
    named = history.concept_sets[history.concept_set]
    row, slot = np.nonzero(named != NONE)
    return row, history.by_row(np.arange(len(history.offsets) - 1))[row] * concepts + named[row, slot]


def _parts(history: History, rows_added_per_student: int) -> Iterator[tuple[int, History]]:
    offsets = history.offsets
    part = (offsets[:-1] + rows_added_per_student * np.arange(len(offsets) - 1)) // _ROWS_AT_ONCE
    for start, stop in pairwise([*np.flatnonzero(np.diff(part, prepend=-1)), len(part)]):
        yield start, history.take(slice(offsets[start], offsets[stop]), np.diff(offsets[start : stop + 1]))

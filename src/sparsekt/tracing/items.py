"""A question as a caller names it, checked and read the way a log's cells are."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sparsekt.data.concepts import MAX_CONCEPTS_PER_ANSWER
from sparsekt.data.log import NONE, UNANSWERED, Log
from sparsekt.data.reading import Reading
from sparsekt.data.tables.column import split_items, tidy
from sparsekt.data.times import parse_moment
from sparsekt.data.vocabulary import Vocabulary
from sparsekt.errors import InputError

Moment = str | float | date  # ISO text, or a number in the log's unit
Candidate = str | int | Mapping[str, Any]  # a question's id, or its question, concepts and timestamp


class Item(NamedTuple):
    question: str | None
    concepts: tuple[str, ...]
    time: float  # seconds, or NaN


Answer = tuple[Item, bool]
ANSWER_KEYS = "question", "correct", "concepts", "timestamp"  # as `read_answer` takes them


def read_item(
    reading: Reading, question: Any = None, concepts: str | Iterable[Any] | None = None, timestamp: Moment | None = None
) -> Item:
    item = Item(read_id(question), read_concepts(concepts, reading), seconds(timestamp, reading))
    if item.question is None and not item.concepts:
        raise InputError("Give a question, its concepts, or both.")
    if len(item.concepts) > MAX_CONCEPTS_PER_ANSWER:
        raise InputError(f"A question has at most {MAX_CONCEPTS_PER_ANSWER} concepts, not {len(item.concepts)}.")
    return item


def read_candidate(reading: Reading, candidate: Candidate, at: Moment | None) -> Item:
    if not isinstance(candidate, Mapping):
        return read_item(reading, candidate, None, at)
    timestamp = candidate.get("timestamp")
    return read_item(
        reading, candidate.get("question"), candidate.get("concepts"), at if timestamp is None else timestamp
    )


def read_answer(
    reading: Reading, question: Any = None, correct: Any = None, concepts: Any = None, timestamp: Moment | None = None
) -> Answer:
    if correct is pd.NA or correct not in (0, 1):
        raise InputError(f"`correct` must be True or False, not {correct!r}.")
    return read_item(reading, question, concepts, timestamp), bool(correct)


def answers_of(log: Log, student: Any) -> list[Answer]:
    """One student's. A log of just one need not name them."""
    found = np.flatnonzero(log.student_ids == read_id(student)) if student is not None else range(len(log.student_ids))
    if len(found) != 1:
        raise InputError(
            f"{log.source.name} has several students. Name one."
            if student is None
            else f"{log.source.name} has no student {student!r}."
        )
    answers = []
    for row in range(*log.offsets[found[0] : found[0] + 2]):
        if log.correct[row] != UNANSWERED:
            question = None if log.question[row] == NONE else log.question_ids[log.question[row]]
            concepts = tuple(
                log.concept_ids[index] for index in log.concept_sets[log.concept_set[row]] if index != NONE
            )
            time = math.nan if log.time is None else log.time[row]
            answers.append((Item(question, concepts, time), bool(log.correct[row])))
    return answers


def in_order(answers: Sequence[Answer]) -> list[Answer]:
    """By time, as a log is read: a tie, or an answer without a time, stays after the one listed before it."""
    times = list(
        accumulate(
            (item.time for item, _ in answers), lambda last, time: last if math.isnan(time) else time, initial=-math.inf
        )
    )
    return [answers[index] for index in np.argsort(times[1:], kind="stable")]


def known_concepts(vocabulary: Vocabulary, reading: Reading, concepts: Any) -> list[int]:
    """The indices of the concepts named, or of all."""
    named = read_concepts(concepts, reading) or vocabulary.concept_labels
    for concept in named:
        if concept not in vocabulary.concept_index:
            raise InputError(f"The model knows no concept {concept!r}.")
    return [vocabulary.concept_index[concept] for concept in named]


def read_concepts(concepts: Any, reading: Reading) -> tuple[str, ...]:
    if concepts is None:
        return ()
    if isinstance(concepts, str) or not isinstance(concepts, Iterable):
        concepts = split_items(read_id(concepts) or "", reading.concept_separator or ";")
    return tuple(dict.fromkeys(filter(None, map(read_id, concepts))))


def read_id(value: Any) -> str | None:
    if not isinstance(value, str):
        if pd.isna(value):
            return None
        value = str(int(value) if isinstance(value, float) and value.is_integer() else value)  # 17.0 from a frame
    return tidy(value) or None


def seconds(moment: Moment | None, reading: Reading) -> float:
    absent = moment is None or (not isinstance(moment, str) and pd.isna(moment))
    return math.nan if absent else parse_moment(moment, reading)  # type: ignore[arg-type]

"""Answers and candidates as a caller gives them, checked and read the way a log's cells are."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from difflib import get_close_matches
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sparsekt.data.log import NONE, UNANSWERED, Log
from sparsekt.data.read_options import ReadOptions
from sparsekt.data.schema import STANDARD, STARTED, TIMESTAMP, Column
from sparsekt.errors import InputError
from sparsekt.inference.live import Item
from sparsekt.inference.model_file import TrainedModel
from sparsekt.reading.cells.concepts import MAX_CONCEPTS_PER_ANSWER
from sparsekt.reading.cells.own_columns import id_value, with_columns
from sparsekt.reading.cells.times import parse_moment
from sparsekt.reading.roles import USUAL_HEADERS
from sparsekt.reading.tables.column import split_items, tidy
from sparsekt.reading.tables.table import header_key

Id = str | int  # compared as text
Concepts = Id | Iterable[Id]  # one, several, or several joined as in "a;b"
Moment = str | float | date  # ISO text, a datetime, or a number in the training log's unit
Record = Mapping[str, object]  # a row by the names of its columns: question, concepts, correct, timestamp, ...
Candidates: TypeAlias = Id | Record | Iterable[Id | Record] | pd.DataFrame

_ROLES = "question", "concepts", "timestamp"


def read_candidate(model: TrainedModel, record: Record, at: float = math.nan) -> Item:
    """A question still to be answered. Without a time of its own, it is asked at the moment `at`, in seconds."""
    question, concepts = read_id(record.get("question")), read_concepts(record.get("concepts"), model.reading)
    if question is None and not concepts:
        raise InputError("Give a question, its concepts, or both.")
    if len(concepts) > MAX_CONCEPTS_PER_ANSWER:
        raise InputError(f"A question has at most {MAX_CONCEPTS_PER_ANSWER} concepts, not {len(concepts)}.")
    values = {
        column.name: _read_value(column, record[column.name], model.reading)
        for column in model.inputs.accepted
        if not _is_absent(record.get(column.name))
    }
    values.setdefault(TIMESTAMP.name, values.get(STARTED.name, at))
    return Item(question, concepts, values)


def read_answer(model: TrainedModel, record: Record) -> Item:
    correct = record.get("correct")
    if correct is pd.NA or correct not in (0, 1):
        raise InputError(f"`correct` must be True or False, not {correct!r}.")
    return Item(*read_candidate(model, record)[:3], int(bool(correct)))


def read_candidates(model: TrainedModel, candidates: Candidates, at: float) -> list[Item]:
    """One candidate, several, or a frame with a row for each."""
    if isinstance(candidates, pd.DataFrame):
        candidates = candidates.to_dict("records")
    listed = (
        [candidates] if isinstance(candidates, str | Mapping) or not isinstance(candidates, Iterable) else candidates
    )
    listed, untimed = list(listed), {TIMESTAMP.name: at}
    if all(isinstance(each, str) for each in listed) and all(ids := list(map(read_id, listed))):  # in a fifth the time
        return [Item(question, (), untimed) for question in ids]
    records = [each if isinstance(each, Mapping) else {"question": each} for each in listed]
    _check_keys(model.reading, records)
    return [read_candidate(model, record, at) for record in records]


def read_history(model: TrainedModel, records: Sequence[Record], student: Id | None) -> list[Item]:
    """If the records name students, as a frame's do, only those of one."""
    for each in records:
        if not isinstance(each, Mapping):
            raise InputError(f"A history lists dicts such as {{'question': 'q17', 'correct': True}}, not {each!r}.")
    _check_keys(model.reading, records)
    names = [read_id(each["student"]) if "student" in each else None for each in records]
    if any(names):
        chosen = _one_student("The history", np.array(list(dict.fromkeys(names)), object), student)
        records = [each for each, name in zip(records, names, strict=True) if name == chosen]
    return [read_answer(model, record) for record in records]


def only_student(log: Log, student: Id | None) -> Log:
    """One student's rows of a log. If it has only one, they need not be named."""
    theirs = log.student_ids == _one_student(log.source.name, log.student_ids, student)
    return log.subset(np.repeat(theirs, np.diff(log.offsets)))


def answers_of(model: TrainedModel, log: Log, student: Id | None) -> list[Item]:
    log, answers = only_student(with_columns(log, model.inputs.columns), student), []
    for row in range(len(log)):
        if log.correct[row] != UNANSWERED:
            question = None if log.question[row] == NONE else log.question_ids[log.question[row]]
            concepts = tuple(log.concept_ids[each] for each in log.concept_sets[log.concept_set[row]] if each != NONE)
            values = {name: float(column[row]) for name, column in log.columns.items()}
            answers.append(Item(question, concepts, values, int(log.correct[row])))
    return answers


def read_concepts(concepts: object, reading: ReadOptions) -> tuple[str, ...]:
    if concepts is None:
        return ()
    if isinstance(concepts, str) or not isinstance(concepts, Iterable):
        concepts = split_items(read_id(concepts) or "", reading.concept_separator or ";")
    return tuple(dict.fromkeys(filter(None, map(read_id, concepts))))


def concept_keys(model: TrainedModel, new: Mapping[str, int], concepts: Concepts | None) -> NDArray[np.int64]:
    """The keys of the concepts named, or of all. `new` has those of the concepts outside the model's vocabulary."""
    known = model.vocabulary.concept_key
    named = read_concepts(concepts, model.reading)
    return keys_of(model, new, named) if named else np.arange(1, len(known) + len(new) + 1)


def keys_of(model: TrainedModel, new: Mapping[str, int], concepts: Sequence[str]) -> NDArray[np.int64]:
    known = model.vocabulary.concept_key
    for concept in concepts:
        if concept not in known and concept not in new:
            raise InputError(f"The model knows no concept {concept!r}.")
    return np.array([known.get(concept) or new[concept] for concept in concepts], np.int64)


def new_keys(known: Mapping[str, int], ids: Iterable[str]) -> dict[str, int]:
    """The keys that `Vocabulary.encode` gives those of a log's ids that are not `known`."""
    return {each: key for key, each in enumerate((each for each in ids if each not in known), len(known) + 1)}


def read_id(value: object) -> str | None:
    if not isinstance(value, str):
        if pd.isna(value):
            return None
        value = str(int(value) if isinstance(value, float) and value.is_integer() else value)  # 17.0 from a frame
    return tidy(value) or None


def seconds(moment: object, reading: ReadOptions) -> float:
    """A `Moment` on the scale of a log's times, or NaN for none."""
    return math.nan if _is_absent(moment) else parse_moment(moment, reading)  # type: ignore[arg-type]


def _is_absent(value: object) -> bool:
    return value is None or (not isinstance(value, str) and pd.isna(value) is True)


def _read_value(column: Column, value: object, reading: ReadOptions) -> float:
    if column.kind == "time":
        return seconds(value, reading)
    if column.kind == "id":
        return id_value(text) if (text := read_id(value)) else math.nan
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number) or (column.name in STANDARD and number < 0):
        raise InputError(f"`{column.name}` must be a number{' of seconds' * (column.name in STANDARD)}, not {value!r}.")
    return number


def _check_keys(reading: ReadOptions, records: Sequence[Record]) -> None:
    """Other keys are ignored, but not one that seems meant for a role that the model was trained with."""
    keys = set().union(*records)
    for key in keys.difference(_ROLES, STANDARD, ["correct"]):
        for role in (role for role in _ROLES if role not in keys and reading.columns.get(role)):
            spellings = [header_key(name) for name in (*USUAL_HEADERS[role], reading.columns[role])]
            if header_key(str(key)) in spellings or get_close_matches(str(key).lower(), [role], cutoff=0.85):
                raise InputError(f"The key {key!r} would be ignored. Call it {role!r}, or leave it out.")


def _one_student(source: str, ids: np.ndarray, student: Id | None) -> str:
    if student is None and len(ids) > 1:
        raise InputError(f"{source} has several students. Name one.")
    if student is not None and read_id(student) not in ids:
        raise InputError(f"{source} has no student {student!r}.")
    return ids[0] if student is None else str(read_id(student))

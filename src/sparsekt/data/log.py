"""A log of answers, as flat arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sparsekt.data.read_options import ReadOptions
from sparsekt.data.schema import TIMESTAMP
from sparsekt.errors import InputError

NONE = -1  # in place of a question, a concept or an answer's index
UNANSWERED = -1  # in `Log.correct`
FOLDS, TEST = 5, -1  # in `Log.fold`: a fold from 0 to 4, or a test student
SPLITS = "train", "valid", "test"  # `Log.split` holds indices of these
MIN_ANSWERS = 3  # students with fewer are neither trained on nor scored
PART_ROWS = 4_000_000  # worked on at once, where a step takes far more memory for each row than a log does

RowMask = NDArray[np.bool_]  # (answers,)
_ROW_FIELDS = "question", "concept_set", "correct", "split"


@dataclass(frozen=True)
class Source:
    """Where a log came from, so that results can be tied back to its rows."""

    name: str
    # Every input row with all its columns, in input order, in at least one frame of at most a million rows.
    row_batches: Callable[[], Iterable[pd.DataFrame]]
    answer_of_row: NDArray[np.int32]  # (rows,) the answer that each became, or NONE if it was dropped
    reading: ReadOptions = field(default_factory=ReadOptions)  # with every choice that was made filled in
    dropped: dict[str, int] = field(default_factory=dict)  # rows dropped or merged, by reason
    warnings: tuple[str, ...] = ()  # doubts that the file cannot settle
    refusal: str | None = None  # why the layout gives answers away, in which case nothing may train or be scored
    files: tuple[Path, ...] = ()
    layout: str = "a table"  # in words, such as "ASSISTments 2012"
    unused: tuple[str, ...] = ()  # the headers that have no role

    def rows(self) -> pd.DataFrame:
        """Every input row, in input order, with all its columns."""
        return pd.concat(list(self.row_batches()) or [pd.DataFrame()])

    def first_rows(self) -> NDArray[np.int64]:
        """(answers,) the first input row of each answer."""
        answer, row = np.unique(self.answer_of_row, return_index=True)
        return row[answer != NONE]


@dataclass(frozen=True, repr=False)
class Log:
    """Answers grouped by student, in the order given. One answer is one question with a set of concepts."""

    student_ids: NDArray[np.object_]  # (students,) text, in order of first appearance
    question_ids: NDArray[np.object_]  # empty if the log has no questions
    concept_ids: NDArray[np.object_]  # empty if the log has no concepts
    concept_sets: NDArray[np.int32]  # (sets, at least 1) indices of concept_ids, padded with NONE
    offsets: NDArray[np.int64]  # (students + 1,) student s gave answers offsets[s]:offsets[s + 1]
    question: NDArray[np.int32]  # (answers,) index of question_ids, or NONE
    concept_set: NDArray[np.int32]  # (answers,) row of concept_sets; all NONE for an answer without concepts
    correct: NDArray[np.int8]  # (answers,) 1, 0 or UNANSWERED
    columns: dict[str, NDArray[np.float64]]  # (answers,) each: those of `schema` that the input has; NaN if empty
    fold: NDArray[np.int8] | None  # (students,) 0 to 4, or -1 for test, if the input says
    source: Source
    concept_names: dict[str, str] = field(default_factory=dict)  # by id, where the input has both
    split: NDArray[np.int8] | None = None  # (answers,) index of SPLITS, if the input says

    @property
    def time(self) -> NDArray[np.float64] | None:
        """Each answer's timestamp in seconds, or None for a log without times."""
        return self.columns.get(TIMESTAMP.name)

    @property
    def answered(self) -> RowMask:
        return self.correct != UNANSWERED

    def __len__(self) -> int:
        return len(self.correct)

    def by_row(self, by_student: np.ndarray) -> np.ndarray:
        """Each student's value, repeated for each of their rows."""
        return np.repeat(by_student, np.diff(self.offsets))

    def require_honest_layout(self) -> None:
        """Refuse to learn from, or score, a log whose layout gives answers away."""
        if self.source.refusal:
            raise InputError(self.source.refusal)

    def parts(self) -> Iterator[tuple[slice, Log]]:
        """Runs of students, small enough to work on at once, each with its rows here. They share this log's arrays."""
        for start, stop in student_runs(np.diff(self.offsets)):
            rows = slice(self.offsets[start], self.offsets[stop])
            yield rows, self._take(rows, slice(start, stop), self.offsets[start : stop + 1] - rows.start)

    def subset(self, rows: RowMask) -> Log:
        """Only these answers, and only the students who have any. It no longer leads back to the input's rows."""
        counts = count_by_student(self.offsets, rows)
        return self._take(rows, counts > 0, np.concatenate([[0], np.cumsum(counts[counts > 0])]))

    def _take(self, rows: RowMask | slice, students: RowMask | slice, offsets: NDArray[np.int64]) -> Log:
        return replace(
            self,
            student_ids=self.student_ids[students],
            offsets=offsets,
            columns={name: values[rows] for name, values in self.columns.items()},
            fold=None if self.fold is None else self.fold[students],
            source=replace(self.source, row_batches=tuple, answer_of_row=np.empty(0, np.int32)),
            **{name: x[rows] for name in _ROW_FIELDS if (x := getattr(self, name)) is not None},
        )

    def content(self) -> list[object]:
        """All that decides a result, for a fingerprint."""
        ids = (ids.tolist() for ids in (self.student_ids, self.question_ids, self.concept_ids))
        by_row = *(getattr(self, name) for name in _ROW_FIELDS), *self.columns, *self.columns.values()
        return [*ids, self.concept_sets, self.offsets, self.fold, *by_row]

    def __repr__(self) -> str:
        return f"<Log {self.source.name}: {len(self):,} answers by {len(self.student_ids):,} students>"


def student_runs(rows_by_student: NDArray[np.int64], rows: int | None = None) -> list[tuple[int, int]]:
    """The start and stop of consecutive runs of students, each with about so many rows: by default, `PART_ROWS`."""
    run = (np.cumsum(rows_by_student) - rows_by_student) // (rows or PART_ROWS)
    return list(pairwise([*np.flatnonzero(np.diff(run, prepend=-1)).tolist(), len(run)]))


def count_by_student(offsets: NDArray[np.int64], rows: RowMask) -> NDArray[np.int64]:
    """How many of each student's rows are marked."""
    if len(rows) <= PART_ROWS:
        return np.diff(np.searchsorted(np.flatnonzero(rows), offsets))
    runs = (offsets[start : stop + 1] for start, stop in student_runs(np.diff(offsets)))
    return np.concatenate([np.diff(np.searchsorted(np.flatnonzero(rows[at[0] : at[-1]]), at - at[0])) for at in runs])


def sum_by_concept(
    sets: NDArray[np.int32], concept_set: NDArray[np.int32], size: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """For at least `size` concepts, the sum of the rows' weights, or their number. A row counts for all of its set."""
    named, by_set = sets != NONE, np.bincount(concept_set, weights, len(sets))
    return np.bincount(sets[named], by_set[named.nonzero()[0]], size)


def stack_sets(first: NDArray[np.int32], second: NDArray[np.int32]) -> NDArray[np.int32]:
    """One table of concept sets above another."""
    sets = np.full((len(first) + len(second), max(first.shape[1], second.shape[1])), NONE, np.int32)
    sets[: len(first), : first.shape[1]], sets[len(first) :, : second.shape[1]] = first, second
    return sets

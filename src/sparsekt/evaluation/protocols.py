"""Evaluation protocols: which answers train a model, which validate it, and which test it.

Under each, a prediction sees all of its student's earlier answers and no later one.
"""

from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsekt.data.log import FOLDS, MIN_ANSWERS, SPLITS, TEST, Log, RowMask, count_by_student
from sparsekt.errors import InputError, option

TOO_SHORT = -2  # in place of a fold
MIN_STUDENTS = FOLDS + 1
MAX_FOLDS = 100
_SEED = 1024  # pyKT's

Students = NDArray[np.int64]


class TooSmall(InputError):
    """The log has too few students to hold some out."""


class Split(NamedTuple):
    train: RowMask
    valid: RowMask
    test: RowMask


class Protocol:
    def split(self, log: Log) -> Split:
        raise NotImplementedError

    def without_validation(self, log: Log) -> Split:
        """For a class too small for `split`: whatever the protocol does not set aside for the test trains."""
        answered, test = log.answered, self.set_aside(log)
        return Split(answered & ~test, np.zeros_like(answered), answered & test)

    def set_aside(self, log: Log) -> RowMask:
        """The test rows that the user chose, as against those that a rule would draw."""
        return np.zeros(len(log), bool) if log.fold is None else log.by_row(log.fold == TEST)


@dataclass(frozen=True)
class Folds(Protocol):
    """pyKT's: a fifth of the students test, and the rest make five folds, of which one validates."""

    fold: int = 0

    def split(self, log: Log) -> Split:
        folds, answered = log.by_row(assign_folds(log)), log.answered
        return _validate_on(self.fold, log, folds, answered & (folds >= 0), answered & (folds == TEST))


@dataclass(frozen=True)
class StableFolds(Protocol):
    """As `Folds`, but a student's place follows from their id alone, whoever else is added or removed."""

    fold: int = 0

    def split(self, log: Log) -> Split:
        answered, place = _scorable_students(log), _places(log)
        folds = log.by_row(np.floor((place - 1 / 5) / (4 / 5) * FOLDS))  # below 0 for the test students
        return _validate_on(self.fold, log, folds, answered & (folds >= 0), answered & (folds < 0))


@dataclass(frozen=True)
class CrossValidation(Protocol):
    """Students are dealt into folds. One tests, the next validates, and the rest train."""

    folds: int
    fold: int = 0
    stable: bool = False  # as in `StableFolds`

    def split(self, log: Log) -> Split:
        if self.fold not in range(self.folds):
            raise InputError(f"The fold must be 0 to {self.folds - 1}, not {self.fold}.")
        answered, students = _scorable_students(log), _long_enough(log, log.answered)
        folds = np.floor(_places(log) * self.folds) if self.stable else _deal(log, students, self.folds)
        turn = log.by_row((folds - self.fold) % self.folds)
        split = Split(answered & (turn > 1), answered & (turn == 1), answered & (turn == 0))
        if not all(rows.any() for rows in split):
            raise InputError(f"{log.source.name} has too few students for {self.folds} folds: some would be empty.")
        return split


@dataclass(frozen=True)
class LastShare(Protocol):
    """The last share of each student's answers tests. Of what comes before, one fold of the students' validates."""

    share: float
    fold: int = 0

    def split(self, log: Log) -> Split:
        answered, test = _scorable_students(log), self.set_aside(log)
        folds = log.by_row(_deal(log, _long_enough(log, answered)))
        return _validate_on(self.fold, log, folds, answered & ~test, answered & test)

    def set_aside(self, log: Log) -> RowMask:
        """At least one answer of each student, and never their first."""
        answered = log.answered
        answers, so_far = count_by_student(log.offsets, answered), np.concatenate([[0], np.cumsum(answered)])
        kept = np.maximum(answers - np.maximum(np.round(self.share * answers), 1), 1)
        return so_far[:-1] >= log.by_row(so_far[log.offsets[:-1]] + kept)


@dataclass(frozen=True)
class GivenSplit(Protocol):
    """As the log's `split` column says. If that has no validation rows, a fold of the training students validates."""

    fold: int = 0

    def split(self, log: Log) -> Split:
        train, valid, test = ((log.split == index) & log.answered for index in range(len(SPLITS)))
        if not train.any():
            raise InputError(f"The split column of {log.source.name} has no answers to train on.")
        if valid.any():
            if self.fold:
                raise InputError(
                    f"The split column of {log.source.name} says what validates. Leave out {option('fold')}."
                )
            return Split(train, valid, test)
        folds = _deal(log, _long_enough(log, train, " to train on")) if log.fold is None else log.fold
        return _validate_on(self.fold, log, log.by_row(folds), train, test)

    def set_aside(self, log: Log) -> RowMask:
        return np.asarray(log.split == SPLITS.index("test"))


@dataclass(frozen=True)
class AllStudents(Protocol):
    """For deployment: a tenth of the students validate, the rest train, and nothing tests."""

    def split(self, log: Log) -> Split:
        answered = log.answered
        return _validate_on_a_tenth(log, answered, np.zeros_like(answered), "")

    def set_aside(self, log: Log) -> RowMask:
        return np.zeros(len(log), bool)


@dataclass(frozen=True)
class AfterDate(Protocol):
    """As `AllStudents` before a moment. Every answer from then on tests."""

    moment: float  # seconds

    def split(self, log: Log) -> Split:
        answered, later = log.answered, self.set_aside(log)
        if not (answered & later).any():
            raise InputError(f"{log.source.name} has no answers after that date, to test on.")
        return _validate_on_a_tenth(log, answered & ~later, answered & later, " before that date")

    def set_aside(self, log: Log) -> RowMask:
        return from_moment(log, self.moment)


@dataclass(frozen=True)
class Splitting:
    """A user's choice among the protocols that have folds. Its fields are keywords of `train`."""

    cross_validate: int | None = None
    stable_split: bool = False
    test_last: float | None = None

    def __post_init__(self) -> None:
        if self.cross_validate is not None and not 3 <= self.cross_validate <= MAX_FOLDS:
            raise InputError(f"{option('cross_validate')} takes 3 to {MAX_FOLDS} folds, not {self.cross_validate}.")
        if self.test_last is not None and (self.cross_validate or self.stable_split or not 0 < self.test_last < 1):
            raise InputError(f"{option('test_last')} takes a share such as 0.2, and no other way to split.")

    def folds(self, log: Log) -> list[int]:
        """Those that it has on this log. One whose `split` column says which rows validate has only the first."""
        fixed = self == Splitting() and log.split is not None and (log.split == SPLITS.index("valid")).any()
        return [0] if fixed else list(range(self.cross_validate or FOLDS))

    def protocol(self, log: Log, fold: int) -> Protocol:
        """With nothing chosen, that is the log's own split if it has one, and otherwise pyKT's."""
        if self.test_last is not None:
            return LastShare(self.test_last, fold)
        if self.cross_validate:
            return CrossValidation(self.cross_validate, fold, self.stable_split)
        if self.stable_split:
            return StableFolds(fold)
        return Folds(fold) if log.split is None else GivenSplit(fold)


def assign_folds(log: Log) -> NDArray[np.int8]:
    """Each student's fold, TEST or TOO_SHORT: as the log says, or else by pyKT's rule."""
    students = _long_enough(log, log.answered)
    if log.fold is not None:
        return np.where(np.isin(np.arange(len(log.fold)), students), log.fold, np.int8(TOO_SHORT))
    students = _shuffled(students)
    tested = len(students) // 5
    folds = _deal(log, students[:-tested])
    folds[students[-tested:]] = TEST
    return folds


def require_times(log: Log) -> NDArray[np.float64]:
    if log.time is None:
        raise InputError(f"{log.source.name} has no timestamp column, so it cannot be cut at a date.")
    return log.time


def from_moment(log: Log, moment: float) -> RowMask:
    """Each student's answers from the first one given at or after the moment."""
    late = np.concatenate([[0], np.cumsum(require_times(log) >= moment)])
    return late[1:] > log.by_row(late[log.offsets[:-1]])


def _validate_on(fold: int, log: Log, folds: np.ndarray, rows: RowMask, test: RowMask) -> Split:
    if fold not in range(FOLDS):
        raise InputError(f"The fold must be 0 to {FOLDS - 1}, not {fold}.")
    split = Split(rows & (folds != fold), rows & (folds == fold), test)
    if not (split.train.any() and split.valid.any()):
        raise InputError(
            f"{log.source.name} must have some students in fold {fold}, to validate on, and some in another, "
            "to train on."
        )
    return split


def _validate_on_a_tenth(log: Log, rows: RowMask, test: RowMask, when: str) -> Split:
    students = _shuffled(_long_enough(log, rows, when))
    held_out = max(len(students) // 10, min(len(students) // 5, 10))  # in a small class, up to a fifth
    folds = np.full(len(log.student_ids), TOO_SHORT, np.int8)
    folds[students[:held_out]], folds[students[held_out:]] = 0, 1
    return _validate_on(0, log, log.by_row(folds), rows & log.by_row(folds >= 0), test)


def _places(log: Log) -> NDArray[np.float64]:
    """For each student, a number from 0 to 1 that is as if drawn at random, but depends only on their id."""
    digests = b"".join(blake2b(id.encode(errors="replace"), digest_size=4).digest() for id in log.student_ids)
    return np.frombuffer(digests, "<u4") / 2**32


def _scorable_students(log: Log) -> RowMask:
    """The answers of the students who have enough."""
    answered = log.answered
    return answered & log.by_row(np.isin(np.arange(len(log.student_ids)), _long_enough(log, answered)))


def _deal(log: Log, students: Students, count: int = FOLDS) -> NDArray[np.int8]:
    """The fold of each of these students, and TOO_SHORT for the others."""
    folds = np.full(len(log.student_ids), TOO_SHORT, np.int8)
    for fold, members in enumerate(np.array_split(_shuffled(students), count)):
        folds[members] = fold
    return folds


def _long_enough(log: Log, rows: RowMask, when: str = "") -> Students:
    students = np.flatnonzero(count_by_student(log.offsets, rows) >= MIN_ANSWERS)
    if len(students) < MIN_STUDENTS:
        raise TooSmall(
            f"{log.source.name} is too small to split: training needs {MIN_STUDENTS} students with at least "
            f"{MIN_ANSWERS} answers each{when}, and has {len(students)}."
        )
    return students


def _shuffled(students: Students) -> Students:
    return students[np.random.RandomState(_SEED).permutation(len(students))]

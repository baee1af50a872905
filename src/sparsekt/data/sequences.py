"""Cutting histories into sequences: chunks to train on, and windows to predict from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sparsekt.data.history import History
from sparsekt.data.log import RowMask, count_by_student

CHUNK = 200  # answers in a training sequence, unless a model's `context` says otherwise
_MOST_UNANSWERED = 256  # in one window; a model's attention may span them all
_ROWS_PLANNED_AT_ONCE = 1 << 18

Indices = NDArray[np.int64]


def _join_ranges(starts: Indices, lengths: Indices) -> Indices:
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


@dataclass(frozen=True)
class Sequences:
    """Each is two runs of `order`: answers that serve only as context, then the rows to predict."""

    order: Indices  # rows of a history
    starts: Indices  # (sequences, 2)
    counts: Indices  # (sequences, 2)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: Indices | slice) -> Sequences:
        return Sequences(self.order, self.starts[which], self.counts[which])

    @cached_property
    def lengths(self) -> Indices:
        return self.counts.sum(1)

    def rows(self) -> tuple[Indices, RowMask]:
        """The history's rows, end to end, and which of them are to be predicted."""
        counts = self.counts.ravel()
        asked = np.repeat(np.tile([False, True], len(self)), counts)
        return self.order[_join_ranges(self.starts.ravel(), counts)], asked

    def groups(self, rows: int) -> Iterator[Sequences]:
        """Runs of sequences with about so many rows each."""
        group = (np.cumsum(self.lengths) - self.lengths) // rows
        borders = [*np.flatnonzero(np.diff(group, prepend=-1)), len(self)]
        return (self[start:stop] for start, stop in pairwise(borders))


def chunks(
    history: History, warm_up: int = 0, shift: np.random.Generator | None = None, context: int | None = None
) -> Sequences:
    """Consecutive pieces of a fully answered history, each led by up to `warm_up` answers of context.

    A piece has one answer more than a model's `context`. `shift` moves the borders of the histories that need cutting
    by a random amount.
    """
    first, lengths, size = history.offsets[:-1], np.diff(history.offsets), context + 1 if context else CHUNK
    lead = np.zeros_like(lengths) if shift is None else shift.integers(size, size=len(lengths))
    lead[lengths <= size] = 0
    pieces = -(-(lengths + lead) // size)
    student = np.repeat(np.arange(len(lengths)), pieces)
    border = _join_ranges(np.zeros_like(pieces), pieces) * size - lead[student]
    start, stop = np.maximum(border, 0), np.minimum(border + size, lengths[student])
    leading = np.minimum(start, warm_up)
    starts = first[student, None] + np.stack([start - leading, start], axis=1)
    return Sequences(np.arange(len(history), dtype=np.int32), starts, np.stack([leading, stop - start], axis=1))


def whole(history: History) -> Sequences:
    """One student's answers, followed by any unanswered rows, as a single sequence."""
    return Sequences(np.arange(len(history)), np.zeros((1, 2), np.int64), np.array([[0, len(history)]]))


def rows_in_windows(history: History, wanted: RowMask, context: int | None) -> int:
    """About how many rows `windows` gives. Beyond the context, each wanted row has a window of its own."""
    late = np.maximum(np.diff(history.offsets) - (context or 0), 0)
    return int(count_by_student(history.offsets, wanted).clip(max=late).sum() * (context or 0) + wanted.sum())


def windows(history: History, wanted: RowMask, context: int | None) -> Iterator[Sequences]:
    """Sequences that predict each wanted row from the `context` answers before it, or from all of them.

    Rows whose context starts at the student's first answer share one sequence. Each later one needs its own.
    """
    student = history.student
    order = np.argsort(2 * student + ~history.answered, kind="stable")  # each student's answers come first
    targets = np.flatnonzero(wanted[order])
    for block in range(0, len(targets), _ROWS_PLANNED_AT_ONCE):
        at = targets[block : block + _ROWS_PLANNED_AT_ONCE]
        rows = order[at]
        first, position, answered = history.offsets[student[rows]], history.position[rows], history.answered[rows]
        if context is None:
            begin, apart = first, np.zeros(len(at), bool)
        else:
            begin = first + np.maximum(position - context, 0)
            apart = ~answered & ((np.diff(position, prepend=-1) != 0) | (at % _MOST_UNANSWERED == 0))
        apart |= (np.diff(begin, prepend=-1) != 0) | (np.diff(answered, prepend=False))
        head = np.flatnonzero(apart)
        tail = np.append(head[1:], len(at)) - 1
        # Answers are context for each other. Unanswered rows need every answer up to the last one's position.
        end = np.where(answered[head], at[head], first[head] + position[tail])
        starts = np.stack([begin[head], at[head]], axis=1)
        yield Sequences(order, starts, np.stack([end - begin[head], at[tail] + 1 - at[head]], axis=1))

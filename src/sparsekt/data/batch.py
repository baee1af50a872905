"""Packed batches: sequences laid end to end, with no padding."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsekt.data.history import UNKNOWN, History
from sparsekt.data.sequences import Sequences
from sparsekt.kernels.ranges import Ranges

Indexable = TypeVar("Indexable")


@dataclass(frozen=True)
class Batch:
    """A sequence is a student's answers in order, followed by any rows that are unanswered.

    A row may use the first `position` rows of its sequence and its own question, and nothing else.
    """

    offsets: Tensor  # (sequences + 1,)
    start: Tensor  # (rows,) the first row of each row's sequence
    position: Tensor  # (rows,)
    question: Tensor  # (rows,)
    concepts: Tensor  # (rows, most) padded with -1
    correct: Tensor  # (rows,) 1 or 0; 0 if unanswered
    answered: Tensor  # (rows,) bool
    time: Tensor | None  # (rows,) float64 seconds, or NaN
    features: Tensor | None  # (rows, ...) from `Model.annotate`
    asked: Tensor | None  # the rows to predict, or None for all

    def __len__(self) -> int:
        return len(self.position)

    def to(self, device: torch.device) -> Batch:
        tensors = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: x.to(device) for name, x in tensors.items() if x is not None})

    def at_asked(self, by_row: Indexable) -> Indexable:
        return by_row if self.asked is None else by_row[self.asked]  # type: ignore[index]

    @cached_property
    def past(self) -> Ranges:
        return Ranges(self.start, self.start + self.position)

    @cached_property
    def past_and_own(self) -> Ranges:
        return replace(self.past, own=torch.arange(len(self), device=self.start.device))

    @cached_property
    def previous(self) -> Tensor:
        """The last row that each row may use, or -1."""
        return torch.where(self.position > 0, self.past.stop - 1, -1)

    @cached_property
    def interactions(self) -> Tensor:
        """(rows, most) 2 × concept + answer, padded with -1."""
        return torch.where(self.concepts >= 0, 2 * self.concepts + self.correct[:, None], -1)


def cut(history: History, sequences: Sequences, hide: np.random.Generator | None = None) -> Batch:
    """Gather the sequences. `hide` makes one id in a hundred UNKNOWN in each, which trains that embedding."""
    rows, asked = sequences.rows()
    lengths = sequences.lengths
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    start = np.repeat(offsets[:-1], lengths)
    position = history.position[rows].astype(np.int64)
    question = history.question[rows].astype(np.int64)
    concepts = history.concept_sets[history.concept_set[rows]].astype(np.int64)
    concepts = np.ascontiguousarray(concepts[:, : (concepts >= 0).any(0).sum()])
    if hide is not None:
        hidden = np.repeat(hide.integers(100, size=(2, len(lengths))), lengths, axis=1)
        question[question % 100 == hidden[0]] = UNKNOWN
        concepts[(concepts % 100 == hidden[1, :, None]) & (concepts >= 0)] = UNKNOWN

    def gather(by_row: NDArray | None) -> Tensor | None:
        return None if by_row is None else torch.from_numpy(by_row[rows])

    return Batch(
        offsets=torch.from_numpy(offsets),
        start=torch.from_numpy(start),
        position=torch.from_numpy(position - position[start]),
        question=torch.from_numpy(question),
        concepts=torch.from_numpy(concepts),
        correct=torch.from_numpy((history.correct[rows] == 1).astype(np.int64)),
        answered=torch.from_numpy(history.answered[rows]),
        time=gather(history.time),
        features=gather(history.features),
        asked=None if asked.all() else torch.from_numpy(np.flatnonzero(asked)),
    )

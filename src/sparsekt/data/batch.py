"""Packed batches: sequences laid end to end, with no padding."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from sparsekt.data.history import History
from sparsekt.data.log import UNANSWERED
from sparsekt.data.padded import Padded
from sparsekt.data.schema import TIMESTAMP, Column
from sparsekt.data.sequences import Indices, Sequences
from sparsekt.errors import unknown_name
from sparsekt.kernels.ranges import Ranges

Indexable = TypeVar("Indexable")
_HIDDEN_ONE_IN = 100
_ROW_FIELDS = "position", "question", "concepts", "correct", "answered", "features", "question_vector"


@dataclass(frozen=True)
class Batch:
    """What a network gets: students' sequences end to end, each of answers in order and then any unanswered rows.

    A row's prediction may use the first `position` rows of its sequence. Of its own row it may use only what is
    known at asking: `question`, `concepts`, `question_vector`, and whatever `column` gives.
    """

    offsets: Tensor  # (sequences + 1,)
    start: Tensor  # (rows,) the first row of each row's sequence
    position: Tensor  # (rows,)
    question: Tensor  # (rows,)
    concepts: Tensor  # (rows, most) padded with -1
    correct: Tensor  # (rows,) 1 or 0; 0 if unanswered
    answered: Tensor  # (rows,) bool
    features: Tensor | None  # (rows, ...) from `Model.annotate`
    question_vector: Tensor | None  # (rows, sizes.question_vector) from the question bank; NaN where it has none
    _columns: dict[Column, Tensor] = field(repr=False)  # (rows,) float64 each
    asked: Tensor | None = None  # the rows to predict, or None for all
    # Only in a batch of fixed shape, which asks for every row:
    counted: Tensor | None = None  # (rows,) bool, those that count in the loss
    longest: int | None = None  # no sequence has more rows

    def __len__(self) -> int:
        return len(self.position)

    def column(self, name: str) -> Tensor:
        """(rows,) what each row may know of a column that the model `reads`.

        That is the row's own value for a column that is known at asking. For any other it is the value of the
        answer before the row. Numbers are float32 and times float64 seconds, with NaN for none. Ids are int64
        hashes, with -1 for none.
        """
        column = next((column for column in self._columns if column.name == name), None)
        if column is None:
            raise unknown_name("column of this batch (see `Model.reads`)", name, (each.name for each in self._columns))
        values = self._columns[column]
        if column.known_at == "answering":
            values = torch.where(self.position > 0, values[self.previous], torch.nan)
        return {"number": values.float, "time": values.double, "id": values.nan_to_num(-1).long}[column.kind]()

    @property
    def time(self) -> Tensor | None:
        """(rows,) float64 seconds, or NaN. Like `correct`, a row's own is not known until it has been answered."""
        return self._columns.get(TIMESTAMP)

    def to(self, device: torch.device) -> Batch:
        if device == self.start.device:
            return self

        def move(x: Tensor) -> Tensor:
            return x if device.type == "mps" and x.dtype == torch.float64 else x.to(device)  # which it lacks

        return self._changed(move, (*_ROW_FIELDS, "offsets", "start", "asked", "counted"))

    def at_asked(self, by_row: Indexable) -> Indexable:
        """The rows of a tensor, or of ranges, that need a prediction."""
        if self.asked is None:
            return by_row
        if isinstance(by_row, Tensor):  # its gradient is several times as quick as that of indexing
            return by_row.index_select(0, self.asked)  # type: ignore[return-value]
        return by_row[self.asked]  # type: ignore[index]

    def answers_only(self) -> tuple[Batch, Ranges]:
        """The batch without its unanswered rows, and for each row of this batch its past in that one."""
        before = torch.nn.functional.pad(self.answered.cumsum(0), (1, 0))
        rows, start = self.answered.nonzero()[:, 0], before[self.start]
        answers = self._changed(lambda x: x[rows.to(x.device)], _ROW_FIELDS)
        answers = replace(answers, offsets=before[self.offsets], start=start[rows], asked=None)
        return answers, Ranges(start, start + self.position)

    @cached_property
    def padded(self) -> Padded:
        """The same rows as (sequences, steps), for a model that was written for padding."""
        return Padded.of(self.start, self.position, self.asked)

    @cached_property
    def past(self) -> Ranges:
        """The earlier rows that each row may use."""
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

    def _changed(self, change: Callable[[Tensor], Tensor], names: tuple[str, ...]) -> Batch:
        tensors: dict[str, Any] = {name: change(x) for name in names if (x := getattr(self, name)) is not None}
        return replace(self, _columns={column: change(x) for column, x in self._columns.items()}, **tensors)


def make_batch(history: History, sequences: Sequences, hide: np.random.Generator | None = None) -> Batch:
    """The sequences as a batch. `hide` makes one id in a hundred UNKNOWN in each, which trains that embedding."""
    rows, asked = sequences.rows()
    lengths = sequences.lengths
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    hidden = None if hide is None else np.repeat(draw_hidden(hide, len(lengths)), lengths, axis=1)
    batch = gather_batch(history, rows, offsets, np.repeat(offsets[:-1], lengths), hidden)
    most = (batch.concepts.numpy() >= 0).any(0).sum()
    asked_rows = None if asked.all() else torch.from_numpy(np.flatnonzero(asked))
    return replace(batch, concepts=batch.concepts[:, :most].contiguous(), asked=asked_rows)


def draw_hidden(generator: np.random.Generator, sequences: int) -> Indices:
    """(2, sequences): the remainders of the questions and of the concepts to hide in each."""
    return generator.integers(_HIDDEN_ONE_IN, size=(2, sequences))


def gather_batch(history: Any, rows: Any, offsets: Any, start: Any, hidden: Any) -> Batch:
    """From a `History` with arrays for the other arguments, or from its copy on a device with tensors."""
    position, question, correct = history.position[rows], history.question[rows], history.correct[rows]
    concepts = history.concept_sets[history.concept_set[rows]]
    if hidden is not None:  # UNKNOWN is 0
        question = question * (question % _HIDDEN_ONE_IN != hidden[0])
        concepts = concepts * ((concepts % _HIDDEN_ONE_IN != hidden[1][:, None]) | (concepts < 0))
    vector = None
    if (vectors := history.question_vectors) is not None:
        key = history.question_key[rows]
        vector = torch.as_tensor(vectors[key * ((key > 0) & (key < len(vectors)))])
    indices = offsets, start, position - position[start], question, concepts, correct == 1
    offsets, start, position, question, concepts, right = (torch.as_tensor(x).long() for x in indices)
    answered = torch.as_tensor(correct != UNANSWERED)
    features = None if history.features is None else torch.as_tensor(history.features[rows])
    columns = {column: torch.as_tensor(values[rows]) for column, values in history.columns.items()}
    return Batch(offsets, start, position, question, concepts, right, answered, features, vector, columns)

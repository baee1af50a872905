"""One student's answers as they arrive, in a predictor's terms."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsekt.data.history import UNKNOWN, History
from sparsekt.data.log import NONE, UNANSWERED, stack_sets
from sparsekt.data.schema import TIMESTAMP
from sparsekt.data.vocabulary import Keys, table_of
from sparsekt.inference.inputs import Inputs
from sparsekt.models.predictor import Predictor

_CANDIDATES_AT_ONCE = 8192
_QUESTION, _CONCEPT_SET, _CORRECT, _COLUMNS = range(4)  # of an encoded row

Rows = NDArray[np.float64]


class Item(NamedTuple):
    """A row as a caller gives it: an answer, or a candidate for the next question."""

    question: str | None
    concepts: tuple[str, ...]
    values: Mapping[str, float]  # by the name of a `Column`
    correct: int = UNANSWERED

    @property
    def time(self) -> float:
        """Its timestamp in seconds, or NaN."""
        return self.values.get(TIMESTAMP.name, math.nan)


@dataclass
class LiveHistory:
    """Plain data: the encoded answers, and whatever the predictor carries from one call to the next."""

    inputs: Inputs
    state: Any
    count: int = 0  # answers
    new_questions: dict[str, int] = field(default_factory=dict)  # the keys of answered ids outside the vocabulary
    new_concepts: dict[str, int] = field(default_factory=dict)
    _rows: Rows = field(default_factory=lambda: np.empty((0, 0)))  # with room to grow
    _sets: dict[tuple[int, ...], int] = field(default_factory=dict)
    _set_table: Keys = field(default_factory=lambda: table_of([]))

    def extend(self, answers: Sequence[Item]) -> None:
        rows = self._encode(answers, self._sets)
        if (count := self.count + len(rows)) > len(self._rows):
            self._rows = np.resize(self._rows, (2 * count, rows.shape[1]))
        self._rows[self.count : count], self.count = rows, count
        if added := len(self._sets) - len(self._set_table):
            self._set_table = stack_sets(self._set_table, table_of(list(islice(reversed(self._sets), added))[::-1]))

    def copy(self) -> LiveHistory:
        """One that can go its own way."""
        own = {name: getattr(self, name).copy() for name in ("new_questions", "new_concepts", "_rows", "_sets")}
        return replace(self, state=copy.deepcopy(self.state), **own)

    def arrays(self) -> tuple[np.ndarray, ...]:
        """Those that hold the answers."""
        return self._rows, self._set_table

    def answers(self, first: int = 0) -> History:
        """The answers from the `first` on."""
        return self._history(*self._recent(first))

    def candidates(self, items: Sequence[Item]) -> History:
        """As unanswered rows. Their ids leave no trace here."""
        return self._history(*self._encode_candidates(items))

    def predict(self, predictor: Predictor, candidates: History) -> NDArray[np.float64]:
        """The chance of a right answer to each candidate, were it the next question."""
        by_column = (candidates.columns[column] for column in self.inputs.columns)
        rows = np.array([candidates.question_key, candidates.concept_set, candidates.correct, *by_column], np.float64)
        return self._predict(predictor, rows.T, candidates.concept_keys)

    def predict_items(self, predictor: Predictor, items: Sequence[Item]) -> NDArray[np.float64]:
        """As `predict` of their `candidates`."""
        return self._predict(predictor, *self._encode_candidates(items))

    def _predict(self, predictor: Predictor, rows: Rows, sets: Keys) -> NDArray[np.float64]:
        chances = np.empty(len(rows))
        for first in range(0, len(rows), _CANDIDATES_AT_ONCE):
            these = slice(first, first + _CANDIDATES_AT_ONCE)
            answers, answers_sets = self._recent(predictor.first_needed(self.state, self.count))
            candidates, own_sets = _with_few_sets(rows[these], sets)
            both = np.concatenate([answers, candidates])
            both[len(answers) :, _CONCEPT_SET] += len(answers_sets)
            chances[these] = predictor.predict_next(self.state, self._history(both, stack_sets(answers_sets, own_sets)))
        return chances

    def _recent(self, first: int) -> tuple[Rows, Keys]:
        """The rows from the `first` on, and their sets."""
        rows = self._rows[first : self.count].reshape(-1, _COLUMNS + len(self.inputs.columns))
        return _with_few_sets(rows, self._set_table)

    def _encode_candidates(self, items: Sequence[Item]) -> tuple[Rows, Keys]:
        sets: dict[tuple[int, ...], int] = {}
        sizes = [(ids, len(ids)) for ids in (self.new_questions, self.new_concepts)]
        rows = self._encode(items, sets)
        for ids, size in sizes:
            while len(ids) > size:
                ids.popitem()
        return rows, table_of(list(sets))

    def _encode(self, items: Sequence[Item], sets: dict[tuple[int, ...], int]) -> Rows:
        """As `Vocabulary.encode` does a log's rows. A model with one kind of id takes it under either name."""
        vocabulary, names, rows = self.inputs.vocabulary, [column.name for column in self.inputs.columns], []
        questions, concepts = self.new_questions, self.new_concepts
        reads_questions, reads_concepts = vocabulary.reads_questions, vocabulary.reads_concepts

        def key(id: str, known: dict[str, int], new: dict[str, int]) -> int:
            return known.get(id) or new.setdefault(id, len(known) + len(new) + 1)

        for item in items:
            question: int = NONE
            if not reads_concepts:
                question = key(item.question or item.concepts[0], vocabulary.question_key, concepts)
                members: tuple[int, ...] = (question,)
            else:
                if item.question is not None and reads_questions:
                    question = key(item.question, vocabulary.question_key, questions)
                if item.concepts or not reads_questions:
                    members = tuple(
                        key(id, vocabulary.concept_key, concepts) for id in item.concepts or [str(item.question)]
                    )
                else:
                    members = vocabulary.usual_concepts(question if question <= len(vocabulary.questions) else UNKNOWN)
            values = [item.values.get(name, math.nan) for name in names]
            rows.append((question, sets.setdefault(members, len(sets)), item.correct, *values))
        return np.array(rows, np.float64).reshape(-1, _COLUMNS + len(names))

    def _history(self, rows: Rows, sets: Keys) -> History:
        inputs, (question, concept_set) = self.inputs, rows.T[:_CORRECT].astype(np.int32)
        columns = dict(zip(inputs.columns, rows.T[_COLUMNS:], strict=True))
        offsets, correct = np.array([0, len(rows)]), rows[:, _CORRECT].astype(np.int8)
        return inputs.complete(
            inputs.vocabulary.history(inputs.sizes, offsets, question, concept_set, sets, correct, columns)
        )


def _with_few_sets(rows: Rows, sets: Keys) -> tuple[Rows, Keys]:
    """The same rows with no more sets than rows, however many the table has."""
    if len(rows) >= len(sets):
        return rows, sets
    sets, rows = sets[rows[:, _CONCEPT_SET].astype(np.intp)], rows.copy()
    rows[:, _CONCEPT_SET] = np.arange(len(rows))
    return rows, sets

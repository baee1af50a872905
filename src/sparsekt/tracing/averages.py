"""The simplest predictor, against which a model is judged: each question's share of right answers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sparsekt.data.history import History
from sparsekt.data.vocabulary import Vocabulary


@dataclass(frozen=True)
class Averages:
    """Counts from the training students: (ids + 1, 2) answers and right answers."""

    questions: NDArray[np.int64]
    concepts: NDArray[np.int64]

    @classmethod
    def learn(cls, train: History, vocabulary: Vocabulary) -> Averages:
        def count(index: NDArray[np.int32], size: int) -> NDArray[np.int64]:
            return np.stack([np.bincount(part, minlength=size) for part in (index, index[train.correct == 1])], 1)

        sets, by_set = train.concept_sets, count(train.concept_set, len(train.concept_sets))
        concepts = np.zeros((len(vocabulary.concept_labels) + 1, 2), np.int64)
        np.add.at(concepts, sets[sets >= 0], by_set[np.nonzero(sets >= 0)[0]])
        return cls(count(train.question, len(vocabulary.questions) + 1), concepts)

    @cached_property
    def by_concept(self) -> NDArray[np.float64]:
        overall = self.questions[:, 1].sum() / self.questions[:, 0].sum()
        return (self.concepts[:, 1] + overall) / (self.concepts[:, 0] + 1)

    def predict(self, history: History) -> NDArray[np.float64]:
        """Each question counts one more answer at its concepts' average, which is all that a new one has."""
        by_set = self.by_concept[history.concept_sets].mean(1, where=history.concept_sets >= 0)
        answers, right = (self.questions[history.question] * (history.question > 0)[:, None]).T
        return (right + by_set[history.concept_set]) / (answers + 1)

"""How hard each question is, from other students' answers."""

from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sparsekt.data.history import UNKNOWN, History
from sparsekt.data.log import sum_by_concept
from sparsekt.models.base import Sizes

# The columns of `Difficulty.describe`. The first two add up to the log-odds for an average student.
# A support is ln(1 + the answers behind an effect) / SUPPORT_UNIT.
CONCEPT, QUESTION, SUPPORT, AFTER_RESULT, AFTER_QUESTION, PAIR_SUPPORT, COLUMNS = range(7)
SUPPORT_UNIT = 3

PRIOR = 1.5  # the precision of an effect before any answers, each of which adds at most 0.25
_CONTEXT_PRIOR = 4.0
_ROUNDS = 3
_MOST_PAIRS = 2**18 - 5  # a prime; more pairs than this share slots


class Difficulty(nn.Module):
    """A Rasch model, so that a question is not called hard because weak students got it.

    On top come two effects of the answer just before: of its result, and of its result and question together.
    Each table has an effect and its support for each key.
    """

    overall: Tensor
    concept: Tensor
    question: Tensor
    after_result: Tensor
    after_question: Tensor

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.has_questions, self.items = bool(sizes.questions), sizes.questions or sizes.concepts
        self.register_buffer("overall", torch.zeros(()))
        self.register_buffer("concept", torch.zeros(sizes.concepts, 2))
        self.register_buffer("question", torch.zeros(sizes.questions, 2))
        self.register_buffer("after_result", torch.zeros(3 * self.items, 2))
        self.register_buffer("after_question", torch.zeros(min(3 * self.items**2, _MOST_PAIRS), 2))

    def fit(self, train: History) -> None:
        """Each set of effects in turn takes a Newton step on what the others leave unexplained."""
        sets, named = train.concept_sets, train.concept_sets >= 0
        right = train.correct.astype(np.float32)
        self.overall.fill_(np.log((right.sum() + 1) / (len(right) - right.sum() + 1)))
        logit = np.full(len(train), float(self.overall), np.float32)

        def terms() -> tuple[np.ndarray, np.ndarray]:
            chance = 1 / (1 + np.exp(-logit))
            return right - chance, chance * (1 - chance)

        def sums(key: np.ndarray, size: int) -> list[np.ndarray]:
            return [np.bincount(key, term, size) for term in terms()]

        by_concept = partial(sum_by_concept, sets, train.concept_set, len(self.concept))

        student = train.student
        concept, question, ability = (np.zeros(size) for size in (len(self.concept), self.items, student[-1] + 1))
        for _ in range(_ROUNDS):
            step = _newton(concept, [*map(by_concept, terms())], PRIOR)
            logit += step[sets].mean(1, where=named)[train.concept_set]
            if self.has_questions:
                logit += _newton(question, sums(train.question, self.items), PRIOR)[train.question]
            logit += _newton(ability, sums(student, len(ability)), PRIOR)[student]
        _store(self.concept, concept, by_concept())
        if self.has_questions:
            _store(self.question, question, np.bincount(train.question, minlength=self.items))

        for table, key in zip((self.after_result, self.after_question), self._contexts(train), strict=True):
            effect = np.zeros(len(table))
            logit += _newton(effect, sums(key, len(table)), _CONTEXT_PRIOR)[key]
            _store(table, effect, np.bincount(key, minlength=len(table)))

    def describe(self, history: History) -> NDArray[np.float32]:
        tables = {name: table.cpu().numpy() for name, table in self.named_buffers()}
        sets, (result_key, pair_key) = history.concept_sets, self._contexts(history)
        by_set = tables["concept"][sets, 0].mean(1, dtype=np.float64, where=sets >= 0)
        columns = np.zeros((len(history), COLUMNS), np.float32)
        columns[:, CONCEPT] = (tables["overall"] + by_set)[history.concept_set]
        columns[:, AFTER_RESULT] = tables["after_result"][result_key, 0]
        columns[:, AFTER_QUESTION:] = tables["after_question"][pair_key]
        if self.has_questions:
            columns[:, QUESTION : SUPPORT + 1] = tables["question"][history.question]
        columns[result_key // 3 == UNKNOWN, QUESTION:] = 0
        return columns

    def _contexts(self, history: History) -> tuple[np.ndarray, np.ndarray]:
        """Keys for (question, the result before it) and for (question, the result and the question before it)."""
        item = history.question if self.has_questions else history.concept_sets.max(1)[history.concept_set]
        previous, started = history.previous, history.position > 0
        result_key = 3 * item.astype(np.int64) + np.where(started, history.correct[previous], 2)
        return result_key, (result_key * self.items + item[previous] * started) % len(self.after_question)


def _newton(effect: np.ndarray, derivatives: list[np.ndarray], prior: float) -> NDArray[np.float32]:
    """Move the effects, and return the step."""
    slope, curvature = derivatives
    step = np.clip((slope - prior * effect) / (curvature + prior), -1.5, 1.5)
    effect += step
    return step.astype(np.float32)


def _store(table: Tensor, effect: np.ndarray, count: np.ndarray) -> None:
    table.copy_(torch.from_numpy(np.stack([effect, np.log1p(count) / SUPPORT_UNIT], 1)))

"""DIMKT (Shen et al., 2022): a recurrence that weighs each question's difficulty against what the student knows.

x        = W [question; concepts; their two levels of difficulty]
feeling  = σ(W (x − h)) ⊙ tanh(W (x − h))                     how hard it is for this student
acquired = σ(W [feeling; answer]) ⊙ tanh(W [feeling; answer])
h        ← Γ ⊙ h + (1 − Γ) ⊙ acquired, with Γ = σ(W [h; answer; the two levels])
logit    = x · h, before the answer

A level is the share of right answers among the training students. For a training row it comes from the students of
the other folds, so that it does not hold the row's own answer.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from sparsekt.data.batch import Batch
from sparsekt.data.history import UNKNOWN, History
from sparsekt.data.log import sum_by_concept
from sparsekt.kernels.acquiring import feel_and_acquire
from sparsekt.kernels.dense import embed
from sparsekt.models.base import Model, Sizes
from sparsekt.models.layers import Embedding, Linear, dense, uniform
from sparsekt.models.settings import DROPOUTS, Count, Dropout, Settings, Size, Space

_FOLDS = 5
_NO_LEVEL = 0


@dataclass(frozen=True)
class DIMKTSettings(Settings):
    width: Size = 64
    dropout: Dropout = 0.2
    levels: Size = 100
    min_answers: Count = 5  # an id with fewer has no level

    space: ClassVar[Space] = {
        "width": [32, 64, 128, 256],
        "dropout": DROPOUTS,
        "levels": [10, 30, 100],
        "min_answers": [3, 5, 10, 30],
    }


class Items(nn.Module):
    """Questions or concepts: the embedding of each, and that of its level of difficulty."""

    level: Tensor

    def __init__(self, settings: DIMKTSettings, count: int) -> None:
        super().__init__()
        self.settings = settings
        self.by_id = Embedding(count, settings.width, scale=0.0)
        self.by_level = Embedding(settings.levels + 2, settings.width, scale=0.1)
        # A row without each fold, and a last one from all the training students.
        self.register_buffer("level", torch.full((_FOLDS + 1, count), _NO_LEVEL, dtype=torch.int32))

    def fit(self, sets: np.ndarray, set_of_row: np.ndarray, correct: np.ndarray, fold: np.ndarray) -> None:
        """Row i names the ids `sets[set_of_row[i]]`."""
        for left_out, level in enumerate(self.level):
            counted = fold != left_out
            answers, right = (sum_by_concept(sets, set_of_row, len(level), x) for x in (counted, counted * correct))
            found = 1 + self.settings.levels * right // np.maximum(answers, 1)
            found[answers < self.settings.min_answers] = found[UNKNOWN] = _NO_LEVEL
            level.copy_(torch.from_numpy(found))

    def forward(self, ids: Tensor, fold: Tensor) -> tuple[Tensor, Tensor]:
        level = torch.where(ids >= 0, self.level[fold[:, None], ids].long(), -1)
        return dense(self.by_id(ids)), dense(self.by_level(level))


class DIMKT(Model):
    name = "dimkt"
    Settings = DIMKTSettings
    thread_safe = True

    def __init__(self, settings: DIMKTSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width, kinds = settings.width, 2 if sizes.questions else 1
        self.concepts = Items(settings, sizes.concepts)
        if sizes.questions:
            self.questions = Items(settings, sizes.questions)
        self.answer, self.initial = Embedding(2, width), uniform(1, width, bound=(6 / (width + 1)) ** 0.5)
        self.item, self.feeling = Linear(2 * kinds * width, width), Linear(width, 2 * width)
        self.acquire_from_answer = Linear(width, 2 * width)
        self.acquire_from_feeling = uniform(width, 2 * width, bound=width**-0.5)
        self.keep_from_row = Linear((1 + kinds) * width, width)
        self.keep_from_state = uniform(width, width, bound=width**-0.5)

    def prepare(self, train: History) -> History:
        fold = train.student % _FOLDS
        self.concepts.fit(train.concept_sets, train.concept_set, train.correct, fold)
        if self.sizes.questions:
            self.questions.fit(np.arange(self.sizes.questions)[:, None], train.question, train.correct, fold)
        return replace(train, features=fold)

    def suits_gpu(self, fused: bool) -> bool:
        return False

    def forward(self, batch: Batch) -> Tensor:
        fold = torch.full_like(batch.position, _FOLDS) if batch.features is None else batch.features.long()
        kinds = [self.questions(batch.question[:, None], fold)] if self.sizes.questions else []
        ids, levels = zip(*kinds, self.concepts(batch.concepts, fold), strict=True)
        x, answer = self.item(torch.cat([*ids, *levels], 1)), self.answer(batch.correct)
        keep = self.keep_from_row(torch.cat([dense(answer), *levels], 1))
        sums = torch.cat([self.feeling(x), keep], 1), self.acquire_from_answer(answer)
        weights = self.initial, torch.cat([-self.feeling.weight, self.keep_from_state], 1), self.acquire_from_feeling
        after = feel_and_acquire(*sums, *weights, batch.offsets, self.dropout)
        before = embed(torch.cat([self.initial, after]), batch.at_asked(batch.previous) + 1)
        return torch.linalg.vecdot(batch.at_asked(x), before)

"""LPKT (Shen et al., 2021): knowledge of every concept, which grows with each answer and fades with time.

cell = W [question; duration; answer]
read = Σ relevance[concept] h[concept], where relevance is 1 for the question's concepts and `spread` for the rest
gain = σ(W u) ⊙ (tanh(W u) + 1) / 2, with u = [the cell before; interval; cell; read]
h[concept] ← relevance[concept] gain + σ(W [h[concept]; gain; interval]) ⊙ h[concept]
chance = the mean of σ(W [question; read]), before the answer

An answer's duration, and the interval that ends with it, reach only the predictions after it.
"""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from sparsekt.data.batch import Batch
from sparsekt.data.history import History
from sparsekt.data.schema import DURATION
from sparsekt.kernels.dense import embed
from sparsekt.kernels.learning import LearningWeights, learn_and_forget
from sparsekt.models.base import Model, Sizes
from sparsekt.models.layers import Embedding, Linear, dense, uniform
from sparsekt.models.recurrent import average_logits
from sparsekt.models.settings import DROPOUTS, Dropout, Settings, Size, Space

TIME_BINS = 44  # one for no time, then two for each doubling up to the paper's longest interval, a month
_NO_TIME = 0


@dataclass(frozen=True)
class LPKTSettings(Settings):
    width: Size = 32  # every step multiplies each concept's knowledge by a (width, width) matrix
    dropout: Dropout = 0.2
    spread: Annotated[float, Field(ge=0, le=1, description="from 0 to 1")] = 0.03  # the paper's γ

    space: ClassVar[Space] = {"width": [32, 64, 128], "dropout": DROPOUTS, "spread": [0.0, 0.01, 0.03, 0.1]}


class LPKT(Model):
    name = "lpkt"
    Settings = LPKTSettings
    thread_safe = True

    def __init__(self, settings: LPKTSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = settings.width
        self.question, self.answer = Embedding(sizes.questions or sizes.concepts, width, scale=0.0), Embedding(2, width)
        self.duration, self.interval = (Embedding(TIME_BINS, width, scale=0.0) for _ in range(2))
        self.cell, self.out = Linear(3 * width, width), Linear(2 * width, width)
        self.learn_from_row, self.forget_from_row = Linear(3 * width, 2 * width), Linear(width, width)
        bound = (3 * width) ** -0.5
        self.from_read = uniform(width, 2 * width, bound=bound)
        self.from_gain, self.from_knowledge = (uniform(width, width, bound=bound) for _ in range(2))

    def annotate(self, history: History) -> History:
        """The bins of each answer's duration, and of the time since the answer before it."""
        unknown = np.full(len(history), np.nan)
        interval = unknown if history.time is None else history.time - history.time[history.previous]
        return replace(history, features=_bin(np.stack([history.columns.get(DURATION, unknown), interval], 1)))

    def suits_gpu(self, fused: bool) -> bool:
        return False

    def forward(self, batch: Batch) -> Tensor:
        assert batch.features is not None
        question = dense(self.question(batch.question if self.sizes.questions else batch.concepts))
        duration_bin, interval_bin = batch.features.long().unbind(1)
        interval = self.interval(torch.where(batch.position > 0, interval_bin, _NO_TIME))
        duration, answer = dense(self.duration(duration_bin)), dense(self.answer(batch.correct))
        cell = self.cell(torch.cat([question, duration, answer], 1))
        learn = self.learn_from_row(torch.cat([embed(cell, batch.previous), dense(interval), cell], 1))
        read = learn_and_forget(
            torch.cat([learn, self.forget_from_row(interval)], 1),
            LearningWeights(self.from_read, self.from_gain, self.from_knowledge),
            batch.concepts,
            batch.answered,
            batch.offsets,
            self.sizes.concepts,
            self.settings.spread,
            self.dropout,
        )
        logits = self.out(torch.cat([batch.at_asked(question), batch.at_asked(read)], 1))
        return average_logits(logits, torch.ones_like(logits, dtype=torch.bool))


def _bin(seconds: np.ndarray) -> np.ndarray:
    return np.nan_to_num(1 + 2 * np.log2(1 + seconds.clip(min=0)), nan=_NO_TIME).clip(max=TIME_BINS - 1).astype(np.int8)

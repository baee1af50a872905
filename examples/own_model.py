"""A model of your own: the next question attends to the three most alike past answers, with a liking for recent ones.

sparsekt audit --model examples/own_model.py:Recent
sparsekt benchmark answers.csv --models dkt,examples/own_model.py:Recent --out results
"""

from dataclasses import dataclass
from typing import ClassVar

import torch

from sparsekt import Model, Settings
from sparsekt.kernels.attention import attend
from sparsekt.kernels.rules import Rule, Selection
from sparsekt.models.layers import Embedding, Head, dense


@dataclass(frozen=True)
class RecentSettings(Settings):
    width: int = 32
    k: int = 3

    space: ClassVar = {"k": [1, 3, 5, 10]}  # for `tune`


class Recent(Model):
    Settings = RecentSettings

    def __init__(self, settings, sizes):
        super().__init__(settings, sizes)
        width = settings.width
        self.concept, self.interaction = Embedding(sizes.concepts, width), Embedding(2 * sizes.concepts, width)
        self.slope = torch.nn.Parameter(torch.tensor([0.1]))
        self.head = Head(width, width, width, dropout=0.1)

    def forward(self, batch):
        x, y = dense(self.concept(batch.concepts)), dense(self.interaction(batch.interactions))  # (rows, width)
        asked, past = batch.at_asked(x), batch.at_asked(batch.past)
        recalled = attend(asked, x, y, past, heads=1, rule=Rule(Selection.TOPK, self.settings.k), slope=self.slope)
        return self.head(recalled, asked)  # a logit for each asked row

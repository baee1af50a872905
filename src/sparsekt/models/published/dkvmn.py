"""DKVMN (Zhang et al., 2017): a memory of latent skills, which each question reads and each answer rewrites."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from sparsekt.data.batch import Batch
from sparsekt.kernels.dense import drop
from sparsekt.kernels.recurrent import read_and_write
from sparsekt.models.base import Model, Sizes
from sparsekt.models.layers import Embedding, Linear
from sparsekt.models.settings import DROPOUTS, Dropout, NonNegative, Positive, Settings, Size, Space


@dataclass(frozen=True)
class DKVMNSettings(Settings):
    width: Size = 64
    slots: Size = 32
    dropout: Dropout = 0.2
    learning_rate: Positive = 1e-2
    weight_decay: NonNegative = 0.03

    space: ClassVar[Space] = {"width": [32, 64, 128, 256], "slots": [16, 32, 64], "dropout": DROPOUTS}


class DKVMN(Model):
    name = "dkvmn"
    Settings = DKVMNSettings
    replayable = thread_safe = True

    def __init__(self, settings: DKVMNSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width, spread = settings.width, (2 / settings.width) ** 0.5
        self.key, self.value = Embedding(sizes.concepts, width), Embedding(2 * sizes.concepts, width)
        self.address = Linear(width, settings.slots, bias=False)  # the key memory
        nn.init.normal_(self.address.weight, std=spread)
        self.initial = nn.Parameter(torch.randn(settings.slots, width) * spread)
        self.erase, self.add = Linear(width, width), Linear(width, width)
        bound = (2 * width) ** -0.5  # the two halves of one layer
        self.from_read = Linear(width, width).start_from(bound)
        self.from_key = Linear(width, width, bias=False).start_from(bound)
        self.out = Linear(width, 1)

    def suits_gpu(self, fused: bool) -> bool:
        return fused

    def forward(self, batch: Batch) -> Tensor:
        key, value = self.key(batch.concepts), self.value(batch.interactions)
        erase, add = self.erase(value).sigmoid(), self.add(value).tanh()
        if not self.training:  # unanswered rows write nothing; in training, only others like them would read it
            erase, add = erase * batch.answered[:, None], add * batch.answered[:, None]
        read = read_and_write(self.address(key).softmax(1), erase, add, self.initial, batch.offsets)
        summary = self.from_read(batch.at_asked(read), self.from_key(batch.at_asked(key))).tanh()
        return self.out(drop(summary, self.dropout)).squeeze(1)

"""GKT (Nakagawa et al., 2019): a state per concept, updated by messages over a graph of which follows which.

`kernels/propagation.py` has one step. The message networks' batch norm uses its running statistics in training
too: with padding left out, a late step has one or two students, whose own statistics would be noise.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from sparsekt.data.batch import Batch
from sparsekt.data.history import History
from sparsekt.kernels.dense import linear
from sparsekt.kernels.propagation import GraphWeights, propagate
from sparsekt.models.base import Model, Sizes
from sparsekt.models.layers import Embedding, Linear, sequence_rows, uniform
from sparsekt.models.recurrent import average_logits
from sparsekt.models.settings import DROPOUTS, Count, Dropout, NonNegative, Positive, Settings, Size, Space

_MOMENTUM = 0.1
_STATES_PER_STEP = 2**22  # answers × concepts that a training step may have to keep


@dataclass(frozen=True)
class GKTSettings(Settings):
    width: Size = 16
    dropout: Dropout = 0.3
    learning_rate: Positive = 1e-2
    weight_decay: NonNegative = 0.0
    batch_size: Count = 32
    patience: Count = 3

    space: ClassVar[Space] = {"width": [16, 32, 64], "dropout": DROPOUTS}


class GKT(Model):
    name = "gkt"
    Settings = GKTSettings
    replayable = thread_safe = True
    max_concepts = 4096  # the graph grows with their square, and every step updates them all
    graph: Tensor
    moments: Tensor

    def __init__(self, settings: GKTSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        d, concepts = settings.width, sizes.concepts

        def xavier(*shape: int, fan_in: Tensor | int) -> nn.Parameter:
            return nn.Parameter(torch.randn(shape) * (2 / (fan_in + d)) ** 0.5)

        fan_in = torch.tensor([4 * d, 4 * d, 2 * d]).repeat_interleave(d)  # of each network's first layer
        self.concept, self.interaction = nn.Parameter(torch.randn(concepts, d)), Embedding(2 * concepts, d)
        self.from_interaction = Linear(d, 3 * d, bias=False)
        self.from_interaction.weight = xavier(d, 3 * d, fan_in=fan_in)
        self.from_source = xavier(d + 1, 3 * d, fan_in=fan_in)
        self.from_concept, self.from_receiver = (xavier(d, 2 * d, fan_in=4 * d) for _ in range(2))
        self.second = xavier(3, d + 1, d, fan_in=d)
        for layer in self.from_source, self.second:
            nn.init.constant_(layer[..., -1, :], 0.1)
        self.norm_weight, self.norm_bias = nn.Parameter(torch.ones(3, d)), nn.Parameter(torch.zeros(3, d))
        self.gate, self.strength = uniform(d + 1, 2 * d, bound=d**-0.5), uniform(concepts, bound=concepts**-0.5)
        self.gru_input, self.gru_hidden = (uniform(d + 1, 3 * d, bound=d**-0.5) for _ in range(2))
        self.out = Linear(d, 1)
        self.register_buffer("graph", torch.zeros(2, concepts, concepts))  # and its transpose
        self.register_buffer("moments", torch.stack([torch.zeros(3, d), torch.ones(3, d)], 1))

    @classmethod
    def defaults_for(cls, train: History, sequences: int, sizes: Sizes) -> dict[str, float]:
        batch_size = super().defaults_for(train, sequences, sizes)["batch_size"]
        return {"batch_size": min(batch_size, _STATES_PER_STEP // (sequence_rows(cls.context) * sizes.concepts))}

    def prepare(self, train: History) -> None:
        """Count how often each concept directly follows each other one."""
        later, count = np.flatnonzero(train.position > 0), len(train.concept_sets)
        pairs, times = np.unique(
            train.concept_set[later - 1] * np.int64(count) + train.concept_set[later], return_counts=True
        )
        before, after = (train.concept_sets[sets] for sets in np.divmod(pairs, count))
        follows = np.zeros((self.sizes.concepts + 1,) * 2)  # padding falls in the last row and column
        np.add.at(follows, (before[:, :, None], after[:, None, :]), times[:, None, None])
        np.fill_diagonal(follows, 0)
        graph = torch.from_numpy(follows[:-1, :-1] / np.maximum(follows[:-1, :-1].sum(1, keepdims=True), 1))
        self.graph.copy_(torch.stack([graph, graph.T]))

    def suits_gpu(self, fused: bool) -> bool:
        return False

    def forward(self, batch: Batch) -> Tensor:
        mean, mean_square = self.moments.clone().unbind(1)
        scale = self.norm_weight / (mean_square - mean.square()).clamp(min=0).add(1e-5).sqrt()
        weights = GraphWeights(
            node=linear(self.concept, self.from_concept),
            source=self.from_source,
            state=torch.cat([nn.functional.pad(self.from_receiver, (0, 0, 0, 1)), self.gru_hidden], 1),
            second=self.second,
            norm=torch.stack([scale, self.norm_bias - mean * scale], 1),
            gate=self.gate,
            strength=self.strength,
            update=self.gru_input,
        )
        drive = self.from_interaction(self.interaction(batch.interactions))
        states, moments = propagate(
            drive, batch.concepts, batch.answered, batch.offsets, self.graph, weights, self.dropout, batch.longest
        )
        if self.training:
            self.moments.lerp_(moments, _MOMENTUM)
        named = batch.at_asked(batch.concepts) >= 0
        return average_logits(self.out(batch.at_asked(states).flatten(0, 1)).view(named.shape), named)

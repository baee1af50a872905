"""IEKT (Long et al., 2021): a GRU with two policies, learned by policy gradient.

Before an answer one policy picks the student's level of cognition, and after it the other picks how much they
took from it. Training samples the picks step by step, then scores them in one differentiable pass.
Prediction takes the likeliest picks, so that it is repeatable.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparsekt.data.batch import Batch
from sparsekt.kernels.choice import uses_numba
from sparsekt.kernels.cpu import picking
from sparsekt.kernels.dense import drop, embed, linear
from sparsekt.kernels.recurrent import running_sum
from sparsekt.models.base import Model, Sizes, cross_entropy, mean
from sparsekt.models.layers import Embedding, Linear, dense
from sparsekt.models.recurrent import GRU, Recurrent
from sparsekt.models.settings import Count, Depth, Dropout, NonNegative, Positive, Settings, Size, Space


@dataclass(frozen=True)
class IEKTSettings(Settings):
    width: Size = 64
    layers: Depth = 1
    cognition_levels: Size = 10
    acquisition_levels: Size = 10
    policy_weight: NonNegative = 40.0  # λ
    discount: NonNegative = 0.93  # γ
    dropout: Dropout = 0.0
    learning_rate: Positive = 2e-3
    patience: Count = 3

    space: ClassVar[Space] = {
        "width": [32, 64, 128],
        "layers": [1, 2],
        "policy_weight": (10.0, 50.0),
        "discount": (0.2, 0.95),
    }


class MLP(nn.Module):
    """ReLU layers as wide as the input, dropout, and a linear output."""

    def __init__(self, width: int, outputs: int, settings: IEKTSettings) -> None:
        super().__init__()
        self.first, self.dropout = Linear(width, width, relu=True), settings.dropout
        self.rest = nn.Sequential(*(Linear(width, width, relu=True) for _ in range(settings.layers - 1)))
        self.out = Linear(width, outputs)

    def after_first(self, x: Tensor) -> Tensor:
        return self.out(drop(self.rest(x), self.dropout * self.training))

    def forward(self, x: Tensor) -> Tensor:
        return self.after_first(self.first(x))


class IEKT(Model):
    name = "iekt"
    Settings = IEKTSettings
    replayable = thread_safe = True
    needs_questions = True
    scoring_rows = 1 << 16  # each step takes one row of each sequence

    def __init__(self, settings: IEKTSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        d = settings.width
        self.concept, self.question = Embedding(sizes.concepts, d), Embedding(sizes.questions, d)
        self.cognition = Embedding(settings.cognition_levels, 2 * d)
        self.acquisition = Embedding(settings.acquisition_levels, 2 * d)
        self.cognition_policy = MLP(3 * d, settings.cognition_levels, settings)
        self.acquisition_policy = MLP(12 * d, settings.acquisition_levels, settings)
        self.predictor = MLP(5 * d, 1, settings)
        self.gru = Recurrent(GRU, 4 * d, d)
        nn.init.uniform_(self.gru.get_parameter("input.weight"), -((4 * d) ** -0.5), (4 * d) ** -0.5)

    def suits_gpu(self, fused: bool) -> bool:
        return False

    def forward(self, batch: Batch) -> Tensor:
        return batch.at_asked(self._roll_out(batch, self._questions(batch))[0])

    def loss(self, batch: Batch) -> Tensor:
        v = self._questions(batch)
        sampled_logits, cognition, acquisition = self._roll_out(batch, v)
        h = embed(self.gru(self._gru_input(v, acquisition, batch.correct), batch.offsets), batch.previous)

        expected = sampled_logits > 0
        answered = batch.answered[:, None].to(v.dtype)
        length = running_sum(answered, batch.offsets, reverse=True)[batch.start].clamp(min=1)
        reward = (expected == batch.correct)[:, None] * answered / length
        gain = running_sum(reward, batch.offsets, self.settings.discount, reverse=True).squeeze(1)
        before = self.cognition_policy(torch.cat([v, h], 1))
        after = self._acquisition_scores(h, v, batch.correct, expected)
        surprise = sum(
            functional.cross_entropy(scores, picked, reduction="none")
            for scores, picked in ((before, cognition), (after, acquisition))
        )
        policy_loss = self.settings.policy_weight * mean(gain * surprise, batch.counted)
        return cross_entropy(self._logits(h, v, cognition), batch.correct, batch.counted) + policy_loss

    @torch.no_grad()
    def _roll_out(self, batch: Batch, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's logit and its two picks."""
        levels = self.cognition.weight, self.acquisition.weight
        noise = self._noise(v, len(levels[0])), self._noise(v, len(levels[1]))
        if not uses_numba(v):
            return self._step_through(batch, v, noise)
        networks, policy = (self.cognition_policy, self.predictor, self.acquisition_policy), self.acquisition_policy
        maps = (_with_bias(each, policy.first) for each in self._acquisition_maps())
        firsts = *(_with_bias(each.first.weight, each.first) for each in networks[:2]), *maps
        others = tuple(tuple(_with_bias(layer.weight, layer) for layer in (*each.rest, each.out)) for each in networks)
        gru = _with_bias(self.gru.get_parameter("input.weight"), self.gru.input), self.gru.hidden
        arguments = v, batch.correct, batch.previous, batch.offsets, noise
        return picking.roll_out(*arguments, levels, firsts, others, gru, self.dropout)

    def _noise(self, v: Tensor, levels: int) -> Tensor:
        """With Gumbel's noise, the highest score is a draw from the softmax."""
        noise = v.new_zeros(len(v), levels)
        return -noise.exponential_().log() if self.training else noise

    def _step_through(self, batch: Batch, v: Tensor, noise: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        logits, after = v.new_empty(len(batch)), v.new_zeros(len(batch) + 1, self.settings.width)
        cognition, acquisition = torch.empty_like(batch.position), torch.empty_like(batch.position)
        for rows in _rows_by_step(batch):
            h, asked, correct = after[batch.previous[rows]], v[rows], batch.correct[rows]
            cognition[rows] = level = (self.cognition_policy(torch.cat([asked, h], 1)) + noise[0][rows]).argmax(1)
            logits[rows] = logit = self._logits(h, asked, level)
            scores = self._acquisition_scores(h, asked, correct, logit > 0)
            acquisition[rows] = level = (scores + noise[1][rows]).argmax(1)
            one_step_each = torch.arange(len(rows) + 1, device=rows.device)
            after[rows] = self.gru(self._gru_input(asked, level, correct), one_step_each, h)
        return logits, cognition, acquisition

    def _questions(self, batch: Batch) -> Tensor:
        return torch.cat([dense(self.concept(batch.concepts)), dense(self.question(batch.question))], 1)

    def _logits(self, h: Tensor, v: Tensor, cognition: Tensor) -> Tensor:
        return self.predictor(torch.cat([h, v, dense(self.cognition(cognition))], 1)).squeeze(1)

    def _gru_input(self, v: Tensor, acquisition: Tensor, correct: Tensor) -> Tensor:
        taken = dense(self.acquisition(acquisition))
        return torch.where(correct[:, None] == 1, torch.cat([v, taken], 1), torch.cat([taken, v], 1))

    def _acquisition_maps(self) -> list[Tensor]:
        """The policy reads [r u; (1 − r) u; r̂ u; (1 − r̂) u], so its first layer is one of four maps of u."""
        right, wrong, expected_right, expected_wrong = self.acquisition_policy.first.weight.chunk(4)
        return [answer + guess for answer in (wrong, right) for guess in (expected_wrong, expected_right)]

    def _acquisition_scores(self, h: Tensor, v: Tensor, correct: Tensor, expected: Tensor) -> Tensor:
        case, policy = 2 * correct + expected, self.acquisition_policy
        if not uses_numba(h):  # grouping the rows by case saves products, but would make a GPU's host wait
            u, answer, guess = torch.cat([h, v], 1), correct[:, None] == 1, expected[:, None]
            return policy(torch.cat([u * answer, u * ~answer, u * guess, u * ~guess], 1))
        order = case.argsort(stable=True)
        groups = embed(torch.cat([h, v], 1), order).split(case.bincount(minlength=4).tolist())
        maps = self._acquisition_maps()
        first = [linear(u, map_, policy.first.bias, relu=True) for u, map_ in zip(groups, maps, strict=True) if len(u)]
        return policy.after_first(torch.cat(first))[order.argsort()]


def _with_bias(weight: Tensor, layer: Any) -> Tensor:
    return torch.cat([weight, layer.bias[None]])


def _rows_by_step(batch: Batch) -> tuple[Tensor, ...]:
    """In a batch of fixed shape, a sequence that has ended takes the last row, which counts for nothing."""
    if batch.longest is None:
        return batch.position.argsort(stable=True).split(batch.position.bincount().tolist())
    rows = batch.offsets[:-1] + torch.arange(batch.longest, device=batch.offsets.device)[:, None]
    return torch.where(rows < batch.offsets[1:], rows, len(batch) - 1).unbind()

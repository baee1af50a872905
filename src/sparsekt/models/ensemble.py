"""Several models of one kind, trained from different seeds on the same answers, as one model."""

import torch
from torch import Tensor, nn

from sparsekt.data.batch import Batch
from sparsekt.data.history import History
from sparsekt.models.base import Follower, Model
from sparsekt.models.recurrent import average_logits

MAX_MEMBERS = 100


class Ensemble(Model):
    def __init__(self, members: list[Model]) -> None:
        first = members[0]
        super().__init__(first.settings, first.sizes)
        self.members, self.networks = members, nn.ModuleList(members)
        self.name, self.context, self.scoring_rows = first.name, first.context, first.scoring_rows

    def annotate(self, history: History) -> History:
        return self.members[0].annotate(history)  # statistics depend on the answers, not on the seed

    def forward(self, batch: Batch) -> Tensor:
        return _average([member(batch) for member in self.members])

    def attention_weights(self, batch: Batch) -> Tensor | None:
        weights = [each for member in self.members if (each := member.attention_weights(batch)) is not None]
        return torch.cat(weights, 1) if weights else None

    def follower(self) -> Follower:
        return _Followers(self)


class _Followers(Follower):
    def __init__(self, ensemble: Ensemble) -> None:
        self.followers = [member.follower() for member in ensemble.members]

    def first_needed(self, answers: int) -> int:
        return self.followers[0].first_needed(answers)

    def logits(self, recent: History) -> Tensor:
        return _average([follower.logits(recent) for follower in self.followers])


def join(members: list[Model]) -> Model:
    return members[0] if len(members) == 1 else Ensemble(members)


def _average(logits: list[Tensor]) -> Tensor:
    stacked = torch.stack(logits, 1)
    return average_logits(stacked, torch.ones_like(stacked, dtype=torch.bool))

"""Networks as a predictor: one, or an ensemble of them that were trained from consecutive seeds."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from sparsekt.data.batch import Batch
from sparsekt.data.history import History
from sparsekt.data.log import RowMask
from sparsekt.data.sequences import rows_in_windows, windows
from sparsekt.data.vocabulary import Sizes
from sparsekt.errors import InputError
from sparsekt.models.base import Model
from sparsekt.models.predictor import Epoch, FitOptions, NewAnswers, Predictor, Probabilities, Validation
from sparsekt.models.scoring import batches, chances_of, predict_rows
from sparsekt.training.device import ON_THE_CPU, Placement, short_of_memory
from sparsekt.training.loop import fit
from sparsekt.training.tuning import tune

MAX_MEMBERS = 100


class Networks(Predictor):
    """It declares what its members do, and averages their probabilities."""

    def __init__(self, members: list[Model], place: Placement = ON_THE_CPU) -> None:
        first = members[0]
        super().__init__(first.settings, first.sizes)
        self.members, self.place = members, place
        self.name, self.context = first.name, first.scoring_context
        self.updates, self.starts_ready = first.updates, first.starts_ready
        self.thread_safe = first.thread_safe and first.device.type == "cpu"

    def trains_on(self, train: History) -> str:
        return str(self.place.for_training(self.members[0], len(train)))

    def fit(self, train: History, valid: Validation | None, options: FitOptions) -> list[list[Epoch]]:
        epochs = []
        for number, member in enumerate(self.members):
            if len(self.members) > 1:
                options.report_progress(f"Member {number + 1} of {len(self.members)}")
            checkpoint = options.checkpoint and Path(f"{options.checkpoint}{number or ''}")
            with short_of_memory(f"Lower batch_size, now {self.settings.batch_size}"):
                member.to(self.trains_on(train))
                epochs.append(
                    fit(member, train, valid, replace(options, seed=options.seed + number, checkpoint=checkpoint))
                )
                member.to(self.place.home)
        return epochs

    @short_of_memory()
    def for_scoring(self, history: History, wanted: RowMask) -> Self:
        device = self.place.for_scoring(self.members[0], rows_in_windows(history, wanted, self.context))
        if device == self.place.home:
            return self
        return type(self)([copy.deepcopy(member).to(device) for member in self.members], Placement(device))

    @short_of_memory()
    def predict(self, history: History, wanted: RowMask) -> Probabilities:
        history = self.members[0].annotate(history)  # statistics depend on the answers, not on the seed
        return np.mean([predict_rows(member, history, wanted, self.context) for member in self.members], 0)

    def attention(self, history: History, wanted: RowMask) -> Iterator[tuple[Batch, Tensor]]:
        """Each batch, with its weights as `Model.attention_weights` gives them. Nothing, without attention."""
        first = self.members[0]
        for batch, _ in batches(first, first.annotate(history), windows(history, wanted, self.context)):
            with torch.inference_mode(), short_of_memory():
                weights = [each for member in self.members if (each := member.attention_weights(batch)) is not None]
            if not weights:
                return
            yield batch, torch.cat(weights, 1)

    @short_of_memory()
    def updated(self, sizes: Sizes, answers: NewAnswers) -> Self:
        members = [member.updated(sizes, answers) for member in self.members]
        for seed, member in enumerate(members, answers.seed):
            if lesson := member.lesson(answers):
                tune(member, lesson, seed)
        return type(self)(members, self.place)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: tensor.cpu().numpy() for name, tensor in nn.ModuleList(self.members).state_dict().items()}

    def load_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        try:
            nn.ModuleList(self.members).load_state_dict({name: torch.from_numpy(x) for name, x in arrays.items()})
        except RuntimeError as error:
            raise InputError(f"The stored weights do not fit {self.name} as it is now. {error}") from None

    def new_state(self) -> list[Any]:
        return [member.new_state() for member in self.members]

    def first_needed(self, state: list[Any], answers: int) -> int:
        return self.members[0].first_needed(state[0], answers)

    @torch.inference_mode()
    @short_of_memory()
    def predict_next(self, state: list[Any], recent: History) -> Probabilities:
        chances = [chances_of(member.next_logits(own, recent)) for member, own in zip(self.members, state, strict=True)]
        return sum(chances[1:], chances[0]) / len(chances)  # np.mean would be a fiftieth of a live step

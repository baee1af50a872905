"""The half of the default model that is counted, not trained: how its statistics are taken, read and updated."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from sparsekt.data.history import History
from sparsekt.data.log import NONE
from sparsekt.models.adaptive import columns, recall
from sparsekt.models.adaptive.difficulty import Difficulty
from sparsekt.models.base import Lesson, Model, Sizes
from sparsekt.models.predictor import NewAnswers

SMALL_LOG = 300_000  # answers
_GROUPS = 5  # a training student's difficulties come from the other groups
_DEALS = 3  # a small log is dealt into groups in several ways, or the network would learn one deal's noise by heart

# An update trains the network only once the answers have grown by this factor, so each answer pays for a few passes.
_GROWTH = 1.15
# It trains on all answers if they are at most so many, or so many for each new one. Otherwise it takes a sample.
_WHOLE_LESSON, _WHOLE_LESSON_PER_NEW, _SAMPLED_LESSON = 400_000, 4, 100_000


class WithStatistics(Model):
    """A network whose features are the ids' difficulties and each student's tallies."""

    timed: Tensor
    untrained: Tensor

    def __init__(self, settings: Any, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.basic = settings.basic_statistics
        self.updates, self.difficulty = not self.basic, Difficulty(sizes, self.basic)
        self.register_buffer("timed", torch.tensor(not self.basic))
        if self.updates:
            self.register_buffer("untrained", torch.tensor(0))  # answers that updates have brought since it trained

    def annotate(self, history: History) -> History:
        return self.recall(history, 0, recall.Tallies())

    def recall(self, history: History, first: int, tallies: recall.Tallies) -> History:
        """The rows from `first` on, with their features. The `tallies` already hold the answers before that."""
        difficulties, pause = self.difficulty.describe(history), history.pause(self.settings.working_time)
        history = history.take(slice(first, None)) if first else history
        read = replace(
            history,
            columns=history.columns if self.timed else {},
            question_key=history.question_key if self.sizes.questions else np.full(len(history), NONE, np.int32),
            concept_keys=history.concept_sets if self.basic else history.concept_keys,
        )
        features = recall.recall(read, difficulties[first:], pause[first:], tallies)
        return replace(history, features=features, question_vectors=None)  # the difficulties hold what the bank says

    def prepare(self, train: History) -> History:
        """The features are (rows, deals, columns): for each way of dealing the students into groups."""
        self.timed.fill_(train.time is not None and not np.isnan(train.time).all())
        students, deals = len(train.offsets) - 1, _DEALS if len(train) < SMALL_LOG and not self.basic else 1
        features = np.empty((len(train), deals, columns.COLUMNS), np.int8)
        for deal in range(deals):
            order = np.random.default_rng(deal).permutation(students) if deal else np.arange(students)
            group = train.by_row(order % _GROUPS)
            for each in range(min(students, _GROUPS)):
                self.difficulty.fit(train.subset(group != each))
                features[group == each, deal] = np.asarray(self.annotate(train.subset(group == each)).features)
        self.difficulty.fit(train)
        return replace(train, features=features, question_vectors=None)

    def prepare_parts(self, parts: list[History]) -> list[Callable[[], History]] | None:
        """The difficulties take in one part after another. Each part's come from those before it, and the first's
        from the second, so that here too no student's own answers leak in.
        """
        if self.basic:
            return None

        def annotated(part: History, difficulty: Difficulty) -> History:
            own, self.difficulty = self.difficulty, difficulty
            try:
                return replace(self.annotate(replace(part)), question_vectors=None)  # a copy keeps no cached arrays
            finally:
                self.difficulty = own

        self.timed.fill_(any(part.time is not None and not np.isnan(part.time).all() for part in parts))
        self.difficulty.fit(replace(parts[1]))
        makers: list[Callable[[], History]] = []
        for number, part in enumerate(parts):
            makers.append(partial(annotated, part, copy.deepcopy(self.difficulty)))
            if number:
                self.difficulty.learn(replace(part), np.ones(len(part), bool))
            else:
                self.difficulty.fit(replace(part))
        return makers

    def updated(self, sizes: Sizes, answers: NewAnswers) -> Self:
        with torch.random.fork_rng([]):  # a new id's embedding is trusted before it is trained, so it starts at zero
            grown = type(self)(replace(self.settings, embedding_scale=0.0), sizes).to(self.device).eval()
        copy_into(grown.state_dict(), self.state_dict())
        grown.difficulty.learn(answers.history, answers.new)
        grown.untrained += int(answers.new.sum())
        return grown

    def lesson(self, answers: NewAnswers) -> Lesson | None:
        new = int(answers.new.sum())
        seen, untrained = answers.earlier_count + new, int(self.untrained)
        if not new or seen < _GROWTH * (seen - untrained):
            return None
        complete = seen <= max(_WHOLE_LESSON, _WHOLE_LESSON_PER_NEW * new)
        history = answers.sample_seen(seen if complete else max(_SAMPLED_LESSON, new))
        followed, timed = copy.deepcopy(self.difficulty), bool(self.timed)
        prepared = self.prepare(history)
        if complete:
            self.difficulty.keep_drift(followed, history)
        else:
            self.difficulty = followed
            self.timed.fill_(timed)
        self.untrained.zero_()
        return Lesson(prepared, complete, untrained / seen)


def copy_into(own: dict[str, Tensor], tensors: dict[str, Tensor]) -> None:
    """Each tensor fills the first rows of the `own` one of that name, which may have more."""
    for name, tensor in tensors.items():
        (own[name][: len(tensor)] if tensor.ndim else own[name]).copy_(tensor)

"""sparseKT with no k to tune: each prediction keeps as many past answers as it needs.

    x = z[concepts] + MLP(difficulty, what the whole history says, m[question])     the question, for this student
    y = W[answer] x + g[concepts, answer]                                           the interaction
    h = GRU(y)
    u = 1.5-entmax attention from x + h over the window's x, reading y + h, less a slope × distance
    r = v[concepts]                                                                 the concepts' own readout
    logit = difficulty + ability + MLP([u; x; h]) + r · [h; features]

All but z, m, g and r names no id, and starts from weights pretrained on simulated platforms.
Keys and values do not depend on the attention, so a live student keeps only the last `window` of them.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from sparsekt.data.batch import Batch, make_batch
from sparsekt.data.history import UNKNOWN, WORKING_TIME, History
from sparsekt.data.log import RowMask
from sparsekt.data.sequences import whole
from sparsekt.kernels.choice import uses_numba
from sparsekt.kernels.dense import drop, embed
from sparsekt.kernels.ranges import Ranges
from sparsekt.kernels.rules import Rule, Selection
from sparsekt.models.adaptive import columns, pretrained, recall, step
from sparsekt.models.adaptive.effects import ANSWERS
from sparsekt.models.adaptive.statistics import SMALL_LOG, WithStatistics, copy_into
from sparsekt.models.attention import AttentionSettings, Block
from sparsekt.models.base import Model, Sizes
from sparsekt.models.layers import Embedding, Linear, Norm, dense
from sparsekt.models.recurrent import GRU, Recurrent
from sparsekt.models.settings import Count, Depth, NonNegative, Positive, Size, Space

_ANSWERS_PER_STEP = 2400
_PATIENT_FOR = 10_000  # sequences. With as many, the validation AUC rises smoothly, and one flat epoch means the end.
_TINY_LOG = 30_000  # answers
_READOUT_PRECISION = 50.0  # of the Gaussian prior on v. Without one, it overfits before the rest has been learnt.

_weights: WeakKeyDictionary[Model, tuple[int, tuple]] = WeakKeyDictionary()  # for `step`


@dataclass(frozen=True)
class AdaptiveSettings(AttentionSettings):
    blocks: Depth = 1
    window: Size = 100  # earlier answers that attention may keep
    question_width: Size = 32
    weight_decay: NonNegative = 0.15
    working_time: Positive = WORKING_TIME  # see `History.pause`
    patience: Count = 4
    embedding_scale: NonNegative = 0.0  # of the random start of a concept's embedding; a question's is a third
    pretrained: bool = True  # it applies only at the default width, heads and blocks
    basic_statistics: bool = False  # only the 32 features of model format 1; such a model cannot update

    space: ClassVar[Space] = {"blocks": [1, 2], "window": [50, 100, 200], "question_width": [8, 32, 64]}


class Trace(NamedTuple):
    """What each answer leaves for later predictions: (rows, width) each."""

    x: Tensor
    h: Tensor
    memory: Tensor


@dataclass
class LiveState:
    """What one student's answers so far leave: the tallies, and the last window of the trace."""

    answers: int
    tallies: recall.Tallies
    trace: Trace | np.ndarray  # an array is as `step` keeps it


class SparseKTAdaptive(WithStatistics):
    name = "sparsekt-adaptive"
    Settings = AdaptiveSettings
    replayable = thread_safe = updates = starts_ready = True
    context = None

    def __init__(self, settings: AdaptiveSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width, dropout, self.warm_up = settings.width, settings.dropout, settings.window
        self.first_column = columns.BASIC * self.basic
        scale = settings.embedding_scale
        self.concept = Embedding(sizes.concepts, width, scale)
        self.interaction = Embedding(2 * sizes.concepts, width, scale)
        self.question = Embedding(sizes.questions, settings.question_width, scale / 3) if sizes.questions else None
        facts = columns.OWN_ANSWER - self.first_column + settings.question_width * bool(sizes.questions)
        self.facts = nn.Sequential(Linear(facts, width, relu=True), Linear(width, width))
        self.outcome = Linear(2 * width + columns.COLUMNS - columns.OWN_ANSWER, width)
        self.gru = Recurrent(GRU, width, width)
        self.memory_norm, self.query_norm = Norm(width, dropout), Norm(width, dropout)
        rule = Rule(Selection.ADAPTIVE)
        self.blocks = nn.ModuleList(Block(settings, rule, tied=False) for _ in range(settings.blocks))
        self.log_slopes = nn.Parameter(torch.linspace(-4, -1, settings.heads).repeat(settings.blocks, 1))
        self.head = nn.Sequential(
            Linear(3 * width, width, relu=True, dropout=dropout),
            Linear(width, width, relu=True, dropout=dropout),
            Linear(width, 1).start_from(0.0),  # so that training starts from difficulty + ability
        )
        # One for each question too would overfit: it costs 0.002 of validation AUC on assist2017.
        self.readout = Embedding(sizes.concepts, width + columns.OWN_ANSWER - self.first_column, 0.0)
        self.register_load_state_dict_pre_hook(_keep_absent_readouts)
        if self.basic:  # it has no readouts, so they stay at zero
            self.readout.requires_grad_(False)
        else:
            copy_into(self.state_dict(), self._pretrained_weights())

    @classmethod
    def defaults_for(cls, train: History, sequences: int, sizes: Sizes) -> dict[str, float]:
        batch_size = super().defaults_for(train, sequences, sizes)["batch_size"]
        defaults: dict[str, float] = {
            "batch_size": min(batch_size, round(_ANSWERS_PER_STEP * sequences / len(train))),
            "patience": min(math.ceil(_PATIENT_FOR / sequences), cls.Settings.patience),
        }
        if len(train) >= _TINY_LOG:  # random embeddings end better, but a tiny log cannot outgrow their noise
            defaults["embedding_scale"] = 0.3
        return defaults | ({"dropout": 0.2} if len(train) < SMALL_LOG else {})

    def suits_gpu(self, fused: bool) -> bool:
        """Its steps are so small that, launched one operation at a time, they are no quicker there."""
        return fused

    def resting_weights(self) -> dict[str, Tensor]:
        """The pretrained ones."""
        resting = {name: torch.zeros_like(self.get_parameter(name)) for name in self._pretrained_weights()}
        copy_into(resting, self._pretrained_weights())
        return resting

    def _pretrained_weights(self) -> dict[str, Tensor]:
        return pretrained.weights_for(self.settings) if self.settings.pretrained and not self.basic else {}

    def forward(self, batch: Batch) -> Tensor:
        features = self.features(batch)
        x, trust, readout = self.describe(batch, features)
        if self.training or batch.answered.all():
            trace, past = self.encode(batch, features, x, trust), batch.past
        else:  # candidates leave no trace, and may be most of the rows
            (answers, past), rows = batch.answers_only(), batch.answered.nonzero()[:, 0]
            trace = self.encode(answers, *(each.index_select(0, rows) for each in (features, x, trust)))
        return self.predict(trace, batch.at_asked(past), *map(batch.at_asked, (x, features, readout)))

    def loss(self, batch: Batch) -> Tensor:
        """With each answer's share of the prior on the readouts."""
        answers = torch.expm1(columns.SUPPORT_UNIT * self.difficulty.concept[:, ANSWERS]).sum().clamp(min=1)
        return super().loss(batch) + _READOUT_PRECISION / 2 / answers * self.readout.weight.square().sum()

    def features(self, batch: Batch) -> Tensor:
        """Training withholds some questions and times, as live use may."""
        assert batch.features is not None
        features = batch.features
        if features.ndim == 3:  # from `prepare`: each sequence takes one deal
            deal = torch.zeros_like(batch.start)
            if self.training and features.shape[1] > 1:
                deal = torch.randint_like(deal, features.shape[1])[batch.start]
            features = features[torch.arange(len(batch), device=deal.device), deal]
        features = features.to(self.log_slopes.dtype) / columns.SCALE
        if self.training:
            named = batch.question != UNKNOWN if self.question else batch.concepts[:, 0] != UNKNOWN
            features[:, columns.AUDIENCE : columns.CONCEPT] *= named[:, None]
            features[:, columns.QUESTION : columns.SAME_QUESTION] *= named[:, None]
            by_sequence, by_row = torch.rand(2, len(batch), 1, device=features.device)
            timed = by_sequence[batch.start] > 0.1
            features[:, columns.OWN_TIME :] *= timed
            timed = timed & (by_row > 0.05)
            features[:, columns.TIME : columns.OWN_ANSWER] *= timed
            features[:, columns.PACE : columns.LEVEL] *= timed
        return features

    def describe(self, batch: Batch, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """x, the trust in each row's concepts, and r."""
        facts = features[:, self.first_column : columns.OWN_ANSWER]
        trust = self._trust(embed(self.difficulty.concept, batch.concepts)[:, ANSWERS])
        readout = dense(self.readout(batch.concepts)) * (step.READOUT_SCALE * trust)
        if self.question:
            question = dense(self.question(batch.question)) * self._trust(features[:, columns.SUPPORT])
            facts = torch.cat([facts, question], 1)
        return torch.addcmul(self.facts(facts), dense(self.concept(batch.concepts)), trust), trust, readout

    def encode(self, batch: Batch, features: Tensor, x: Tensor, trust: Tensor, state: Tensor | None = None) -> Trace:
        if not len(batch):
            return Trace(x, x, x)
        if_right = x * batch.correct[:, None]
        y = self.outcome(torch.cat([if_right, x - if_right, features[:, columns.OWN_ANSWER :]], 1))
        y = torch.addcmul(y, dense(self.interaction(batch.interactions)), trust)
        h = self.gru(drop(y, self.dropout), batch.offsets, state)
        return Trace(x, h, self.memory_norm(h, y))

    def predict(self, trace: Trace, past: Ranges, x: Tensor, features: Tensor, readout: Tensor) -> Tensor:
        state = embed(trace.h, torch.where(past.stop > past.start, past.stop - 1, -1))
        u, window = self.query_norm(state, x), past.last(self.settings.window)
        for block, log_slope in zip(self.blocks, self.log_slopes, strict=False):
            u = block(u, trace.x, trace.memory, window, slope=log_slope.exp())
        ability = features[:, columns.STUDENT if self.basic else columns.LEVEL]
        start = features[:, columns.CONCEPT] + features[:, columns.QUESTION] + ability
        read = torch.cat([state, features[:, self.first_column : columns.OWN_ANSWER]], 1)
        return start + self.head(torch.cat([u, x, state], 1)).squeeze(1) + (readout * read).sum(1)

    def _trust(self, support: Tensor) -> Tensor:
        """How much of an id's embedding to use. Training uses all or none of it, with that chance."""
        answers = torch.expm1(columns.SUPPORT_UNIT * support)[:, None]
        trust = answers / (answers + step.HALF_TRUST)
        return torch.bernoulli(trust) if self.training else trust

    @property
    def _is_compiled(self) -> bool:
        """Whether `step` computes this network. A subclass may have changed any layer."""
        return type(self) is SparseKTAdaptive and not self.training and uses_numba(self.log_slopes)

    @property
    def _step_options(self) -> tuple[int, ...]:
        return self.settings.window, self.first_column, columns.STUDENT if self.basic else columns.LEVEL, ANSWERS

    def logits_at_once(self, history: History, wanted: RowMask) -> Tensor | None:
        if not self._is_compiled:
            return None
        if history.features is not None and history.features.ndim == 3:  # from `prepare`
            history = replace(history, features=history.features[:, 0])
        logits, _ = step.logits_of(step.weights_of(self), self._step_options, history, history.position, wanted)
        return torch.from_numpy(logits)

    def new_state(self) -> LiveState:
        width = self.settings.width
        if self._is_compiled:
            return LiveState(0, recall.Tallies(), np.empty((0, (1 + 2 * len(self.blocks)) * width), np.float32))
        return LiveState(0, recall.Tallies(), Trace(*self.log_slopes.new_zeros(3, 0, width)))

    def first_needed(self, state: LiveState, answers: int) -> int:
        return max(state.answers - 1, 0)  # the next row's difficulty and pause depend on the last one taken in

    def next_logits(self, state: LiveState, recent: History) -> Tensor:
        rows = self.recall(recent, min(state.answers, 1), state.tallies)
        if isinstance(state.trace, np.ndarray):
            return self._step(state, rows, state.trace)
        batch, count = make_batch(rows, whole(rows)).to(self.device), int(rows.answered.sum())
        features = self.features(batch)
        x, trust, readout = self.describe(batch, features)
        if count:
            answers, h = batch.answers_only()[0], state.trace.h[-1:] if state.answers else None
            added = self.encode(answers, features[:count], x[:count], trust[:count], h)
            joined = map(torch.cat, zip(state.trace, added, strict=True))
            state.trace = Trace(*(each[-self.settings.window :].clone() for each in joined))
            state.answers += count
        start = batch.start[count:]
        past = Ranges(start, start + len(state.trace.x))
        return self.predict(state.trace, past, x[count:], features[count:], readout[count:])

    def _step(self, state: LiveState, rows: History, trace: np.ndarray) -> Tensor:
        """The rest of `next_logits`, compiled."""
        memory, weights = _weights.get(self, (None, ()))
        if memory != self.log_slopes.data_ptr():  # the views hold until the network moves
            _weights[self] = _, weights = self.log_slopes.data_ptr(), step.weights_of(self)
        count = int(np.count_nonzero(rows.answered))
        position = np.minimum(
            np.arange(state.answers, state.answers + len(rows), dtype=np.int32), state.answers + count
        )
        logits, state.trace = step.logits_of(weights, self._step_options, rows, position, ~rows.answered, trace)
        state.answers += count
        return torch.from_numpy(logits)


def _keep_absent_readouts(model: Model, stored: dict[str, Tensor], prefix: str, *_: object) -> None:
    """A file without readouts leaves them at their start, zero, where they change no prediction."""
    stored.setdefault(prefix + "readout.weight", model.get_parameter("readout.weight"))

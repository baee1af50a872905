"""The class that every network extends."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparsekt.data.batch import Batch, make_batch
from sparsekt.data.history import History
from sparsekt.data.log import RowMask
from sparsekt.data.sequences import windows
from sparsekt.data.vocabulary import Sizes
from sparsekt.models.attention import recording
from sparsekt.models.predictor import Capabilities, NewAnswers
from sparsekt.models.settings import Settings

_MIN_STEPS_PER_EPOCH = 32


class Lesson(NamedTuple):
    """Answers for a network to train on further, after an update."""

    history: History  # with features that leave out each student's own answers
    complete: bool  # whether these are all the answers that it has seen, and not a sample
    new_share: float  # of those, the share that it has yet to train on


class Model(Capabilities, nn.Module):
    """A network that gives the logit of a right answer for each asked row of a `Batch`.

    A subclass needs `forward`, and is then trained by the one loop and works in every command.

    Args:
        settings: An instance of the class's `Settings`.
        sizes: How many rows its embedding tables need.

    Example:
        >>> class Ease(Model):
        ...     def __init__(self, settings, sizes):
        ...         super().__init__(settings, sizes)
        ...         self.ease = torch.nn.Parameter(torch.zeros(sizes.questions))
        ...
        ...     def forward(self, batch):
        ...         return self.ease[batch.at_asked(batch.question)]
        >>> sparsekt.train(sparsekt.simulate(30, 900).answers, Ease, epochs=1, progress=False)
        <Tracer ease: ...>
    """

    Settings: ClassVar[type[Settings]] = Settings
    context: int | None = Settings.context  # a class that sees whole histories says None, and has no such setting
    # Whether a training step can be replayed as a CUDA graph: it never waits for the device, and its loss leaves out
    # the rows that `batch.counted` does. A subclass must declare it anew.
    replayable: ClassVar[bool] = False
    scoring_rows: int = 8192  # in a batch outside training; so few stay in the cache
    warm_up: int = 0  # earlier answers that lead each training chunk; with any, its borders move each epoch

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.replayable = vars(cls).get("replayable", False)

    def __init__(self, settings: Any, sizes: Sizes) -> None:
        super().__init__()
        self.settings, self.sizes = settings, sizes
        if self.context is not None:
            self.context = settings.context

    @classmethod
    def defaults_for(cls, train: History, sequences: int, sizes: Sizes) -> dict[str, float]:
        """Defaults that depend on the training answers. A small log takes smaller steps, to have enough."""
        return {"batch_size": min(cls.Settings.batch_size, max(4, sequences // _MIN_STEPS_PER_EPOCH))}

    def prepare(self, train: History) -> History | None:
        """Take statistics from the training students, into buffers. It is called once, before training.

        It need not return anything. If it returns the history with `features`, training uses those, not `annotate`'s.
        """
        return None

    def prepare_parts(self, parts: list[History]) -> list[Callable[[], History]] | None:
        """In place of `prepare`, for a log whose features would not all fit in memory. None leaves it to `prepare`.

        For each part, it returns a function that gives that part with its features. An epoch calls each once.
        """
        return None

    def annotate(self, history: History) -> History:
        """Add `features` that need more than a batch holds. A row's may use only what its prediction may."""
        return history

    def forward(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def loss(self, batch: Batch) -> Tensor:
        return cross_entropy(self(batch), batch.at_asked(batch.correct), batch.counted)

    def suits_gpu(self, fused: bool) -> bool:
        """Whether a GPU, with or without the Triton kernels, is quicker than the CPU. A loop over steps is not."""
        return True

    def optimizer(self) -> torch.optim.Optimizer | None:
        """An optimiser of your own for `self.parameters()`, in place of AdamW. A run with one cannot be resumed."""
        return None

    def schedule(self, step: int, steps_per_epoch: int) -> float:
        """What the learning rate is multiplied by at this step, counted from 0."""
        return 1.0

    def attention_weights(self, batch: Batch) -> Tensor | None:
        """The last block's weights on earlier answers, if any: (asked, heads, distance), with 1 for the latest."""
        with recording() as recorded:
            self(batch)
        return recorded[-1] if recorded else None

    def updated(self, sizes: Sizes, answers: NewAnswers) -> Self:
        """As `Predictor.updated`, for a network that declares `updates`."""
        raise NotImplementedError

    def lesson(self, answers: NewAnswers) -> Lesson | None:
        """Called on what `updated` returned: what to train on, if it is time. It may take its statistics afresh."""
        return None

    def resting_weights(self) -> dict[str, Tensor]:
        """By name, where weight decay draws a parameter, if not to zero."""
        return {}

    def logits_at_once(self, history: History, wanted: RowMask) -> Tensor | None:
        """What `forward` gives for these rows of an annotated history, if there is a quicker way than batches."""
        return None

    def new_state(self) -> Any:
        """As `Predictor.new_state`. Without a state, a live prediction runs the network on its window."""
        return None

    def first_needed(self, state: Any, answers: int) -> int:
        """As `Predictor.first_needed`. Features may reach back beyond the window."""
        annotates = type(self).annotate is not Model.annotate
        return 0 if annotates else max(answers - (self.scoring_context or answers), 0)

    def next_logits(self, state: Any, recent: History) -> Tensor:
        """As `Predictor.predict_next`, but in log-odds."""
        recent = self.annotate(recent)
        plans = windows(recent, ~recent.answered, self.scoring_context)
        return torch.cat([self(make_batch(recent, sequences).to(self.device)) for sequences in plans])

    @property
    def scoring_context(self) -> int | None:
        return self.context and (self.settings.scoring_context or self.context)

    @property
    def dropout(self) -> float:
        """The rate in force: 0 outside training."""
        return self.settings.dropout * self.training

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


def cross_entropy(logits: Tensor, correct: Tensor, among: Tensor | None = None) -> Tensor:
    """The mean log loss, of all rows or of those marked."""
    loss = partial(functional.binary_cross_entropy_with_logits, logits, correct.to(logits.dtype))
    return loss() if among is None else mean(loss(reduction="none"), among)


def mean(by_row: Tensor, among: Tensor | None) -> Tensor:
    """The mean of all rows, or of those marked. Picking them out instead would wait for the device."""
    return by_row.mean() if among is None else (by_row * among).sum() / among.sum().clamp(min=1)

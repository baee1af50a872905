"""What every command needs of a model, whether it is a network, a regression or a few counts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sparsekt.data.history import History
from sparsekt.data.log import RowMask
from sparsekt.data.schema import STANDARD, Column
from sparsekt.data.vocabulary import Sizes
from sparsekt.models.settings import PredictorSettings

Probabilities = NDArray[np.floating]


class Capabilities:
    """What a kind of model declares about itself. Predictors and networks declare the same things."""

    name: str  # the class's, in lower case, unless set
    reads: Sequence[Column | str] = ()  # columns beside question, concepts and outcome; a bare name is a `Column`
    needs_questions: ClassVar[bool] = False  # as well as concepts
    max_concepts: ClassVar[int | None] = None
    context: int | None = None  # earlier answers behind a prediction; None for all of them
    updates: bool = False  # whether it implements `updated`
    starts_ready: bool = False  # whether it predicts before any training, and trains without validation students
    thread_safe: bool = False  # whether threads may predict with it at once. A subclass must declare it anew.

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__.lower())
        cls.thread_safe = vars(cls).get("thread_safe", False)

    @classmethod
    def columns(cls) -> list[Column]:
        """`reads`, as declarations. A standard column keeps the schema's, so none can be declared known too early."""
        declared = (Column(each) if isinstance(each, str) else each for each in cls.reads)
        return [STANDARD.get(column.name, column) for column in declared]


@dataclass(frozen=True)
class Validation:
    """Held-out answers, by which a predictor may choose among its own fits."""

    history: History  # every row is answered
    scored: RowMask  # the others serve only as history


@dataclass(frozen=True)
class FitOptions:
    """How to run a fit. None of it is a setting of the model."""

    seed: int = 0
    checkpoint: Path | None = None  # a long fit may keep its state in files whose names start with this
    fingerprint: str = ""  # of the code, data, settings and seed: only the same fit may resume from there
    report_progress: Callable[[str], None] = lambda _: None
    prune_below: Sequence[float] = ()  # by epoch: stop once the best validation AUC so far is below this
    deploying: bool = False  # whether a predictor that `updates` ends by learning from the validation answers too


@dataclass(frozen=True)
class Epoch:
    """One pass over the training answers."""

    seconds: float  # batching included, validation not
    steps: int
    loss: float
    valid_auc: float
    valid_log_loss: float


@dataclass(frozen=True)
class NewAnswers:
    """What an update learns from. Its size follows the new answers, not the old."""

    history: History  # the students who have new answers, each with their recent earlier ones
    new: RowMask
    earlier_count: int  # answers that the predictor has learnt from so far
    sample_seen: Callable[[int], History]  # random students' whole histories, new answers too, of about so many answers
    seed: int = 0


class Predictor(Capabilities):
    """Gives the chance of a right answer from a student's earlier answers.

    A subclass implements `fit`, `predict`, `arrays` and `load_arrays`. It keeps nothing about any one student: what
    it knows of a student comes from the history that it is given. For a neural network, subclass `Model` instead.
    """

    Settings: ClassVar[type[PredictorSettings]] = PredictorSettings

    def __init__(self, settings: Any, sizes: Sizes) -> None:
        self.settings, self.sizes = settings, sizes

    def fit(self, train: History, valid: Validation | None, options: FitOptions) -> list[list[Epoch]]:
        """Learn from `train`. Returns the epochs of each network trained, if any.

        `valid` is None only for a predictor that `starts_ready`.
        """
        raise NotImplementedError

    def predict(self, history: History, wanted: RowMask) -> Probabilities:
        """A probability for each wanted row, from that student's answered rows before it."""
        raise NotImplementedError

    def trains_on(self, train: History) -> str:
        """The device that `fit` uses for these answers."""
        return "cpu"

    def for_scoring(self, history: History, wanted: RowMask) -> Self:
        """Itself, or a copy that is quicker for a job of this size, as on a GPU."""
        return self

    def updated(self, sizes: Sizes, answers: NewAnswers) -> Self:
        """A copy, grown to `sizes`, that has also learnt from the new answers. This one stays as it is."""
        raise NotImplementedError

    def arrays(self) -> dict[str, np.ndarray]:
        """All that it has learnt, for the model file."""
        raise NotImplementedError

    def load_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        raise NotImplementedError

    def new_state(self) -> Any:
        """Plain data in which `predict_next` may carry one live student's answers, so as to take in each only once."""
        return None

    def first_needed(self, state: Any, answers: int) -> int:
        """Of a student with so many answers, the earliest that the next call of `predict_next` must be given."""
        return max(answers - (self.context or answers), 0)

    def predict_next(self, state: Any, recent: History) -> Probabilities:
        """For the unanswered rows that end one student's recent history. It may change `state`."""
        return self.predict(recent, ~recent.answered)

"""A trained model in use."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from sparsekt.data.history import History
from sparsekt.data.log import NONE, Log
from sparsekt.data.read import read_log
from sparsekt.data.reading import Reading
from sparsekt.data.split import MIN_ANSWERS, count_by_student, from_moment
from sparsekt.data.times import parse_moment
from sparsekt.data.vocabulary import Vocabulary
from sparsekt.data.write import write_table
from sparsekt.errors import InputError
from sparsekt.files import PathLike, check_output
from sparsekt.models.base import Model, Sizes
from sparsekt.models.registry import find_model
from sparsekt.tracing import model_file
from sparsekt.tracing.averages import Averages
from sparsekt.tracing.relations import most_frequent, sum_attention
from sparsekt.tracing.seen import SeenAnswers
from sparsekt.training import scoring
from sparsekt.training.device import pick_device
from sparsekt.training.loop import seeded
from sparsekt.training.metrics import Metrics, auc, measure

Moment = str | float | datetime  # ISO text, or a number in the log's unit


class NothingToScore(InputError):
    pass


@dataclass(frozen=True)
class Evaluation(Metrics):
    baseline_auc: float | None  # of each question's average in training, on the same answers
    seen_in_training: int  # answers that served as history only
    unknown: dict[str, int]  # how many of the log's questions and concepts are new to the model
    answers: pd.DataFrame = field(
        repr=False, compare=False
    )  # those scored: student, position, correct, p_correct

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "answers"}


@dataclass(frozen=True)
class Training:
    """How a run went. It is not saved with the model."""

    epoch_seconds: list[float]
    best_epoch: int
    valid_auc: float
    test: Evaluation | None


@dataclass(repr=False)
class Tracer:
    """Wherever it takes a log, it also takes what `read_log` does, and reads it as the training log was read."""

    model: Model
    vocabulary: Vocabulary
    averages: Averages
    seen: SeenAnswers
    reading: Reading
    concept_names: dict[str, str]
    training: Training | None = None

    def __repr__(self) -> str:
        known = f"{len(self.vocabulary.questions):,} questions, {len(self.vocabulary.concepts):,} concepts"
        return f"<Tracer {self.model.name}: {known}>"

    def encode(self, source: Any) -> tuple[Log, History]:
        log = read_log(source, like=self.reading)
        return log, self.vocabulary.encode(log)

    def evaluate(self, log: Any, after: Moment | None = None) -> Evaluation:
        """Score the answers that the model has not seen, or of those only the ones from a moment on.

        As in the published protocol, a student's first answer is not scored, nor a student with under three.
        """
        log, history = self.encode(log)
        seen = self.seen.find(log.student_ids, history)
        long_enough = count_by_student(history.offsets, history.answered) >= MIN_ANSWERS
        scored = history.answered & ~seen & (history.position > 0) & history.by_row(long_enough)
        if after is not None:
            scored &= from_moment(log, parse_moment(after, log.source.reading))
        if not scored.any():
            raise NothingToScore(
                f"{log.source.name} has nothing to score{'' if after is None else f' after {after}'}. Of its "
                f"{int(history.answered.sum()):,} answers, the model was trained or validated on "
                f"{int(seen.sum()):,}. First answers, and students with under {MIN_ANSWERS}, are never scored."
            )
        correct, probability = history.correct[scored], scoring.predict(self.model, history, scored)
        student = np.repeat(np.arange(len(log.student_ids)), count_by_student(history.offsets, scored))
        answers = {
            "student": pd.Categorical.from_codes(student, log.student_ids).remove_unused_categories(),
            "position": history.position[scored],
            "correct": correct,
            "p_correct": probability,
        }
        return Evaluation(
            **asdict(measure(correct, probability)),
            baseline_auc=auc(correct, self.averages.predict(history.subset(scored))),
            seen_in_training=int(seen.sum()),
            unknown=self.vocabulary.count_unknown(log),
            answers=pd.DataFrame(answers),
        )

    def predict(self, log: Any) -> pd.DataFrame:
        """Every input row, in input order, with `p_correct` from that student's earlier answers.

        `seen_in_training` marks the rows whose prediction is flattered. A row that was dropped has none.
        """
        log, history = self.encode(log)
        probability = scoring.predict(self.model, history, np.ones(len(history), bool))
        seen = self.seen.find(log.student_ids, history)
        answer = log.source.answer_of_row
        return log.source.rows().assign(
            p_correct=np.where(answer == NONE, np.float32("nan"), probability[answer]),
            seen_in_training=seen[answer] & (answer != NONE),
        )

    def relations(
        self, log: Any, out: PathLike | None = None, *, lift: bool = False, show: int = 6
    ) -> pd.DataFrame:
        """Attention from each later concept (columns) to each earlier one (rows), most frequent first.

        As in the paper it is summed, then scaled to run from 0 to 1. With `lift` it is instead divided by what
        even attention would give, which takes out how often the two concepts meet. The folder `out` gets the
        matrix, and a heat map of the first `show` concepts.
        """
        log, history = self.encode(log)
        concepts = most_frequent(history)
        if not len(concepts) or show < 1:
            raise InputError(
                f"There is nothing to show: {show=}, and the model knows {len(concepts)} of the log's concepts."
            )
        if out is not None:
            check_output(Path(out, "relations.csv"), *log.source.files)
        attention, even = sum_attention(self.model, history, concepts)
        if lift:
            matrix = attention / np.where(even > 0, even, np.nan)
        else:
            matrix = (attention - attention.min()) / (np.ptp(attention) or 1)
        names = self.name_concepts([self.vocabulary.concept_labels[concept - 1] for concept in concepts], log)
        frame = pd.DataFrame(matrix, pd.Index(names, name="earlier"), pd.Index(names, name="later"))
        if out is not None:
            from sparsekt.figures import heat_map  # Matplotlib is slow to import

            write_table(frame.reset_index(allow_duplicates=True), Path(out, "relations.csv"))
            label = "Attention, relative to even" if lift else "Attention, summed and scaled"
            heat_map(frame.iloc[:show, :show], label, Path(out, "relations"))
        return frame

    def name_concepts(self, ids: list[str], log: Log) -> list[str]:
        """Names where there are any, with the id added to those that several concepts share."""
        known = self.concept_names | log.concept_names
        names = [known.get(concept, concept) for concept in ids]
        uses = Counter(names)
        return [
            name if uses[name] == 1 else f"{name} ({concept})"
            for name, concept in zip(names, ids, strict=True)
        ]

    def save(self, path: PathLike) -> None:
        description = {
            "model": self.model.name,
            "settings": asdict(self.model.settings),
            "sizes": asdict(self.model.sizes),
            "questions": self.vocabulary.questions,
            "concepts": self.vocabulary.concepts,
            "concept_names": self.concept_names,
            "reading": asdict(self.reading),
        }
        arrays = {
            "weights": {name: tensor.cpu().numpy() for name, tensor in self.model.state_dict().items()},
            "vocabulary": {"question_concepts": self.vocabulary.question_concepts},
            "averages": asdict(self.averages),
            "seen": asdict(self.seen),
        }
        model_file.write(path, description, arrays)


def load(path: PathLike, device: str | None = None) -> Tracer:
    """Open a model file."""
    description, arrays = model_file.read(path)
    kind = find_model(description["model"])
    with seeded(0):  # building a network draws random numbers, which would disturb the caller's
        model = kind(kind.Settings.parse(description["settings"], kind.name), Sizes(**description["sizes"]))
    model.load_state_dict({name: torch.from_numpy(array) for name, array in arrays["weights"].items()})
    return Tracer(
        model.to(pick_device(device)).eval(),
        Vocabulary(description["questions"], description["concepts"], **arrays["vocabulary"]),
        Averages(**arrays["averages"]),
        SeenAnswers(**arrays["seen"]),
        Reading(**description["reading"]),
        description["concept_names"],
    )

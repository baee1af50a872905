"""Learning from the answers that a model has not seen."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np

from sparsekt.api.fitting import assemble, inputs_for
from sparsekt.data.history import History
from sparsekt.data.log import Log, RowMask, count_by_student
from sparsekt.data.question_bank import QuestionBank
from sparsekt.data.vocabulary import Vocabulary
from sparsekt.errors import InputError
from sparsekt.evaluation.contradiction import Contradicted, require_believable
from sparsekt.evaluation.record.answers import SeenAnswers
from sparsekt.evaluation.replay import Replay
from sparsekt.evaluation.scores import predictions
from sparsekt.evaluation.seen import Seen
from sparsekt.inference.building import build
from sparsekt.inference.model_file import TrainedModel
from sparsekt.inference.networks import Networks
from sparsekt.models.predictor import NewAnswers
from sparsekt.training.device import ON_THE_CPU

_RECALLED = 200  # earlier answers that say where a student with new ones stands
_MOST_RECALLED, _LEAST_RECALLED = 500_000, 5  # in all, and for each: many students with few new answers get fewer


def require_updatable(model: TrainedModel, seen: Seen | None) -> SeenAnswers:
    if not model.predictor.updates:
        raise InputError(f"{model.predictor.name} cannot learn from new answers. Train it again on the whole log.")
    if not isinstance(seen, SeenAnswers):
        raise InputError(
            "An update must know which answers the model has seen, and this model has no record of them. Put its "
            ".seen file back beside it or, if it has none, train it again on the whole log."
        )
    return seen


def learn(
    model: TrainedModel, seen: SeenAnswers, log: Log, new: RowMask, bank: QuestionBank | None = None
) -> tuple[TrainedModel, SeenAnswers]:
    """The model and its record, after the log's `new` answers.

    Raises:
        Contradicted: If those answers look inverted or random.
    """
    if not new.any() and bank is None:
        return model, seen
    if not len(seen):
        model = _started_over(model, log, new, bank)
    vocabulary = model.vocabulary.with_answers(log, new, bank)
    vocabulary = vocabulary.with_bank(bank) if bank else vocabulary
    inputs = replace(model.inputs, vocabulary=vocabulary, sizes=vocabulary.sizes)
    students = max(int(np.count_nonzero(count_by_student(log.offsets, new))), 1)
    most = min(max(_MOST_RECALLED // students, _LEAST_RECALLED), _RECALLED)
    recalled, marked = seen.recall(log, new, most) if new.any() else (log.subset(new), new[new])
    history, extended = inputs.encode(recalled), seen.extended(log, new)
    require_believable(model.averages, history, marked, log.source.name)

    def sample(answers: int) -> History:
        return inputs.encode(extended.sample(answers, np.random.default_rng(len(seen))))

    answers = NewAnswers(history, marked, len(seen), sample, seed=len(seen))
    updated = TrainedModel(
        predictor=model.predictor.updated(inputs.sizes, answers),
        inputs=inputs,
        averages=model.averages.updated(inputs.sizes, answers),
        elo=model.elo and model.elo.updated(inputs.sizes, answers),
        reading=model.reading,
        concept_names=model.concept_names
        | {c: name for c, name in log.concept_names.items() if c in vocabulary.concept_key},
    )
    return updated, extended


def _started_over(model: TrainedModel, log: Log, new: RowMask, bank: QuestionBank | None) -> TrainedModel:
    """A model that has seen no answers, made again: its first ones settle which kinds of id and columns it reads."""
    known, kind, first = model.vocabulary.as_bank(), type(model.model), log if new.any() else None
    vocabulary = Vocabulary().with_answers(log, new, bank or known)
    for each in known, bank:
        vocabulary = vocabulary.with_bank(each) if each and each.questions else vocabulary
    place = model.predictor.place if isinstance(model.predictor, Networks) else ON_THE_CPU
    predictor = build(kind, vocabulary.sizes, asdict(model.predictor.settings), place=place)
    return assemble(predictor, inputs_for(kind, vocabulary, vocabulary.sizes, first), first)


def replayed(
    model: TrainedModel, seen: SeenAnswers, log: Log, unseen: RowMask, scored: RowMask, replay: Replay
) -> dict[str, np.ndarray]:
    """As `predictions`, but each period's are by a model that has been updated with the periods before it."""
    chances: dict[str, np.ndarray] = {}
    pending = np.zeros(len(log), bool)
    for period in replay.periods(log, unseen):
        if (wanted := period & scored).any():
            if pending.any():  # the periods before the first score are learnt at once
                with suppress(Contradicted):  # as in a nightly job, refused answers come again with the next ones
                    model, seen = learn(model, seen, log, pending)
                    pending[:] = False
            theirs = np.repeat(count_by_student(log.offsets, wanted) > 0, np.diff(log.offsets))
            for name, values in predictions(model, model.inputs.encode(log.subset(theirs)), wanted[theirs]).items():
                chances.setdefault(name, np.empty(len(log), np.float32))[wanted] = values
        pending |= period
    return {name: values[scored] for name, values in chances.items()}

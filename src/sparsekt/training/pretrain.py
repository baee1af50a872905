"""Pretrain the default model on simulated platforms: `python -m sparsekt.training.pretrain [--out FILE]`.

The network sees features only, never an id. Each platform's difficulties come from some of its students, or from
none, and the network learns to predict the others.
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from sparsekt.data.array_file import write_arrays
from sparsekt.data.history import History
from sparsekt.data.log import NONE
from sparsekt.data.schema import TIMESTAMP
from sparsekt.data.sequences import chunks
from sparsekt.data.simulate import Platform, simulate
from sparsekt.data.vocabulary import Sizes, Vocabulary
from sparsekt.models.adaptive.network import AdaptiveSettings, SparseKTAdaptive
from sparsekt.models.adaptive.pretrained import PRETRAINED, SHAPE
from sparsekt.training.loop import seeded, train_epoch
from sparsekt.training.optimizer import Optimizer
from sparsekt.training.stepper import Stepper

PLATFORMS, EPOCHS = 600, 2
_SETTINGS = AdaptiveSettings(pretrained=False, batch_size=24, dropout=0.03, weight_decay=0.05, averaging=0.3)
_VIEWS, _ANSWERS_A_VIEW = 2, 1800  # each platform is logged in so many ways, each with other students
_NAMED = "facts", "outcome", "gru", "memory_norm", "query_norm", "blocks", "log_slopes", "head"  # the parts with no id


def pretrain(
    out: Path = PRETRAINED, platforms: int = PLATFORMS, epochs: int = EPOCHS, report: Callable[[str], None] = print
) -> None:
    """Train on so many platforms, and write the weights to `out`."""
    train = _joined([view for seed in range(platforms) for view in _views(seed)])
    report(f"{len(train):,} answers from {platforms:,} platforms")
    with seeded(0):
        model = SparseKTAdaptive(_SETTINGS, Sizes(concepts=2))  # the concept has no answers, so no trust
    optimizer = Optimizer(model, math.ceil(len(chunks(train)) / _SETTINGS.batch_size))
    stepper, steps = Stepper(optimizer, train), 0
    for epoch in range(epochs):
        with seeded(1, epoch) as generator:
            loss, taken = train_epoch(stepper, generator, steps)
        steps += taken
        report(f"Epoch {epoch + 1}  loss {loss:.4f}")
    weights = {name: x.numpy() for name, x in optimizer.averaged().state_dict().items() if name.startswith(_NAMED)}
    shape = {name: getattr(_SETTINGS, name) for name in SHAPE}
    write_arrays(out, 1, {"shape": shape, "platforms": platforms, "epochs": epochs}, {"weights": weights})


def _views(seed: int) -> list[History]:
    """Students of one platform, with their features."""
    rng = np.random.default_rng([seed, 0])

    def scale(low: float, high: float) -> int:
        return round(np.exp(rng.uniform(np.log(low), np.log(high))))

    length, teachers = scale(20, 300), scale(10, 150)
    concepts = max(round(length / scale(2, 30)), 2)
    questions, pupils = concepts * scale(2, 80), max(_ANSWERS_A_VIEW // length, 1)
    students = teachers + _VIEWS * pupils
    share = rng.uniform(0, 0.6) * (rng.random() < 0.5)
    platform = Platform.draw(rng)
    if seed % 8 == 0:  # a drill: a few facts, hardly known at first, that come round again and again
        questions, memory = concepts * scale(1, 5), rng.uniform(1.5, 4)
        platform = replace(platform, order="random", question_memory=memory, ability=platform.ability - 0.8 * memory)
    elif seed % 8 == 1:  # a tutor that logs every attempt
        platform = replace(platform, retry_share=rng.uniform(0.6, 1), retry_help=rng.uniform(-2, 0.5))
    simulation = simulate(
        students, students * length, questions, concepts, multi_concept_share=share, platform=platform, seed=seed
    )
    answers, tested = simulation.answers, simulation.students.course.tested.T + 1
    offsets = np.append(np.flatnonzero(~answers.student.duplicated()), len(answers))
    question = pd.Index(simulation.students.course.question_ids).get_indexer(answers.question).astype(np.int32)
    sets = np.where([False, True] & (tested == tested[:, :1]), NONE, tested)
    correct, time = answers.correct.to_numpy(), answers.timestamp.to_numpy().astype("datetime64[s]").astype(float)

    views = []
    for view in range(_VIEWS):
        logged = rng.choice(["both", "concepts", "questions"], p=[0.6, 0.25, 0.15])
        untrained = rng.random() < 0.2  # as from `init`, which knows no id and takes either kind
        keys = np.full_like(question, NONE) if logged == "concepts" else question + 1
        own = np.zeros((questions, 1)) if untrained else np.arange(1, questions + 1)[:, None]
        table = (own if logged == "questions" else sets).astype(np.int32)
        sizes = Sizes(1, 1) if untrained else Sizes(int(table.max()) + 1, (questions + 1) * (logged == "both"))
        columns = {TIMESTAMP: time} if rng.random() < 0.6 else {}
        history = Vocabulary().history(sizes, offsets, keys, question, table, correct, columns)
        model, student = SparseKTAdaptive(replace(_SETTINGS, width=4), sizes), history.student
        if not untrained:
            known = student < (teachers if view == 0 else scale(1, teachers))
            if logged != "concepts" and rng.random() < 0.25:  # some questions are newer than the model
                known &= (rng.random(questions) > rng.uniform(0, 0.6))[question]
            model.difficulty.fit(history.subset(known))
        first = teachers + view * pupils
        views.append(model.annotate(history.subset((first <= student) & (student < first + pupils))))
    return views


def _joined(views: list[History]) -> History:
    """All their students, with features but without ids."""
    lengths = np.concatenate([[0], *(np.diff(view.offsets) for view in views)])
    correct, features = (np.concatenate([getattr(view, name) for view in views]) for name in ("correct", "features"))
    zeros, sets = np.zeros(len(correct), np.int32), np.ones((1, 1), np.int32)
    return History(np.cumsum(lengths), zeros, zeros, zeros, sets, sets, correct, features=features)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=PRETRAINED, help="By default, the package's own weights.")
    parser.add_argument("--platforms", type=int, default=PLATFORMS)
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    pretrain(**vars(parser.parse_args()))

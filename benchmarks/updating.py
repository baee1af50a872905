"""What `update` and the question bank give.

python benchmarks/updating.py after data/logs/assist2017-timed.csv.gz "2006-01-13 12:20Z"
python benchmarks/updating.py from-init data/logs/assist2017-timed.csv.gz
python benchmarks/updating.py retrain data/logs/assist2017-timed.csv.gz
python benchmarks/updating.py bank data/logs/dbe-kt22.csv.gz data/logs/dbe-kt22-questions.csv
python benchmarks/updating.py cost
"""

import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd

import sparsekt
from sparsekt.api.updating import learn
from sparsekt.data.log import TEST
from sparsekt.evaluation.protocols import assign_folds
from sparsekt.evaluation.replay import Replay
from sparsekt.evaluation.scores import scorable
from sparsekt.metrics import auc
from sparsekt.reading.question_bank import read_bank


def describe(scores):
    return f"AUC {scores.auc:.4f}  Elo {scores.elo_auc:.4f}  calibration error {scores.calibration_error:.4f}"


def after(path, moment):
    """Train before a moment, and score what follows: frozen, and updated nightly."""
    log = sparsekt.read_log(path)
    tracer = sparsekt.train(log, test_after=moment, test=False, progress=False)
    history = tracer.encode(log)[1]
    unknown = (history.question == 0)[scorable(history) & ~tracer.seen.find(log)]
    for period in None, "1d":
        scores = tracer.evaluate(log, update_every=period)
        new = scores.answers[unknown]
        ours, elo = (auc(new.correct.to_numpy(), new[name].to_numpy()) for name in ("p_correct", "p_elo"))
        print(f"{period or 'frozen':6} {describe(scores)}; on {len(new):,} to new questions {ours:.4f}, Elo {elo:.4f}")


def from_init(path):
    """Replay a whole log, from a model that has seen nothing."""
    print(path, describe(sparsekt.init().evaluate(path, update_every="1d")))


def retrain(path):
    """Update nightly with all but the test students, and compare with training on the same answers at once."""
    log = sparsekt.read_log(path)
    test = np.repeat(assign_folds(log) == TEST, np.diff(log.offsets))
    tracer, nights = sparsekt.init(), list(Replay.every("1d").periods(log, ~test))
    for night in nights:
        tracer = tracer.update(log.subset(night))
    print(f"{len(nights)} updates:", describe(tracer.evaluate(log.subset(test))))
    tracer = sparsekt.train(log.subset(~test), all_students=True, progress=False)
    print("Trained at once:", describe(tracer.evaluate(log.subset(test))))


def bank(path, questions):
    """Hide a fifth of the questions at a time, and correlate their predicted log-odds with their real ones."""
    log, table = sparsekt.read_log(path), pd.read_csv(questions, dtype={"question": str})
    count, right = np.bincount(log.question), np.bincount(log.question, log.correct)
    real, part = np.log((right + 1) / (count - right + 1)), np.random.default_rng(0).permutation(len(count)) % 5
    full = read_bank(table, log.source.reading)
    text = np.char.startswith(full.vector_names, "text ")
    start = sparsekt.init(epochs=1)
    trained = [start.update(log.subset(part[log.question] != each)) for each in range(5)]
    for name, kept in {"concepts": text & False, "with text": text, "with all columns": text | True}.items():
        given = replace(full, vector_names=np.array(full.vector_names)[kept].tolist(), vectors=full.vectors[:, kept])
        predicted = np.empty(len(count))
        for each, tracer in enumerate(trained):
            model, _ = learn(tracer, tracer.seen, log, np.zeros(len(log), bool), given)
            chance = replace(tracer, **vars(model)).student().predict(log.question_ids[part == each].tolist())
            predicted[part == each] = np.log(chance / (1 - chance))
        print(f"{path} {name:17} {np.corrcoef(predicted[count >= 20], real[count >= 20])[0, 1]:.3f}")


def cost():
    """100,000 answers into a model of 10 million: by 1,000 new students, or one each by as many known ones."""
    log = sparsekt.read_log(sparsekt.simulate(101_000, 10_200_000, 10_000, 200).answers)
    student, last = np.repeat(np.arange(101_000), np.diff(log.offsets)), np.zeros(len(log), bool)
    last[log.offsets[1:] - 1] = True
    old = log.subset((student < 100_000) & ~last)
    tracer = sparsekt.init().update(log.subset((student < 10) & ~last))
    tracer.model.untrained.fill_(-len(log))  # spares this measurement the training, on which the time does not depend
    tracer = tracer.update(old)
    for name, rows in {"new students": student >= 100_000, "known students": last & (student < 100_000)}.items():
        new, started = log.subset(rows), time.process_time()
        tracer.update(new)
        print(f"{len(new):,} answers by {name} into {tracer.answers_seen:,}: {time.process_time() - started:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__.replace("_", "-"): part for part in (after, from_init, retrain, bank, cost)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](*sys.argv[2:])

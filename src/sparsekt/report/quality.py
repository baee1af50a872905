"""Whether the predictions can be trusted: figures on unseen answers, and verdicts that allow for chance."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from sparsekt.api.tracer import Tracer
from sparsekt.data.log import MIN_ANSWERS, Log, RowMask
from sparsekt.evaluation.record.answers import CannotTell
from sparsekt.evaluation.scores import NothingToScore, scorable
from sparsekt.metrics import Metrics, auc, measure

_FEWEST_ANSWERS = 100  # with fewer, an AUC is uncertain by more than 0.1
_CLEAR_GAP = 0.005  # of AUC. A smaller one changes no decision, however sure it is.
_WEAK_AUC = 0.6
_HONEST = 0.04  # calibration error. Trained models have 0.01 to 0.03 on the test students of the benchmark logs.
_HISTORY_BANDS = [1, 5, 20, 100, np.inf]
_BASELINES = {"p_elo": "Elo ratings", "p_baseline": "each question's average"}


class Verdict(NamedTuple):
    tone: Literal["good", "unsure", "bad"]
    text: str


@dataclass(frozen=True)
class Quality:
    """Without `metrics`, the one verdict says why there are none."""

    verdicts: list[Verdict]
    metrics: Metrics | None = None
    students: int = 0
    baselines: dict[str, float | None] = field(default_factory=dict)  # AUCs, by name
    calibration: list[list[float]] = field(default_factory=list)  # the mean chance and share right, in each band
    by_history: list[tuple[str, Metrics]] = field(default_factory=list)


class Examination:
    """The model's test on a whole log, where it can best tell what it has seen. Any part can then be judged."""

    def __init__(self, tracer: Tracer, log: Log) -> None:
        history = tracer.encode(log)[1]
        self._scorable, self._obstacle = scorable(history), ""
        self._scored = pd.DataFrame()  # `Evaluation.answers`, indexed by the log's rows
        if log.source.refusal:
            self._obstacle = "The layout of this log gives answers away, so any score on it would flatter the model."
            return
        try:
            scored = tracer.evaluate(log).answers
        except CannotTell:
            self._obstacle = (
                "The model cannot tell which of these answers it has learnt from, so they cannot show how good it is."
            )
            if tracer.seen is None:
                self._obstacle += " Its .seen file is not beside it."
        except NothingToScore:
            pass
        else:
            first = np.cumsum(np.append(0, history.answered))[history.offsets[:-1]]
            student = pd.Index(log.student_ids).get_indexer(scored.student.cat.categories)[scored.student.cat.codes]
            rows = np.flatnonzero(history.answered)[first[student] + scored.position]
            self._scored = scored.set_axis(rows)

    def judge(self, rows: RowMask) -> Quality:
        """The quality on these rows of the log."""
        scored = self._scored[rows[self._scored.index.to_numpy(np.int64)]]
        if len(scored):
            return _judge(scored)
        if self._obstacle:
            reason = self._obstacle
        elif (self._scorable & rows).any():
            reason = (
                "The model has learnt from every answer here that could test it, so they cannot show how good it is. "
                "A report on newer answers will."
            )
        else:
            reason = (
                "There is too little here to test the model on. A student's first answer is never used for that, "
                f"nor a student with fewer than {MIN_ANSWERS} answers."
            )
        return Quality([Verdict("unsure", reason)])


def _judge(scored: pd.DataFrame) -> Quality:
    def metrics_of(rows: pd.DataFrame) -> Metrics:
        return measure(rows.correct.to_numpy(), rows.p_correct.to_numpy())

    metrics, correct = metrics_of(scored), scored.correct.to_numpy()
    bands = scored.groupby(np.minimum(scored.p_correct * 10 // 1, 9))
    points = bands[["p_correct", "correct"]].mean()[bands.size() >= 20]  # a smaller band's share is mostly noise
    names = [f"{low} or more" if high == np.inf else f"{low} to {high - 1}" for low, high in pairwise(_HISTORY_BANDS)]
    lengths = scored.groupby(pd.cut(scored.position, _HISTORY_BANDS, right=False, labels=names), observed=True)
    return Quality(
        verdicts=[_ranking(scored, metrics), _calibration(scored, metrics, bands.size().to_numpy())],
        metrics=metrics,
        students=scored.student.nunique(),
        baselines={name: auc(correct, scored[key].to_numpy()) for key, name in _baselines(scored).items()},
        calibration=(100 * points.to_numpy(float)).round(1).tolist(),
        by_history=[(name, metrics_of(rows)) for name, rows in lengths if len(rows) >= _FEWEST_ANSWERS],
    )


def _baselines(scored: pd.DataFrame) -> dict[str, str]:
    """Those that rank the answers at all. A model from `init` has no averages, and to beat none is no merit."""
    return {key: name for key, name in _BASELINES.items() if key in scored and scored[key].nunique() > 1}


def _ranking(scored: pd.DataFrame, metrics: Metrics) -> Verdict:
    if metrics.auc is None:
        return Verdict(
            "unsure", "The answers that tested the model were all right or all wrong, so it had none to rank."
        )
    if len(scored) < _FEWEST_ANSWERS:
        return Verdict("unsure", "These answers are too few to show how well the model tells right from wrong.")
    if metrics.auc < _WEAK_AUC:
        return Verdict(
            "bad", "At telling these right answers from wrong ones, the model is little or no better than a guess."
        )
    compared = {
        name: _compare(scored, key)
        for key, name in _baselines(scored).items()
        if not np.array_equal(scored[key], scored.p_correct)  # the model may be Elo itself
    }
    phrases = [
        f"{words} {' and '.join(names)}"
        for sign, words in ((1, "better than"), (0, "not clearly different from"), (-1, "worse than"))
        if (names := [name for name, found in compared.items() if found == sign])
    ]
    text = f"At telling right answers from wrong ones, the model is {', and '.join(phrases) or 'better than a guess'}."
    if -1 in compared.values():
        return Verdict("bad", text)
    return Verdict("unsure" if compared.get(_BASELINES["p_baseline"]) == 0 else "good", text)


def _compare(scored: pd.DataFrame, baseline: str) -> int:
    """1 or -1 if the model's AUC is clearly above or below the baseline's, else 0: DeLong's test, by student."""
    right, chances = scored.correct.to_numpy() == 1, scored[["p_correct", baseline]]
    alike = np.where(right, right.sum(), (~right).sum())
    below = (chances.rank() - chances.groupby(right).rank()).to_numpy()  # answers of the other outcome ranked lower
    lead = (below[:, 0] - below[:, 1]) / (len(right) - alike) * np.where(right, 1, -1)
    gap = lead[right].mean()
    influence = (lead - gap) / alike
    variance = max((influence**2).sum(), (np.bincount(scored.student.cat.codes, influence) ** 2).sum())
    return int(np.sign(gap)) if abs(gap) > max(_CLEAR_GAP, 2 * np.sqrt(variance)) else 0


def _calibration(scored: pd.DataFrame, metrics: Metrics, band_sizes: np.ndarray) -> Verdict:
    error, chance = metrics.calibration_error, scored.p_correct.to_numpy(float)
    points = f"{100 * error:.1f} points"
    # Even honest chances miss in each band, by a half-normal amount. Luck reaches 3 deviations above the sum's mean.
    variances = np.mean(chance * (1 - chance)) * band_sizes / len(scored) ** 2
    luck = np.sqrt(2 / np.pi * variances).sum() + 3 * np.sqrt((1 - 2 / np.pi) * variances.sum())
    if error <= _HONEST and len(scored) >= _FEWEST_ANSWERS:
        return Verdict("good", f"Its chances come true, to within {points} on average.")
    if error <= max(luck, _HONEST):
        return Verdict("unsure", f"Its chances are {points} off, but the answers are too few to rule out luck.")
    excess = chance.mean() - scored.correct.mean()
    lean = f", mostly too {'high' if excess > 0 else 'low'}" if abs(excess) > error / 2 else ""
    advice = "Do not take its percentages at face value until it has been updated or trained again."
    return Verdict("bad", f"Its chances are {points} off on average{lean}. {advice}")

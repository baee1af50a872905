"""Scores for groups of answers: by a column of the log, by concept, by length of history, or by kind of question."""

from dataclasses import asdict
from itertools import pairwise

import numpy as np
import pandas as pd

from sparsekt.data.history import UNKNOWN, History
from sparsekt.data.log import NONE, Log, RowMask
from sparsekt.errors import InputError
from sparsekt.evaluation.bootstrap import resampled_aucs
from sparsekt.metrics import measure
from sparsekt.models.classical.averages import Averages
from sparsekt.reading.cells.own_columns import text_column

CONCEPT, HISTORY, SEEN = "concept", "history", "seen"
MAX_GROUPS = 10_000
# Resampling fewer students gives too narrow an interval, and with fewer of either outcome it spans over ± 0.1.
_ENOUGH_STUDENTS, _ENOUGH_OF_EACH_OUTCOME = 10, 30
_HISTORY_BANDS = np.array([1, 5, 10, 20, 50, 100, 200, 500])


def scores_by(
    by: str, answers: pd.DataFrame, log: Log, history: History, scored: RowMask, counts: Averages
) -> pd.DataFrame:
    """The frame of `Evaluation.groups`. `answers` are the `scored` rows, and `counts` those of training."""
    rows = np.arange(len(answers))
    if by.lower() in (CONCEPT, "concepts") and len(log.concept_ids):  # an answer counts for each of its concepts
        named = log.concept_sets[log.concept_set[scored]]
        rows, labels = np.nonzero(named != NONE)[0], pd.Categorical.from_codes(named[named != NONE], log.concept_ids)
    elif by.lower() == HISTORY:
        names = [f"{low}–{high - 1}" for low, high in pairwise(_HISTORY_BANDS)]
        band = np.searchsorted(_HISTORY_BANDS, history.position[scored], "right") - 1
        labels = pd.Categorical.from_codes(band, [*names, f"{_HISTORY_BANDS[-1]}+"])
    elif by.lower() == SEEN:
        question = history.question[scored]
        is_seen = (question != UNKNOWN) & (counts.tables["questions"][question, 0] > 0)
        if not len(log.question_ids):
            raise InputError(f"{log.source.name} has no questions, to tell seen ones from unseen.")
        labels = pd.Categorical.from_codes((~is_seen).astype(int), ["seen", "unseen"])
    else:
        labels = text_column(log, by, [CONCEPT, HISTORY, SEEN])[scored]
    groups = answers.iloc[rows].groupby(labels, observed=True)
    if groups.ngroups > MAX_GROUPS:
        raise InputError(f"{by!r} makes {groups.ngroups:,} groups, and the limit is {MAX_GROUPS:,}.")
    return pd.DataFrame([{"group": label} | _scores(group) for label, group in groups])


def _scores(answers: pd.DataFrame) -> dict[str, object]:
    scores, students = measure(answers.correct.to_numpy(), answers.p_correct.to_numpy()), answers.student.nunique()
    too_small = students < _ENOUGH_STUDENTS or np.bincount(answers.correct, minlength=2).min() < _ENOUGH_OF_EACH_OUTCOME
    low, high = (np.nan, np.nan) if too_small else np.nanquantile(resampled_aucs(answers)[1:], [0.025, 0.975])
    first = {"students": students, "scored": scores.scored, "auc": scores.auc, "low": low, "high": high}
    rates = {"correct_rate": answers.correct.mean(), "predicted_rate": float(answers.p_correct.mean())}
    return first | asdict(scores) | rates | {"too_small": bool(too_small)}

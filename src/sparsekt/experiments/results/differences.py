"""Whether one model's AUC differs from another's by more than the choice of test students explains."""

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from sparsekt.evaluation.bootstrap import resampled_aucs
from sparsekt.experiments.runs import PREDICTIONS

LEVEL = 0.05  # the chance of any false win or loss in a whole table
_COLUMNS = ["dataset", "model", "reference", "folds", "difference", "low", "high", "p_value"]


def differences(done: pd.DataFrame, reference: str) -> pd.DataFrame:
    """Each model's mean AUC less the reference's, over the runs that both finished, with a 95% bootstrap interval.

    `done` has a row for each run, with its `folder`. Students are resampled alike for every model. The interval
    leaves out the chance in training. `p_holm` is the two-sided p-value after Holm's correction for all the rows.
    """
    rows = []
    for dataset, runs in done.groupby("dataset", sort=False):
        if reference not in set(runs.model) or runs.model.nunique() == 1:
            continue
        aucs: dict[str, dict[tuple[int, int], np.ndarray]] = {model: {} for model in runs.model}
        students: dict[tuple[int, int], set[str]] = {}  # by fold and seed
        for run in runs.itertuples():
            answers = pd.read_parquet(run.folder / PREDICTIONS)
            aucs[run.model][run.fold, run.seed] = resampled_aucs(answers)
            students[run.fold, run.seed] = set(answers.student.unique())
        theirs = aucs.pop(reference)
        for model, own in aucs.items():
            if shared := sorted(own.keys() & theirs.keys()):
                gaps = np.mean([own[each] - theirs[each] for each in shared], axis=0)
                folds, tested = {fold for fold, _ in shared}, set().union(*(students[each] for each in shared))
                rows.append([dataset, model, reference, len(folds), gaps[0], *t_test(gaps, len(tested))])
    frame = pd.DataFrame(rows, columns=_COLUMNS)
    frame["p_holm"] = holm(frame.p_value.to_numpy(float))
    frame["verdict"] = np.where(frame.p_holm < LEVEL, np.where(frame.difference > 0, "win", "loss"), "tie")
    return frame


def t_test(gaps: np.ndarray, students: int) -> tuple[float, float, float]:
    """The 95% interval and two-sided p-value of `gaps[0]`, whose resamples are the other gaps.

    By Student's t, as the resamples' own quantiles are too narrow with the few test students of a class, and cannot
    give a p-value under one in a thousand, which a large table needs.
    """
    if students < 2:
        return np.nan, np.nan, 1.0
    gap, freedom = gaps[0], students - 1
    error = np.nanstd(gaps[1:]) * np.sqrt(students / freedom)
    margin = stdtrit(freedom, 1 - LEVEL / 2) * error
    return gap - margin, gap + margin, 2 * stdtr(freedom, -abs(gap) / max(error, 1e-12))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's (1979) step-down correction: the smallest is multiplied by their number, the next by one less."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected[np.argsort(order)]

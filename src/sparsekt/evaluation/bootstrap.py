"""How much an AUC owes to the choice of test students. Whole students are resampled, as their answers go together."""

import numpy as np
import pandas as pd

from sparsekt.kernels.cpu.compiling import cached

RESAMPLES = 1000
_DRAWS_AT_ONCE = 1 << 17


def resampled_aucs(answers: pd.DataFrame) -> np.ndarray:
    """The AUC as it is, then in each resample. The same students always get the same resamples."""
    student, ids = pd.factorize(answers.student)
    rng, copies = np.random.default_rng(0), np.ones((1 + RESAMPLES, len(ids)), np.uint8)
    for some in np.array_split(copies[1:], min(RESAMPLES, 1 + copies.size // _DRAWS_AT_ONCE)):
        cells = rng.integers(len(ids), size=some.shape) + len(ids) * np.arange(len(some))[:, None]
        some[:] = np.bincount(cells.ravel(), minlength=some.size).reshape(some.shape)
    order = np.argsort(answers.p_correct.to_numpy())
    return _weighted_aucs(
        answers.p_correct.to_numpy()[order], answers.correct.to_numpy()[order], student[order], copies.T.copy()
    )


@cached
def _weighted_aucs(probability: np.ndarray, correct: np.ndarray, student: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """From answers in order of probability, each counted as often as its student was drawn."""
    beaten, rights, wrongs = np.zeros((3, copies.shape[1]))
    tied = np.zeros((2, copies.shape[1]))  # wrong and right answers at the current probability
    for row in range(len(probability)):
        counts, drawn = tied[correct[row]], copies[student[row]]
        for resample in range(len(counts)):
            counts[resample] += drawn[resample]
        if row + 1 == len(probability) or probability[row + 1] > probability[row]:
            for resample in range(len(counts)):
                beaten[resample] += tied[1, resample] * (wrongs[resample] + tied[0, resample] / 2)
                wrongs[resample] += tied[0, resample]
                rights[resample] += tied[1, resample]
            tied[:] = 0
    return beaten / (rights * wrongs)

"""Replaying a log as it happened, a period at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from sparsekt.data.log import Log, RowMask
from sparsekt.errors import InputError, option
from sparsekt.evaluation.protocols import require_times

_SECONDS = {"min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}


@dataclass(frozen=True)
class Replay:
    """Each period's answers test a model that has been updated with earlier periods only."""

    period: float  # seconds. Periods start at its multiples, so that days start at midnight UTC.

    @classmethod
    def every(cls, period: str | timedelta) -> "Replay":
        """From a period such as "1d", "12h" or "1w"."""
        seconds = period.total_seconds() if isinstance(period, timedelta) else _seconds(str(period))
        if seconds < 60:
            raise InputError(
                f"{option('update_every')} takes a minute or more, such as 30min, 6h, 1d or 1w, not {period!r}."
            )
        return cls(seconds)

    def periods(self, log: Log, rows: RowMask) -> Iterator[RowMask]:
        """The marked rows of each period that has any, in order. One without a time goes with the row before it."""
        time = pd.Series(require_times(log)).groupby(log.by_row(np.arange(len(log.student_ids))))
        number = np.nan_to_num(time.ffill().to_numpy() // self.period, nan=-np.inf)
        return (rows & (number == each) for each in np.unique(number[rows]))


def _seconds(period: str) -> float:
    """0 for text that is no period."""
    found = re.fullmatch(r"(\d*\.?\d+) *(min|h|d|w)[a-z]*", period.strip().lower())
    return float(found[1]) * _SECONDS[found[2]] if found else 0

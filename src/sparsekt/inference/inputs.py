"""How rows reach a trained predictor. Logs and live students both go through here, and so agree."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sparsekt.data.history import History
from sparsekt.data.log import Log
from sparsekt.data.schema import DURATION, STANDARD, STARTED, TIMESTAMP, Column
from sparsekt.data.vocabulary import Sizes, Vocabulary
from sparsekt.errors import InputError
from sparsekt.reading.cells.own_columns import with_columns


@dataclass(frozen=True)
class Inputs:
    vocabulary: Vocabulary
    sizes: Sizes  # the predictor's, which may leave out the question bank's ids
    columns: tuple[Column, ...]  # those that training had. A predictor would not know what to make of another.
    stamped: str | None = None  # what a timestamp marked in training, as in `ReadOptions`

    @cached_property
    def accepted(self) -> tuple[Column, ...]:
        """The columns that a live row may have: the standard ones, and any that the predictor reads."""
        return tuple(dict.fromkeys([*STANDARD.values(), *self.columns]))

    def encode(self, log: Log) -> History:
        log = with_columns(log, self.columns)
        for column in self.columns:
            if column.name not in log.columns and column.name not in STANDARD:
                raise InputError(f"The model reads the column {column.name!r}, and {log.source.name} has none.")
        return self.complete(self.vocabulary.encode(log, self.sizes, self.columns))

    def complete(self, history: History) -> History:
        """With every column, and with each row's start wherever that follows from its other times."""
        columns = history.columns
        if tuple(columns) != self.columns:
            empty = np.broadcast_to(np.nan, len(history))
            columns = {column: columns.get(column, empty) for column in self.columns}
        if STARTED in columns and TIMESTAMP in columns:
            working = {"shown": 0.0, "answered": columns.get(DURATION, np.nan)}.get(self.stamped or "", np.nan)
            implied = columns[TIMESTAMP] - np.where(history.answered, working, 0)  # a question to come is being asked
            columns = columns | {STARTED: np.where(np.isnan(columns[STARTED]), implied, columns[STARTED])}
        return history if columns is history.columns else replace(history, columns=columns)

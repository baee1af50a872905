"""A live student that follows the store."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from sparsekt.api.student import Student
from sparsekt.data.log import UNANSWERED
from sparsekt.inference.live import LiveHistory
from sparsekt.inference.model_file import TrainedModel
from sparsekt.server.lanes import QUICK
from sparsekt.store.rows import as_items
from sparsekt.store.tables import Row

_LEEWAY = 64  # answers. A later answer may be late by so many more than this one, and still find the kept state.
_BYTES_PER_STUDENT, _BYTES_PER_ANSWER = 8000, 400  # of Python's objects, as measured


class StoredStudent(Student):
    """Once an answer has come late, it also keeps an earlier state, so that the next costs only its lateness."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__(model)
        self.last_row: Row | None = None
        self._earlier: LiveHistory | None = None
        self._has_predicted, self._text_bytes = False, 0

    def __len__(self) -> int:
        return len(self._timeline.answers)

    def take_in(self, rows: Sequence[Row]) -> None:
        """The rows that arrived after `last_row`."""
        self._timeline.unchanged = len(self)
        self.observe_items(as_items(rows, self._model.inputs.columns, self._model.reading))
        if self._earlier and self._earlier.count > self._timeline.unchanged:
            self._earlier = None
        self._text_bytes += sum(len(row.question or "") + len(row.concepts or "") for row in rows)
        self.last_row = rows[-1] if rows else self.last_row

    def is_past(self, moment: float) -> bool:
        """Whether some answer came after this moment."""
        return self._timeline.until(moment) < len(self)

    def backlog(self) -> int:
        """How many answers the predictor must take in before it can predict the next."""
        kept = self._live or self._earlier
        return len(self) - (kept.count if kept else 0)

    def count_bytes(self) -> int:
        kept = [(each.state, each.arrays()) for each in (self._live, self._earlier) if each]
        return (
            _BYTES_PER_STUDENT + _BYTES_PER_ANSWER * len(self) + self._text_bytes + _array_bytes([kept, self._levels])
        )

    def _after(self, count: int, earlier: LiveHistory | None = None) -> LiveHistory:
        starts_again = self._has_predicted and not earlier and not (self._live and self._live.count <= count)
        if starts_again and count > QUICK:
            earlier = self._settle(count).copy()
        self._has_predicted = True
        return super()._after(count, earlier)

    def _settle(self, count: int) -> LiveHistory:
        """The earlier state, moved to a little before so many answers."""
        predictor, answers = self._model.predictor, self._timeline.answers
        if not self._earlier or self._earlier.count > count:
            self._earlier = LiveHistory(self._model.inputs, predictor.new_state())
        if count - self._earlier.count > 2 * _LEEWAY:
            self._earlier.extend(answers[self._earlier.count : count - _LEEWAY])
            # A predictor takes answers into its state when it is asked for a prediction.
            probe = answers[0]._replace(correct=UNANSWERED, values={})
            self._earlier.predict_items(predictor, [probe])
        return self._earlier


def _array_bytes(data: object) -> int:
    """Of all the arrays in plain data, such as a predictor's state."""
    if isinstance(data, np.ndarray | torch.Tensor):
        return data.nbytes
    if isinstance(data, list | tuple):
        return sum(map(_array_bytes, data))
    fields = data if isinstance(data, dict) else getattr(data, "__dict__", {})
    return sum(map(_array_bytes, fields.values()))

"""What "prediction" means everywhere: each row from as many of its student's earlier answers as the model takes."""

import numpy as np
from numpy.typing import NDArray

from sparsekt.data.history import History
from sparsekt.data.log import RowMask, count_by_student
from sparsekt.inference.parts import by_parts
from sparsekt.models.predictor import Predictor


def predict(predictor: Predictor, history: History, wanted: RowMask) -> NDArray[np.float32]:
    """The chance of a right answer in each wanted row."""
    predictor = predictor.for_scoring(history, wanted)

    def predict_part(first: int, part: History) -> np.ndarray:
        rows = wanted[history.offsets[first] :][: len(part)]
        if not rows.all():  # leave out the students of whom nothing is wanted
            needed = part.by_row(count_by_student(part.offsets, rows) > 0)
            part, rows = part.subset(needed), rows[needed]
        return predictor.predict(part, rows) if len(part) else np.empty(0)

    return np.concatenate(list(by_parts(predictor, history, predict_part)), dtype=np.float32)

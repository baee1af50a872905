"""Which earlier answers one prediction rests on."""

import numpy as np
import torch
from numpy.typing import NDArray

from sparsekt.data.history import History
from sparsekt.data.sequences import CHUNK, windows
from sparsekt.models.base import Model
from sparsekt.training.device import IN_USE, short_of_memory
from sparsekt.training.scoring import batches, predict

Floats = NDArray[np.float64]


@torch.inference_mode()
@short_of_memory(IN_USE)
def attention_and_flips(model: Model, history: History) -> tuple[float, NDArray[np.int64], Floats, Floats]:
    """For one student's answers and then one unanswered row: its prediction, and the rows that attention kept,
    with their weights and the prediction had each gone the other way.
    """
    answers = len(history) - 1
    ((batch, _),) = batches(model, model.annotate(history), windows(history, ~history.answered, model.context))
    by_head = model.attention_weights(batch)
    if by_head is None:
        weights = np.full(min(answers, CHUNK - 1), np.nan)
    else:
        weights = by_head[0, :, 1:].cpu().double().mean(0).numpy()
    latest_first = np.flatnonzero(weights != 0)
    kept = answers - 1 - latest_first

    # One copy of the student as they are, then one for each flip.
    copies = history.take(np.tile(np.arange(len(history)), len(kept) + 1), np.full(len(kept) + 1, len(history)))
    copies.correct[copies.offsets[1:-1] + kept] ^= 1
    chances = predict(model, copies, ~copies.answered).astype(np.float64)
    return float(chances[0]), kept, weights[latest_first], chances[1:]

"""Running a network over a history, a bounded number of rows at a time."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsekt.data.batch import Batch, make_batch
from sparsekt.data.history import History
from sparsekt.data.log import RowMask
from sparsekt.data.sequences import Indices, Sequences, windows
from sparsekt.kernels.cpu.buffers import reusing_buffers
from sparsekt.models.base import Model

_LARGER_ON_A_GPU = 8  # for fewer launches


def batches(model: Model, history: History, plans: Iterable[Sequences]) -> Iterator[tuple[Batch, Indices]]:
    """Each batch, with the history's row behind each of its asked rows."""
    device = model.device
    for sequences in plans:
        for group in sequences.groups(model.scoring_rows * (1 if device.type == "cpu" else _LARGER_ON_A_GPU)):
            rows, asked = group.rows()
            yield make_batch(history, group).to(device), rows[asked]


@torch.inference_mode()
@reusing_buffers()
def run_network(model: Model, history: History, plans: Iterable[Sequences]) -> NDArray[np.float32]:
    """The chance of a right answer in each row of an annotated history, or NaN if no sequence asks for it."""
    probability = np.full(len(history), np.nan, np.float32)
    for batch, rows in batches(model, history, plans):
        probability[rows] = chances_of(model(batch))
    return probability


def predict_rows(model: Model, history: History, wanted: RowMask, context: int | None) -> NDArray[np.floating]:
    """The chance of a right answer in the wanted rows of an annotated history, each from its own `context`."""
    if (logits := model.logits_at_once(history, wanted)) is not None:
        return chances_of(logits).astype(np.float32)
    return run_network(model, history, windows(history, wanted, context))[wanted]


def chances_of(logits: Tensor) -> NDArray[np.float64]:
    return logits.cpu().double().sigmoid().numpy()

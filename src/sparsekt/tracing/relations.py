"""Which earlier concepts a model attends to when it predicts each later one."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsekt.data.batch import Batch
from sparsekt.data.history import History
from sparsekt.data.sequences import windows
from sparsekt.errors import InputError
from sparsekt.models.base import Model
from sparsekt.training.device import IN_USE, short_of_memory
from sparsekt.training.scoring import batches

MAX_CONCEPTS = 1000  # in the matrix: the most frequent ones


class NoAttention(InputError):
    pass


def most_frequent(history: History) -> NDArray[np.int64]:
    """The known concepts that the history has, most frequent first."""
    sets, uses = history.concept_sets, np.bincount(history.concept_set, minlength=len(history.concept_sets))
    counts = np.bincount(sets[sets > 0], uses[np.nonzero(sets > 0)[0]])
    return np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MAX_CONCEPTS)]


@torch.inference_mode()
@short_of_memory(IN_USE)
def sum_attention(model: Model, history: History, concepts: NDArray[np.int64]) -> NDArray[np.float64]:
    """(2, earlier, later): the last block's weights, and what they would be if spread evenly over the range.

    Weights are averaged over heads. A question with several concepts shares its weight among them.
    """
    place = torch.full((model.sizes.concepts + 1,), len(concepts))  # other concepts, and padding, go last
    place[concepts] = torch.arange(len(concepts))
    sums = torch.zeros(2, len(concepts) + 1, len(concepts) + 1, dtype=torch.float64)
    for batch, _ in batches(model, model.annotate(history), windows(history, history.answered, model.context)):
        by_head = model.attention_weights(batch)
        if by_head is None:
            raise NoAttention(f"{model.name} has no attention over earlier answers, so it has no relations.")
        weights, batch = by_head.mean(1)[:, 1:].cpu(), batch.to(torch.device("cpu"))
        seen = torch.arange(weights.shape[1]) < batch.at_asked(batch.position)[:, None]
        for total, weight in zip(sums, (weights, seen / seen.sum(1, keepdim=True).clamp(min=1)), strict=True):
            _add_pairs(total, weight, batch, place)
    return sums[:, :-1, :-1].mT.numpy()


def _add_pairs(total: Tensor, weights: Tensor, batch: Batch, place: Tensor) -> None:
    """`total` is (later, earlier). `weights` is (asked, distance − 1)."""
    named = batch.concepts >= 0
    columns, shares = place[batch.concepts].T, (named / named.sum(1, keepdim=True)).T  # (most, rows)
    keys = (batch.at_asked(batch.previous)[:, None] - torch.arange(weights.shape[1])).clamp(min=0)
    by_earlier = weights.new_zeros(len(weights), len(total))
    for column, share in zip(columns, shares, strict=True):
        by_earlier.scatter_add_(1, column[keys], weights * share[keys])
    for column, share in zip(columns, shares, strict=True):
        total.index_add_(0, batch.at_asked(column), by_earlier.double() * batch.at_asked(share)[:, None])

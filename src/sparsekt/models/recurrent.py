"""The layers that the recurrent models share."""

import torch
from torch import Tensor, nn

from sparsekt.data.history import UNKNOWN
from sparsekt.kernels.dense import embed
from sparsekt.kernels.recurrent import recur
from sparsekt.models.layers import Linear, Rows, dense, uniform

LSTM, GRU = 4, 3  # gates


class Recurrent(nn.Module):
    """An LSTM or a GRU over packed sequences. With `inputs` None, the caller projects the input itself."""

    def __init__(self, gates: int, inputs: int | None, width: int) -> None:
        super().__init__()
        self.input = None if inputs is None else Linear(inputs, gates * width).start_from(width**-0.5)
        self.hidden = uniform(width + 1, gates * width, bound=width**-0.5)  # the last row is the bias

    def project(self, x: Rows) -> Tensor:
        return self.input(x) if self.input else dense(x)

    def forward(self, x: Rows, offsets: Tensor, state: Tensor | None = None) -> Tensor:
        """h after each row."""
        return recur(self.project(x), self.hidden, offsets, state)[0]


class ConceptOutputs(nn.Module):
    """A linear layer with one logit per concept, of which only those asked for are computed."""

    def __init__(self, width: int, concepts: int) -> None:
        super().__init__()
        self.weight = uniform(concepts, width, bound=width**-0.5)
        self.bias = uniform(concepts, 1, bound=width**-0.5)
        nn.init.zeros_(self.weight[UNKNOWN])  # a small log trains it too little to outgrow a random start

    def forward(self, state: Tensor, concepts: Tensor) -> Tensor:
        return concept_logits(state, concepts, self.weight, self.bias)


def concept_logits(state: Tensor, concepts: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """state · weight[concept] + bias[concept], for (rows, most) concepts, as one logit a row."""
    named = concepts >= 0
    if concepts.shape[1] > 1:
        state = embed(state, named.nonzero()[:, 0])
    logits = torch.linalg.vecdot(state, embed(weight, concepts[named]))
    return average_logits(logits if bias is None else logits + embed(bias, concepts[named])[:, 0], named)


def average_logits(logits: Tensor, named: Tensor) -> Tensor:
    """The logit of each row's mean probability. `logits` has one entry for each true cell of `named`."""
    if named.shape[1] == 1:
        return logits
    padded = logits.new_zeros(named.shape).masked_scatter(named, logits)
    right, wrong = (nn.functional.logsigmoid(x).masked_fill(~named, -torch.inf) for x in (padded, -padded))
    return right.logsumexp(1) - wrong.logsumexp(1)

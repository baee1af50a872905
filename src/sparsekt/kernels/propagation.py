"""GKT's recurrence: each answer sends messages over the concept graph, and every concept's state takes a step."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from sparsekt.kernels.choice import uses_numba
from sparsekt.kernels.cpu.propagation import Propagation
from sparsekt.kernels.recurrent import gru_cell
from sparsekt.kernels.steps import Steps


class GraphWeights(NamedTuple):
    """There are three message networks: along edges, against them, and to the answered concept itself.

    Layers are (inputs + 1, outputs), with the bias last; d is the width.
    """

    node: Tensor  # (concepts, 2d) the receiver's embedding, through the first two networks' first layers
    source: Tensor  # (d + 1, 3d) the first layers, on the answered concept's state
    state: Tensor  # (d + 1, 5d) the first two on the receiver's state, then the GRU's layer on it
    second: Tensor  # (3, d + 1, d)
    norm: Tensor  # (3, 2, d) each network's closing scale and shift
    gate: Tensor  # (d + 1, 2d) erase, then add
    strength: Tensor  # (concepts,) of the gate
    update: Tensor  # (d + 1, 3d) the GRU's layer on the message


def propagate(
    drive: Tensor,  # (rows, 3d) the interaction's embedding, through the first layers
    concepts: Tensor,  # (rows, most) padded with -1
    answered: Tensor,  # (rows,) other rows only read
    offsets: Tensor,
    graph: Tensor,  # (2, concepts, concepts) the adjacency matrix and its transpose
    weights: GraphWeights,
    dropout: float = 0.0,
    longest: int | None = None,  # see `Steps`
) -> tuple[Tensor, Tensor]:
    """The state of each row's concepts before it, (rows, most, d), and the moments of each network's output.

    Those are (3, 2, d): the mean and mean square before the norm. Several concepts act as their average.
    """
    if uses_numba(drive):
        return Propagation.apply(drive, concepts, answered, offsets, graph, dropout, *weights)
    nodes, width = len(weights.node), weights.second.shape[-1]
    states = drive.new_zeros(len(offsets) - 1, nodes, width)
    steps, reads, moments = Steps(offsets, len(drive), longest), [], drive.new_zeros(3, 2, width)
    for driven, asked, counts in steps.split(drive, concepts, answered[:, None, None]):
        h = states[: len(driven)]
        chosen = (asked[..., None] == torch.arange(nodes, device=h.device)).to(h.dtype)  # (running, most, nodes)
        reads.append(chosen @ h)
        share = chosen.sum(1) / chosen.sum((1, 2))[:, None]

        source = (driven[:, None] + _affine(share[:, None] @ h, weights.source)).expand(-1, nodes, -1)
        receiver, hidden = _affine(h, weights.state).split([2 * width, 3 * width], -1)
        first = source + functional.pad(receiver + weights.node, (0, width))
        first = functional.dropout(first.relu(), dropout).unflatten(-1, (3, width)).permute(2, 0, 1, 3)
        second = torch.stack([_affine(x, layer) for x, layer in zip(first, weights.second, strict=True)]).relu()
        along, against, own = second * weights.norm[:, 0, None, None] + weights.norm[:, 1, None, None]
        edges = (share @ graph)[..., None]
        message = torch.where(share[..., None] > 0, own, edges[0] * along + edges[1] * against)

        erase, add = _affine(message, weights.gate).chunk(2, -1)
        message = message + weights.strength[:, None] * (add.tanh() - message * erase.sigmoid())
        after = gru_cell(_affine(message, weights.update), hidden, h)
        states = torch.where(counts, after, h)
        used = second.detach() * counts
        moments += torch.stack([used, used.square()], 1).mean(3).sum(2)
    return steps.join(reads), moments / answered.sum().clamp(min=1)


def _affine(x: Tensor, layer: Tensor) -> Tensor:
    return x @ layer[:-1] + layer[-1]

"""GKT's recurrence, one student at a time. The backward pass replays each step from the states saved before it.

A scratch row holds everything about one concept, in blocks one width wide. An extra last row holds the answered
concept's message to itself, and what the step sends to all concepts.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparsekt.kernels.cpu.buffers import empty
from sparsekt.kernels.cpu.cells import (
    add,
    add_first,
    affine,
    affine_backward,
    copy,
    gru_cell,
    gru_cell_backward,
    longest_first,
    row_of,
    sigmoid,
    tanh,
)
from sparsekt.kernels.cpu.compiling import compiled
from sparsekt.kernels.cpu.launch import ABSENT, Array, aligned, draw_seed, kernel, parts_for, sum_parts
from sparsekt.kernels.cpu.product import Matrix, row_at, rows_from
from sparsekt.kernels.cpu.simd import (
    LANES,
    Pointer,
    address,
    advance,
    dropped,
    full,
    load_first,
    maximum,
    store_first,
    total,
    where,
)

# Where each quantity starts in a scratch row. The gradients' scratch has the same layout.
STATE, FIRST, HIDDEN, SECOND, MESSAGE, GATE, GATED, INPUT, CELL, BLOCKS = 0, 1, 3, 6, 9, 10, 12, 13, 16, 21
ALONG, AGAINST, SHARE = range(3)  # rows of `edges`


@compiled
def _block(work: Array, row: int, block: int) -> Matrix:
    return rows_from(work, row, block * (work.shape[1] // BLOCKS))


@compiled
def _find_edges(edges: Array, concepts: Array, graph: Array) -> None:
    """The weight of each network's message to each concept. The answered ones take only their own."""
    edges[:] = 0
    count = 0
    for concept in concepts:
        count += concept >= 0
    for concept in concepts[:count]:
        edges[SHARE, concept] += 1 / count
        for direction in (ALONG, AGAINST):
            add(row_at(edges, direction), row_at(graph[direction], concept), edges.shape[1], 1 / count)
    for concept in concepts[:count]:
        edges[ALONG, concept] = edges[AGAINST, concept] = 0


@compiled
def _step(work: Array, edges: Array, drive: Pointer, weights: tuple, dropout: float, seed: int) -> None:
    """Move the STATE block one answer on, leaving every value on the way."""
    node, source, state, second, norm, gate, strength, update = weights
    nodes, width = len(node), second.shape[2]
    sent = _block(work, nodes, FIRST)[0]
    work[nodes, :width] = 0
    for concept in range(nodes):
        if edges[SHARE, concept] > 0:
            add(row_at(work, nodes), row_at(work, concept), width, edges[SHARE, concept])
    affine(_block(work, nodes, FIRST), _block(work, nodes, STATE), source, 1)
    add(sent, drive, 3 * width, 1.0)
    affine(_block(work, 0, FIRST), _block(work, 0, STATE), state, nodes)
    for concept in range(nodes + 1):
        first, size = _block(work, concept, FIRST)[0], (2 if concept < nodes else 3) * width
        for at in range(0, size, LANES):
            value = load_first(sent, at, size - at)
            if concept < nodes:
                value += load_first(first, at, size - at) + load_first(row_at(node, concept), at, size - at)
            store_first(first, at, dropped(maximum(value, 0.0), dropout, seed, concept * 3 * width + at), size - at)
    for network in range(3):
        row, rows = (0, nodes) if network < 2 else (nodes, 1)
        affine(_block(work, row, SECOND + network), _block(work, row, FIRST + network), second[network], rows)

    for concept in range(nodes):
        for at in range(0, width, LANES):
            left, message = width - at, full(0.0)
            for network in range(3):
                weight = edges[network, concept] if network < 2 else edges[SHARE, concept] > 0
                output = load_first(_block(work, concept if network < 2 else nodes, SECOND + network)[0], at, left)
                scale = load_first(address(norm), 2 * network * width + at, left)
                shift = load_first(address(norm), (2 * network + 1) * width + at, left)
                message += weight * (maximum(output, 0.0) * scale + shift)
            store_first(_block(work, concept, MESSAGE)[0], at, message, left)
    affine(_block(work, 0, GATE), _block(work, 0, MESSAGE), gate, nodes)
    for concept in range(nodes):
        row = row_at(work, concept)
        for at in range(0, width, LANES):
            left = width - at
            message = load_first(row, MESSAGE * width + at, left)
            erase = sigmoid(load_first(row, GATE * width + at, left))
            added = tanh(load_first(row, (GATE + 1) * width + at, left))
            store_first(row, GATE * width + at, erase, left)
            store_first(row, (GATE + 1) * width + at, added, left)
            store_first(row, GATED * width + at, message + strength[concept] * (added - message * erase), left)
    affine(_block(work, 0, INPUT), _block(work, 0, GATED), update, nodes)
    for concept in range(nodes):
        row = row_at(work, concept)
        gru_cell(row, advance(row, INPUT * width), advance(row, HIDDEN * width), advance(row, CELL * width), width)


@compiled
def _step_backward(d_work: Array, work: Array, edges: Array, weights: tuple, d_weights: tuple, keep: float) -> None:
    """Move d_work's STATE block one answer back. `weights` has its layers transposed."""
    _, source, state, second, norm, gate, strength, update = weights
    d_node, d_source, d_state, d_second, d_norm, d_gate, d_strength, d_update = d_weights
    nodes, width = len(d_node), d_second.shape[2]
    d_work[nodes] = 0
    for concept in range(nodes):
        d_row, cell = row_at(d_work, concept), _block(work, concept, CELL)[0]
        gru_cell_backward(d_row, advance(d_row, INPUT * width), advance(d_row, HIDDEN * width), cell, width)
    layer = update, d_update
    affine_backward(_block(d_work, 0, GATED), _block(work, 0, GATED), _block(d_work, 0, INPUT), nodes, layer, False)
    for concept in range(nodes):
        row, d_row, by_strength = row_at(work, concept), row_at(d_work, concept), full(0.0)
        for at in range(0, width, LANES):
            left = width - at
            message, incoming = (
                load_first(row, MESSAGE * width + at, left),
                load_first(d_row, GATED * width + at, left),
            )
            erase, added = load_first(row, GATE * width + at, left), load_first(row, (GATE + 1) * width + at, left)
            by_strength += incoming * (added - message * erase)
            scaled = incoming * strength[concept]
            store_first(d_row, MESSAGE * width + at, incoming - scaled * erase, left)
            store_first(d_row, GATE * width + at, scaled * message * erase * (erase - 1.0), left)
            store_first(d_row, (GATE + 1) * width + at, scaled * (1.0 - added * added), left)
        d_strength[concept] += total(by_strength)
    layer = gate, d_gate
    affine_backward(_block(d_work, 0, MESSAGE), _block(work, 0, MESSAGE), _block(d_work, 0, GATE), nodes, layer, True)

    for network in range(3):
        for at in range(0, width, LANES):
            left, d_scale, d_shift = width - at, full(0.0), full(0.0)
            scale = load_first(address(norm), 2 * network * width + at, left)
            for concept in range(nodes):
                weight = edges[network, concept] if network < 2 else edges[SHARE, concept] > 0
                sender = concept if network < 2 else nodes
                output = maximum(load_first(_block(work, sender, SECOND + network)[0], at, left), 0.0)
                incoming = weight * load_first(_block(d_work, concept, MESSAGE)[0], at, left)
                d_scale, d_shift = d_scale + incoming * output, d_shift + incoming
                d_output = where(output > 0.0, (incoming if network < 2 else d_shift) * scale, 0.0)
                store_first(_block(d_work, sender, SECOND + network)[0], at, d_output, left)
            add_first(address(d_norm), 2 * network * width + at, d_scale, left)
            add_first(address(d_norm), (2 * network + 1) * width + at, d_shift, left)
        row, rows = (0, nodes) if network < 2 else (nodes, 1)
        d_first, first = _block(d_work, row, FIRST + network), _block(work, row, FIRST + network)
        layer = second[network], d_second[network]
        affine_backward(d_first, first, _block(d_work, row, SECOND + network), rows, layer, False)
        for concept in range(rows):
            for at in range(0, width, LANES):
                left, active = width - at, load_first(row_of(first, concept), at, width - at) > 0.0
                gradient = where(active, load_first(row_of(d_first, concept), at, left) * (1 / keep), 0.0)
                store_first(row_of(d_first, concept), at, gradient, left)
                if network < 2:
                    add_first(row_at(d_node, concept), network * width + at, gradient, left)
                    add_first(row_at(d_work, nodes), (FIRST + network) * width + at, gradient, left)

    before = _block(work, 0, CELL + 4)  # where the GRU kept the earlier state
    affine_backward(_block(d_work, 0, STATE), before, _block(d_work, 0, FIRST), nodes, (state, d_state), True)
    d_mean, mean = _block(d_work, nodes, STATE), _block(work, nodes, STATE)
    affine_backward(d_mean, mean, _block(d_work, nodes, FIRST), 1, (source, d_source), False)
    for concept in range(nodes):
        if edges[SHARE, concept] > 0:
            add(row_at(d_work, concept), d_mean[0], width, edges[SHARE, concept])


@compiled
def _add_moments(moments: Array, work: Array) -> None:
    nodes, width = len(work) - 1, moments.shape[2]
    for network in range(3):
        start, stop = (0, nodes) if network < 2 else (nodes, nodes + 1)
        for at in range(0, width, LANES):
            sums, squares = full(0.0), full(0.0)
            for row in range(start, stop):
                output = maximum(load_first(_block(work, row, SECOND + network)[0], at, width - at), 0.0)
                sums, squares = sums + output, squares + output * output
            add_first(address(moments), 2 * network * width + at, sums * (1 / (stop - start)), width - at)
            add_first(address(moments), (2 * network + 1) * width + at, squares * (1 / (stop - start)), width - at)


@kernel
def _forward(part: int, parts: int, inputs: tuple, weights: tuple, outputs: tuple) -> None:
    (drive, concepts, answered, offsets, order, graph, dropout, seed), (reads, states, moments) = inputs, outputs
    nodes, width = graph.shape[1], reads.shape[2]
    work, edges = aligned(nodes + 1, BLOCKS * width), np.empty((3, nodes), np.float32)
    for sequence in order[part::parts]:
        work[:, :width] = 0
        for row in range(offsets[sequence], offsets[sequence + 1]):
            for slot in range(concepts.shape[1]):
                if concepts[row, slot] >= 0:
                    copy(row_at(reads[row], slot), row_at(work, concepts[row, slot]), width)
            if answered[row]:
                for concept in range(states.shape[1]):
                    copy(advance(address(states), (row * nodes + concept) * width), row_at(work, concept), width)
                _find_edges(edges, concepts[row], graph)
                _step(work, edges, row_at(drive, row), weights, dropout, seed + row * 0x9E3779B1)
                _add_moments(moments[part], work)


@kernel
def _backward(part: int, parts: int, inputs: tuple, saved: tuple, gradients: tuple, d_weights: tuple) -> None:
    drive, concepts, answered, offsets, order, graph, dropout, seed = inputs
    (weights, transposed, states), (d_reads, d_drive), d = saved, gradients, d_weights
    mine = d[0][part], d[1][part], d[2][part], d[3][part], d[4][part], d[5][part], d[6][part], d[7][part]
    nodes, width = graph.shape[1], d_reads.shape[2]
    work, edges = aligned(nodes + 1, BLOCKS * width), np.empty((3, nodes), np.float32)
    d_work = np.empty_like(work)
    for sequence in order[part::parts]:
        d_work[:, :width] = 0
        for row in range(offsets[sequence + 1] - 1, offsets[sequence] - 1, -1):
            if answered[row]:
                for concept in range(nodes):
                    copy(row_at(work, concept), advance(address(states), (row * nodes + concept) * width), width)
                _find_edges(edges, concepts[row], graph)
                _step(work, edges, row_at(drive, row), weights, dropout, seed + row * 0x9E3779B1)
                _step_backward(d_work, work, edges, transposed, mine, 1 - dropout)
                copy(row_at(d_drive, row), _block(d_work, nodes, FIRST)[0], 3 * width)
            for slot in range(concepts.shape[1]):
                if concepts[row, slot] >= 0:
                    add(row_at(d_work, concepts[row, slot]), row_at(d_reads[row], slot), width, 1.0)


class Propagation(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        drive: Tensor,
        concepts: Tensor,
        answered: Tensor,
        offsets: Tensor,
        graph: Tensor,
        dropout: float,
        *weights: Tensor,
    ) -> tuple[Tensor, Tensor]:
        nodes, width = graph.shape[1], drive.shape[1] // 3
        states = ABSENT[3] if torch.is_inference_mode_enabled() else empty(len(drive), nodes, width)
        ctx.save_for_backward(drive, states, *weights)
        ctx.constants = (concepts, answered, offsets, longest_first(offsets), graph, float(dropout), draw_seed(dropout))
        ctx.parts = parts_for(12 * len(drive) * nodes * width**2)
        reads, moments = torch.zeros(*concepts.shape, width), torch.zeros(ctx.parts, 3, 2, width)
        _forward(ctx.parts, (drive, *ctx.constants), weights, (reads, states, moments))
        moments = sum_parts(moments) / answered.sum().clamp(min=1)
        ctx.mark_non_differentiable(moments)
        return reads, moments

    @staticmethod
    def backward(ctx: Any, d_reads: Tensor, _: Tensor) -> tuple:
        drive, states, *weights = ctx.saved_tensors
        node, source, state, second, norm, gate, strength, update = weights
        transposed = node, source.T, state.T, second.mT, norm, gate.T, strength, update.T
        d_drive, d_weights = torch.zeros(drive.shape), tuple(torch.zeros(ctx.parts, *x.shape) for x in weights)
        saved = tuple(weights), transposed, states
        _backward(ctx.parts, (drive, *ctx.constants), saved, (d_reads, d_drive), d_weights)
        return d_drive, *[None] * 5, *map(sum_parts, d_weights)

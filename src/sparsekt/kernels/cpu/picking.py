"""IEKT's roll-out, in which each step's picks decide the next state. The model's own `_step_through` defines it.

It has no backward pass: the picks are scored afterwards, all at once. Layers are as in `cells.py`.
"""

import numpy as np
import torch
from torch import Tensor

from sparsekt.kernels.cpu.cells import SAVED, affine, copy, gru_cell, longest_first, row_of, running_at
from sparsekt.kernels.cpu.compiling import compiled
from sparsekt.kernels.cpu.launch import Array, aligned, draw_seed, kernel, parts_for
from sparsekt.kernels.cpu.product import Matrix, row_at, rows_from
from sparsekt.kernels.cpu.simd import LANES, Pointer, advance, dropped, load_first, maximum, store_first

_GROUP = 128  # sequences that step together. The weights outgrow the cache, so each visit to them should serve many.
_CASES = 4  # 2 × the answer + the answer that was expected


@compiled
def _after_first(x: Matrix, spare: Matrix, layers: tuple, rows: int, dropout: float, seed: int) -> Matrix:
    """A network's outputs, from the sums of its first layer. It overwrites both matrices."""
    for number, layer in enumerate(layers):
        width, rate = len(layer) - 1, dropout if number == len(layers) - 1 else 0.0
        for row in range(rows):
            for at in range(0, width, LANES):
                active = maximum(load_first(row_of(x, row), at, width - at), 0.0)
                store_first(row_of(x, row), at, dropped(active, rate, seed, row * width + at), width - at)
        affine(spare, x, layer, rows)
        x, spare = spare, x
    return x


@compiled
def _pick(scores: Pointer, noise: Array) -> int:
    best = 0
    for level in range(len(noise)):
        if scores[level] + noise[level] > scores[best] + noise[best]:
            best = level
    return best


@compiled
def _join(out: Pointer, first: Pointer, first_width: int, second: Pointer, second_width: int) -> None:
    copy(out, first, first_width)
    copy(advance(out, first_width), second, second_width)


@kernel
def _roll(part: int, parts: int, plan: tuple, inputs: tuple, weights: tuple, outputs: tuple) -> None:
    (offsets, order, dropout, seed), (v, correct, previous, noise) = plan, inputs
    (cognitions, acquisitions), firsts, (before, predictor, after), (gru_input, gru_hidden) = weights
    (states, logits, cognition, acquisition), width = outputs, len(gru_hidden) - 1
    columns = max(12 * width, len(cognitions), len(acquisitions)) | LANES
    work, by_case, mine = aligned(3 * _GROUP, columns), np.empty(_GROUP, np.int64), order[part::parts]
    for first in range(0, len(mine), _GROUP):
        group = mine[first : first + _GROUP]
        given, sums, spare = rows_from(work, 0, 0), rows_from(work, _GROUP, 0), rows_from(work, 2 * _GROUP, 0)
        for step in range(offsets[group[0] + 1] - offsets[group[0]]):
            running, key = running_at(group, offsets, step), seed + (offsets[group[0]] + step) * 3 * 0x9E3779B1
            for lane in range(running):
                row = offsets[group[lane]] + step
                copy(row_at(states, row), row_at(states, previous[row]), width)
                _join(row_of(given, lane), row_at(v, row), 2 * width, row_at(states, row), width)
            affine(sums, given, firsts[0], running)
            scores = _after_first(sums, spare, before, running, dropout, key)

            for lane in range(running):
                row = offsets[group[lane]] + step
                cognition[row] = _pick(row_of(scores, lane), noise[0][row])
                _join(row_of(given, lane), row_at(states, row), width, row_at(v, row), 2 * width)
                copy(advance(row_of(given, lane), 3 * width), row_at(cognitions, cognition[row]), 2 * width)
            affine(sums, given, firsts[1], running)
            scores = _after_first(sums, spare, predictor, running, dropout, key + 0x9E3779B1)
            for lane in range(running):
                logits[offsets[group[lane]] + step] = row_of(scores, lane)[0]

            placed = 0
            for case in range(_CASES):
                start = placed
                for lane in range(running):
                    row = offsets[group[lane]] + step
                    if 2 * correct[row] + (logits[row] > 0) == case:
                        _join(row_of(given, placed), row_at(states, row), width, row_at(v, row), 2 * width)
                        by_case[placed], placed = row, placed + 1
                affine(rows_from(work, _GROUP + start, 0), rows_from(work, start, 0), firsts[2 + case], placed - start)
            scores = _after_first(sums, spare, after, running, dropout, key + 2 * 0x9E3779B1)

            for lane, row in enumerate(by_case[:running]):
                acquisition[row] = _pick(row_of(scores, lane), noise[1][row])
                asked, taken = row_at(v, row), row_at(acquisitions, acquisition[row])
                left, right = (asked, taken) if correct[row] else (taken, asked)
                _join(row_of(given, lane), left, 2 * width, right, 2 * width)
            affine(sums, given, gru_input, running)
            for lane, row in enumerate(by_case[:running]):
                copy(row_of(given, lane), row_at(states, row), width)
            affine(spare, given, gru_hidden, running)
            for lane, row in enumerate(by_case[:running]):
                unused = advance(row_of(given, lane), (12 - SAVED) * width)
                gru_cell(row_at(states, row), row_of(sums, lane), row_of(spare, lane), unused, width)


def roll_out(
    v: Tensor,  # (rows, 2 × width) the question
    correct: Tensor,
    previous: Tensor,  # (rows,) the row whose state each starts from, or -1
    offsets: Tensor,
    noise: tuple[Tensor, Tensor],  # (rows, levels) added to each policy's scores
    levels: tuple[Tensor, Tensor],  # (levels, 2 × width) the embeddings of cognition and of acquisition
    firsts: tuple[Tensor, ...],  # the first layers: of cognition, of the predictor, and of acquisition in each case
    others: tuple[tuple[Tensor, ...], ...],  # the three networks' other layers
    gru: tuple[Tensor, Tensor],  # its layers on the input and on the state
    dropout: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's logit and its two picks."""
    rows = len(v)
    outputs = v.new_zeros(rows + 1, v.shape[1] // 2), v.new_empty(rows), *torch.empty(2, rows, dtype=torch.long)
    plan = offsets, longest_first(offsets), float(dropout), draw_seed(dropout)
    inputs = v, correct, previous % (rows + 1), noise
    _roll(parts_for(rows * firsts[-1].numel()), plan, inputs, (levels, firsts, others, gru), outputs)
    return outputs[1], outputs[2], outputs[3]

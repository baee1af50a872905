"""The network outside training, as one compiled function: `describe`, `encode` and `predict` of `network`.

Layer by layer, a live step spends most of its time between layers, and a large log in moving rows through memory.
Here a block of rows passes through all layers while it is in the cache.

A *trace* has a row for each answer that later rows may attend to: its h, then each block's key and value.
"""

import math
from typing import Any

import numpy as np

from sparsekt.data.history import History
from sparsekt.kernels.cpu.cells import SAVED, add, copy, gru_cell, row_of
from sparsekt.kernels.cpu.compiling import cached, compiled
from sparsekt.kernels.cpu.launch import Array, parts_for, share
from sparsekt.kernels.cpu.product import Matrix, product, product_transposed, row_at, rows_from
from sparsekt.kernels.cpu.selection import ADAPTIVE, weigh
from sparsekt.kernels.cpu.simd import (
    LANES,
    Pointer,
    address,
    advance,
    any_lane,
    full,
    load,
    load_first,
    maximum,
    registers,
    store,
    store_first,
    total,
    where,
)
from sparsekt.kernels.cpu.threads import in_parallel
from sparsekt.kernels.cpu.tiles import into_lanes
from sparsekt.kernels.rules import EPSILON
from sparsekt.models.adaptive.columns import CONCEPT, OWN_ANSWER, QUESTION, SCALE, SUPPORT, SUPPORT_UNIT

Layer = tuple[Array, Array]  # a weight and a bias, or a norm's gain and shift

HALF_TRUST = 100  # an id's embedding counts for half once it has so many answers
READOUT_SCALE = 0.5  # a concept's readout is stored larger than it counts, so that Adam moves it more slowly
_BLOCK = 288  # rows
_WORK_PER_ROW = 1 << 12  # for `parts_for`: a part is worth a thread from 64 rows on
_PANEL = 64  # columns of one row's product whose sums stay in registers
_, _load_panel, _store_panel, _, _ = registers(_PANEL)


def weights_of(network: Any) -> tuple:
    """Views of a network's parameters, as `logits_of` takes them."""

    def view(tensor: Any) -> Array:
        return tensor.detach().numpy()

    def layers(*modules: Any) -> tuple[Layer, ...]:
        return tuple((view(each.weight), view(each.bias)) for each in modules)

    question = view(network.question.weight) if network.question else np.empty((0, 0), np.float32)
    tables = question, view(network.concept.weight), view(network.interaction.weight), view(network.difficulty.concept)
    hidden = view(network.gru.hidden)
    blocks = tuple(
        (
            layers(*(getattr(block.attention, name) for name in ("query", "key", "value", "out"))),
            layers(block.feed_forward.inner, block.feed_forward.outer),
            layers(block.attention_norm, block.feed_forward_norm),
            log_slopes,
        )
        for block, log_slopes in zip(network.blocks, view(network.log_slopes), strict=True)
    )
    memory = *layers(network.outcome, network.gru.input), (hidden[:-1], hidden[-1])
    norms = layers(network.memory_norm, network.query_norm)
    facts = *layers(*network.facts), view(network.readout.weight)
    return tables, facts, memory, norms, blocks, layers(*network.head)


def logits_of(
    weights: tuple, options: tuple, rows: History, position: Array, wanted: Array, trace: Array | None = None
) -> tuple[Array, Array]:
    """The logits of the wanted rows of an annotated history.

    Args:
        weights: From `weights_of`.
        options: The window, the first feature that is read, the feature for ability, and the column of a support.
        rows: Any number of students or, with a `trace`, the next rows of one.
        position: How many answers come before each row, those behind the trace included.
        wanted: Which rows to predict.
        trace: That of the student's earlier answers. The one after these rows is then returned too.
    """
    earlier = np.empty((0, 0), np.float32) if trace is None else trace
    kept = 0 if trace is None else min(len(trace) + np.count_nonzero(rows.answered), options[0])
    logits, later = np.empty(len(rows), np.float32), np.empty((kept, earlier.shape[1]), np.float32)
    sets = np.ascontiguousarray(rows.concept_sets)
    by_row = position, rows.question, rows.concept_set, rows.correct, rows.features, wanted, logits
    parts = parts_for(len(rows) * _WORK_PER_ROW) if trace is None else 1
    if not _launch(parts, (weights, options, sets, tuple(map(np.ascontiguousarray, by_row)), earlier, later)):
        raise MemoryError("The network could not allocate its scratch space.")
    return logits[wanted], later


@compiled
def _run(part, parts, weights, options, sets, rows, trace, later):  # type: ignore[no-untyped-def]
    tables, facts, memory, (memory_norm, query_norm), blocks, head = weights
    window, first_column, ability_column, support_column = options
    position, question, concept_set, correct, quantised, wanted, logits = rows
    width, (start, stop) = len(query_norm[0]), share(len(position), part, parts)
    while 0 < start < len(position) and position[start]:  # a part begins where nothing comes before
        start += 1
    while 0 < stop < len(position) and position[stop]:
        stop += 1
    for first in range(start, stop, _BLOCK):
        block = slice(first, min(first + _BLOCK, stop))
        features, concepts, results = _scaled(quantised[block]), (sets, concept_set[block]), correct[block]
        x, trust, r = _describe(tables, facts, features, question[block], concepts, first_column, support_column)

        earlier, old = trace, min(len(trace), window)
        answers, asked, ends = _sort_rows(results, wanted[block], old)
        trace = np.empty((old + len(answers), (1 + 2 * len(blocks)) * width), np.float32)
        _copy_last(trace, earlier, old)
        y = _interactions(tables[2], memory[0], x, features, concepts, results, trust, answers)
        _recur(trace, old, _linear(y, memory[1], False), memory[2], position[block], answers)
        keys, values = _take(x, answers), _norm(y, trace[old:], memory_norm)

        joined = np.zeros((len(asked), 3 * width), np.float32)  # [u; x; the state], where u starts as the state
        ranges = np.empty((len(asked), 2), np.int64)  # of the trace
        for at, row in enumerate(asked):
            ranges[at, 0], ranges[at, 1] = ends[row] - min(position[first + row], window), ends[row]
            copy(advance(row_at(joined, at), width), row_at(x, row), width)
            if position[first + row]:
                copy(row_at(joined, at), row_at(trace, ends[row] - 1), width)
                copy(advance(row_at(joined, at), 2 * width), row_at(joined, at), width)
        u, column = _norm(_take(x, asked), joined, query_norm), width
        for (query, key, value, out), (inner, outer), (attention_norm, feed_forward_norm), log_slopes in blocks:
            _affine(rows_from(trace, old, column), keys, key, False)
            _affine(rows_from(trace, old, column + width), values, value, False)
            read = _linear(_attend(_linear(u, query, False), trace, column, ranges, log_slopes), out, False)
            u = _norm(read, u, attention_norm)
            u = _norm(_linear(_linear(u, inner, True), outer, False), u, feed_forward_norm)
            column += 2 * width
        for at in range(len(asked)):
            copy(row_at(joined, at), row_at(u, at), width)
        added = _linear(_linear(_linear(joined, head[0], True), head[1], True), head[2], False)
        for at, row in enumerate(asked):
            known = features[row, CONCEPT] + features[row, QUESTION] + features[row, ability_column]
            own = _dot(row_at(r, row), advance(row_at(joined, at), 2 * width), width)
            own += _dot(
                advance(row_at(r, row), width), advance(row_at(features, row), first_column), r.shape[1] - width
            )
            logits[first + row] = known + added[at, 0] + own
    _copy_last(later, trace, len(later))


_run_parts = in_parallel(_run)


@cached
def _launch(parts: int, arrays: tuple) -> bool:
    return _run_parts(parts, arrays)


@compiled
def _scaled(quantised: Array) -> Array:
    features = np.empty(quantised.shape, np.float32)
    target, source = address(features), address(quantised)
    for at in range(quantised.size):
        target[at] = np.float32(source[at]) / np.float32(SCALE)
    return features


@compiled
def _sort_rows(correct: Array, wanted: Array, earlier: int) -> tuple[Array, Array, Array]:
    """The answered rows, the wanted rows, and for each row the length of the trace before it."""
    lists, answers, asked = np.empty((3, len(correct)), np.int64), 0, 0
    for row in range(len(correct)):
        lists[0, answers], lists[1, asked], lists[2, row] = row, row, earlier + answers
        answers, asked = answers + (correct[row] >= 0), asked + wanted[row]
    return lists[0][:answers], lists[1][:asked], lists[2]


@compiled
def _describe(tables, facts, features, question, concepts, first_column, support_column):  # type: ignore[no-untyped-def]
    (questions, embeddings, _, statistics), (sets, concept_set) = tables, concepts
    known, own = OWN_ANSWER - first_column, questions.shape[1]
    given, trust = np.zeros((len(features), known + own), np.float32), np.empty(len(features), np.float32)
    for row in range(len(features)):
        copy(row_at(given, row), advance(row_at(features, row), first_column), known)
        if own:
            add(
                advance(row_at(given, row), known),
                row_at(questions, question[row]),
                own,
                _trust(features[row, SUPPORT]),
            )
    x, readouts = _linear(_linear(given, facts[0], True), facts[1], False), facts[2]
    r = np.zeros((len(features), readouts.shape[1]), np.float32)
    for row in range(len(features)):
        members, count, support = concept_set[row], 0, np.float32(0)
        while count < sets.shape[1] and sets[members, count] >= 0:
            count, support = count + 1, support + statistics[sets[members, count], support_column]
        trust[row] = _trust(support / np.float32(count)) / count  # of each of them
        for slot in range(count):
            add(row_at(x, row), row_at(embeddings, sets[members, slot]), x.shape[1], trust[row])
            add(
                row_at(r, row),
                row_at(readouts, sets[members, slot]),
                r.shape[1],
                np.float32(READOUT_SCALE) * trust[row],
            )
    return x, trust, r


@compiled
def _interactions(embeddings, outcome, x, features, concepts, correct, trust, answers):  # type: ignore[no-untyped-def]
    """y for each of the `answers`."""
    (sets, concept_set), width, inputs = concepts, x.shape[1], len(outcome[0])
    given = np.zeros((len(answers), inputs), np.float32)
    for at, row in enumerate(answers):
        copy(advance(row_at(given, at), (1 - correct[row]) * width), row_at(x, row), width)
        copy(advance(row_at(given, at), 2 * width), advance(row_at(features, row), OWN_ANSWER), inputs - 2 * width)
    y = _linear(given, outcome, False)
    for at, row in enumerate(answers):
        for slot in range(sets.shape[1]):
            concept = sets[concept_set[row], slot]
            if concept >= 0:
                add(row_at(y, at), row_at(embeddings, 2 * concept + correct[row]), width, trust[row])
    return y


@compiled
def _recur(trace: Array, old: int, gates: Array, layer: Layer, position: Array, answers: Array) -> None:
    """The GRU: write each answer's h into the trace, after the `old` rows."""
    (weight, bias), (width, outputs) = layer, layer[0].shape
    work, panels = np.zeros((3, SAVED * width), np.float32), outputs // _PANEL
    hidden, rest = row_at(work, 0), panels * _PANEL
    for at, row in enumerate(answers):
        h = row_at(trace, old + at)
        copy(h, row_at(trace, old + at - 1) if position[row] else row_at(work, 2), width)
        # One row cannot fill `product`'s tile. Going to and fro finds the last panel still in the cache.
        for panel in range(panels):
            column = _PANEL * (panel if at % 2 else panels - 1 - panel)
            sums = _load_panel(address(bias), column)
            for inner in range(width):
                sums += h[inner] * _load_panel(row_at(weight, inner), column)
            _store_panel(hidden, column, sums)
        copy(advance(hidden, rest), advance(address(bias), rest), outputs - rest)
        product((advance(hidden, rest), 0), (h, 0), rows_from(weight, 0, rest), (1, width, outputs - rest), True)
        gru_cell(h, row_at(gates, at), hidden, row_at(work, 1), width)


@compiled
def _attend(queries: Array, trace: Array, column: int, ranges: Array, log_slopes: Array) -> Array:
    """As the attention kernel does: up to LANES queries at a time, each in a lane. The keys start at `column`."""
    (count, width), out, first = queries.shape, np.empty(queries.shape, np.float32), 0
    depth = width // len(log_slopes)
    work = np.empty((5, max(len(trace), depth, 2) * max(LANES, depth)), np.float32)
    while first < count:
        score, weight, values = row_at(work, 0), row_at(work, 1), row_at(work, 2)  # here, they keep `work` alive
        transposed, bounds = row_at(work, 3), row_at(work, 4)
        rows, low = 1, ranges[first, 0]
        while rows < min(LANES, count - first) and ranges[first + rows, 0] <= ranges[first + rows - 1, 1]:
            rows += 1
        for lane in range(LANES):
            query = first + min(lane, rows - 1)
            bounds[lane], bounds[LANES + lane] = ranges[query, 0] - low, ranges[query, 1] - low
        start, stop, length = load(bounds, 0), load(bounds, LANES), ranges[first + rows - 1, 1] - low
        for head in range(len(log_slopes)):
            into_lanes(transposed, rows_from(queries, first, head * depth), rows, depth)
            keys = rows_from(trace, low, column + head * depth)
            product((score, LANES), keys, (transposed, LANES), (length, depth, LANES), False)
            scale, slope, top, key = full(depth**-0.5), full(math.exp(log_slopes[head])), full(-math.inf), full(0.0)
            for at in range(0, length * LANES, LANES):
                value = where((start <= key) & (key < stop), load(score, at) * scale - slope * (stop - key), -math.inf)
                store(score, at, value)
                top, key = maximum(top, value), key + 1.0
            # A key 2 or more below a query's best gets no weight. Most are so for every lane, and go no further.
            kept, source = 0, rows_from(trace, low, column + width + head * depth)
            for index in range(length):
                value = load(score, index * LANES)
                store(score, kept * LANES, value)
                copy(advance(values, kept * depth), row_of(source, index), depth)
                kept += any_lane(value > top - 2.0)
            weigh((score, weight, weight), kept * LANES, (ADAPTIVE, 0.0), bounds, True)
            target = rows_from(out, first, head * depth)
            product_transposed(target, (weight, LANES), (values, depth), (rows, kept, depth), False)
        first += rows
    return out


@compiled
def _affine(out: Matrix, x: Array, layer: Layer, relu: bool) -> None:
    (weight, bias), floor = layer, full(0.0 if relu else -math.inf)
    product(out, rows_from(x, 0, 0), rows_from(weight, 0, 0), (len(x), weight.shape[0], len(bias)), False)
    for row in range(len(x)):
        for at in range(0, len(bias), LANES):
            left = len(bias) - at
            sums = load_first(row_of(out, row), at, left) + load_first(address(bias), at, left)
            store_first(row_of(out, row), at, maximum(sums, floor), left)


@compiled
def _linear(x: Array, layer: Layer, relu: bool) -> Array:
    out = np.empty((len(x), len(layer[1])), np.float32)
    _affine(rows_from(out, 0, 0), x, layer, relu)
    return out


@compiled
def _norm(x: Array, residual: Array, layer: Layer) -> Array:
    """In place of x, and with as many of the residual's columns. Two short loops overlap better than a long one."""
    (gain, shift), (count, width) = layer, x.shape
    for row in range(count):
        z, sums = row_at(x, row), full(0.0)
        for at in range(0, width, LANES):
            value = load_first(z, at, width - at) + load_first(row_at(residual, row), at, width - at)
            store_first(z, at, value, width - at)
            sums += value
        mean = total(sums) / np.float32(width)
        for at in range(0, width, LANES):
            store_first(z, at, load_first(z, at, width - at) - mean, width - at)
    for row in range(count):
        z, squares = row_at(x, row), full(0.0)
        for at in range(0, width, LANES):
            squares += load_first(z, at, width - at) * load_first(z, at, width - at)
        scale = np.float32(1) / math.sqrt(total(squares) / np.float32(width) + np.float32(EPSILON))
        for at in range(0, width, LANES):
            left = width - at
            value = load_first(z, at, left) * scale * load_first(address(gain), at, left)
            store_first(z, at, value + load_first(address(shift), at, left), left)
    return x


@compiled
def _dot(left: Pointer, right: Pointer, width: int) -> float:
    sums = full(0.0)
    for at in range(0, width, LANES):
        sums += load_first(left, at, width - at) * load_first(right, at, width - at)
    return total(sums)


@compiled
def _take(x: Array, rows: Array) -> Array:
    out = np.empty((len(rows), x.shape[1]), np.float32)
    for at, row in enumerate(rows):
        copy(row_at(out, at), row_at(x, row), x.shape[1])
    return out


@compiled
def _copy_last(out: Array, trace: Array, rows: int) -> None:
    copy(address(out), row_at(trace, len(trace) - rows), rows * trace.shape[1])


@compiled
def _trust(support: np.float32) -> np.float32:
    answers = math.exp(np.float32(SUPPORT_UNIT) * support) - np.float32(1)
    return answers / (answers + np.float32(HALF_TRUST))

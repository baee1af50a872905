"""Attention over packed sequences, one tile of queries and one head at a time.

Only each query's threshold is kept for the backward pass, which computes the tile's weights again.
"""

import math
from typing import Any

import torch
from torch import Tensor

from sparsekt.kernels.cpu.buffers import empty
from sparsekt.kernels.cpu.compiling import compiled
from sparsekt.kernels.cpu.cones import cone_scores, cone_scores_backward
from sparsekt.kernels.cpu.launch import ABSENT, Array, draw_seed, kernel, parts_for
from sparsekt.kernels.cpu.product import product, product_transposed, rows_from
from sparsekt.kernels.cpu.selection import softmax, weigh, weigh_backward
from sparsekt.kernels.cpu.simd import (
    LANES,
    Pointer,
    address,
    advance,
    dropped,
    exp,
    full,
    load,
    maximum,
    sqrt,
    store,
    total,
    where,
)
from sparsekt.kernels.cpu.tiles import WORK_BEFORE, fill_distances, into_lanes, part_of, scratch
from sparsekt.kernels.ranges import Ranges
from sparsekt.kernels.rules import MIN_DECAY, Rule

# The scratch buffers. GAIN and PULL are a score's derivatives by the raw product and by the head's rate.
SCORE, PROBABILITY, WEIGHT, DISTANCE, TRANSPOSED, GAIN, PULL, CONE = range(8)
GRADIENT = CONE + 3


@compiled
def _buffer(work: Array, index: int) -> Pointer:
    return advance(address(work), index * work.shape[1])


@compiled
def _cone_buffers(work: Array) -> tuple:
    return _buffer(work, CONE), _buffer(work, CONE + 1), _buffer(work, CONE + 2)


@compiled
def _decay_scores(work: Array, end: int, rate: float, scale: float, forward: bool) -> None:
    """AKT's monotonic attention: shrink each score by its distance and by the probability that lies after it."""
    score, probability, distance = _buffer(work, SCORE), _buffer(work, PROBABILITY), _buffer(work, DISTANCE)
    gain, pull = _buffer(work, GAIN), _buffer(work, PULL)
    softmax(probability, score, end)
    after = full(0.0)
    for at in range(end - LANES, -1, -LANES):
        raw, steps = load(score, at), load(distance, at)
        reach = sqrt(maximum(steps * after, 0.0))
        factor = maximum(exp(-rate * reach), MIN_DECAY)
        store(score, at, raw * factor)
        if not forward:
            store(gain, at, factor * scale)
            store(pull, at, where((steps >= 0.0) & (factor > MIN_DECAY), 0.0 - raw * factor * reach, 0.0))
        after += load(probability, at)


@compiled
def _weigh_tile(work: Array, inputs: tuple, tile: Array, head: int, threshold: Pointer, forward: bool) -> None:
    queries, keys, slope, decay, cone, heads, rule = inputs
    first_query, rows, first_key, count = tile[0], tile[1], tile[2], tile[3]
    depth, end = queries.shape[1] // heads, count * LANES
    score, distance, transposed = _buffer(work, SCORE), _buffer(work, DISTANCE), _buffer(work, TRANSPOSED)
    into_lanes(transposed, rows_from(queries, first_query, head * depth), rows, depth)
    tile_keys = rows_from(keys, first_key, head * depth)
    if len(cone) and cone[head] > 0:
        cone_scores(score, _cone_buffers(work), transposed, tile_keys, (count, depth), cone[head])
    else:
        product((score, LANES), tile_keys, (transposed, LANES), (count, depth, LANES), False)
    scale, rate = depth**-0.5, slope[head] if len(slope) else 0.0
    for at in range(0, end, LANES):
        steps = load(distance, at)
        store(score, at, where(steps >= 0.0, load(score, at) * scale - steps * rate, -math.inf))
    if len(decay):
        _decay_scores(work, end, decay[head], scale, forward)
    weigh((score, _buffer(work, PROBABILITY), _buffer(work, WEIGHT)), end, rule, threshold, forward)


@kernel
def _forward(part: int, parts: int, inputs: tuple, plan: tuple, values: Array, out: Array, kept: Array) -> None:
    ranges, tiles, thresholds, dropout, seed = plan
    heads = thresholds.shape[1]
    depth = inputs[0].shape[1] // heads
    work = scratch(tiles, GRADIENT, depth)
    weight, distance = _buffer(work, WEIGHT), _buffer(work, DISTANCE)
    for index in range(len(tiles) - 1):
        if part_of(tiles, index, parts, False) != part:
            continue
        tile = tiles[index]
        first_query, rows, first_key, count = tile[0], tile[1], tile[2], tile[3]
        fill_distances(distance, ranges, tile)
        for head in range(heads):
            _weigh_tile(work, inputs, tile, head, address(thresholds[index, head]), True)
            if dropout > 0:
                counter = (tile[WORK_BEFORE] * heads + head * count) * LANES
                for at in range(0, count * LANES, LANES):
                    store(weight, at, dropped(load(weight, at), dropout, seed, counter + at))
            target, source = rows_from(out, first_query, head * depth), rows_from(values, first_key, head * depth)
            product_transposed(target, (weight, LANES), source, (rows, count, depth), False)
            if len(kept):
                for at in range(count * LANES):
                    if distance[at] >= 0:
                        kept[first_query + at % LANES, head, int(distance[at])] = weight[at]


@kernel
def _backward(part: int, parts: int, inputs: tuple, plan: tuple, values: Array, gradients: tuple) -> None:
    queries, keys, slope, decay, cone, heads, rule = inputs
    ranges, tiles, thresholds, dropout, seed = plan
    d_out, d_queries, d_keys, d_values, d_rate = gradients
    depth = queries.shape[1] // heads
    work = scratch(tiles, GRADIENT + 1, depth)
    score, weight, distance = _buffer(work, SCORE), _buffer(work, WEIGHT), _buffer(work, DISTANCE)
    transposed, gradient = _buffer(work, TRANSPOSED), _buffer(work, GRADIENT)
    gain, pull, scale = _buffer(work, GAIN), _buffer(work, PULL), depth**-0.5
    for index in range(len(tiles) - 1):
        if part_of(tiles, index, parts, True) != part:
            continue
        tile = tiles[index]
        first_query, rows, first_key, count = tile[0], tile[1], tile[2], tile[3]
        end, per_key = count * LANES, (count, rows, depth)
        fill_distances(distance, ranges, tile)
        for head in range(heads):
            column, threshold = head * depth, address(thresholds[index, head])
            _weigh_tile(work, inputs, tile, head, threshold, False)

            incoming, tile_values = rows_from(d_out, first_query, column), rows_from(values, first_key, column)
            into_lanes(transposed, incoming, rows, depth)
            product((gradient, LANES), tile_values, (transposed, LANES), (count, depth, LANES), False)
            applied, counter = score, (tile[WORK_BEFORE] * heads + head * count) * LANES
            for at in range(0, end, LANES):
                survived = dropped(full(1.0), dropout, seed, counter + at)
                store(applied, at, load(weight, at) * survived)
                store(gradient, at, load(gradient, at) * survived)
            product(rows_from(d_values, first_key, column), (applied, LANES), incoming, per_key, True)

            weigh_backward(gradient, (score, _buffer(work, PROBABILITY), weight), end, rule, load(threshold, 0))
            by_rate = full(0.0)
            for at in range(0, end, LANES):
                by_score = load(gradient, at)
                by_rate += by_score * (load(pull, at) if len(decay) else 0.0 - load(distance, at))
                store(gradient, at, by_score * (load(gain, at) if len(decay) else full(scale)))
            if len(slope) or len(decay):
                d_rate[part, head] += total(by_rate)

            tile_queries, tile_keys = rows_from(queries, first_query, column), rows_from(keys, first_key, column)
            to_queries, to_keys = rows_from(d_queries, first_query, column), rows_from(d_keys, first_key, column)
            conic = len(cone) > 0 and cone[head] > 0
            if conic:
                points, d_points = (tile_queries, tile_keys), (to_queries, to_keys)
                cone_scores_backward(gradient, _cone_buffers(work), points, d_points, per_key)
            product(to_keys, (gradient, LANES), tile_queries, per_key, True)
            product_transposed(to_queries, (gradient, LANES), tile_keys, (rows, count, depth), conic)


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        slope: Tensor | None,
        decay: Tensor | None,
        ranges: Ranges,
        heads: int,
        rule: Rule,
        dropout: float,
        kept: Tensor | None,
        cone: Tensor | None,
    ) -> Tensor:
        ranges.check(queries, keys, values)
        tiles = ranges.tiles
        thresholds = torch.empty(len(tiles), heads, LANES)
        rates = [ABSENT[1] if rate is None else rate for rate in (slope, decay, cone)]
        ctx.save_for_backward(queries, keys, values, *rates)
        ctx.options = heads, (int(rule.selection), float(rule.k))
        ctx.plan = ranges.table, tiles, thresholds, float(dropout), draw_seed(dropout)
        ctx.parts = parts_for(int(tiles[-1, WORK_BEFORE]) * LANES * queries.shape[1] * 4)
        out = empty(*queries.shape)
        inputs = (queries, keys, *rates, *ctx.options)
        _forward(ctx.parts, inputs, ctx.plan, values, out, ABSENT[3] if kept is None else kept)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        queries, keys, values, slope, decay, cone = ctx.saved_tensors
        gradients = empty(*queries.shape), empty(*keys.shape).zero_(), empty(*values.shape).zero_()
        d_rate = torch.zeros(ctx.parts, ctx.options[0])
        inputs = (queries, keys, slope, decay, cone, *ctx.options)
        _backward(ctx.parts, inputs, ctx.plan, values, (d_out, *gradients, d_rate))
        return *gradients, *(d_rate.sum(0) if len(rate) else None for rate in (slope, decay)), *[None] * 6

"""From a tile's scores to its attention weights, and back. A key out of range has the score -inf.

Buffers are as in `tiles.py`; `end` is the number of keys times LANES.
"""

import math

from sparsekt.kernels.cpu.compiling import compiled
from sparsekt.kernels.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    any_lane,
    exp,
    exp_near_zero,
    full,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    where,
)
from sparsekt.kernels.rules import Selection

DENSE, TOPK, SOFT, ADAPTIVE, MAXOUT = (int(selection) for selection in Selection)
KEEP_ALL = -math.inf  # the threshold of a query whose probabilities stand as they are


@compiled
def _largest(score: Pointer, end: int) -> Vector:
    top = full(-math.inf)
    for at in range(0, end, LANES):
        top = maximum(top, load(score, at))
    return where(top == -math.inf, 0.0, top)


@compiled
def _normalise(weight: Pointer, end: int, mass: Vector) -> None:
    scale = where(mass == 0.0, 0.0, 1.0 / mass)
    for at in range(0, end, LANES):
        store(weight, at, load(weight, at) * scale)


@compiled
def softmax(out: Pointer, score: Pointer, end: int) -> None:
    top, mass = _largest(score, end), full(0.0)
    for at in range(0, end, LANES):
        weight = exp(load(score, at) - top)
        store(out, at, weight)
        mass += weight
    _normalise(out, end, mass)


@compiled
def _score_or_none(score: Pointer, at: int, end: int) -> Vector:
    return load(score, at) if at < end else full(-math.inf)


@compiled
def _ordered(first: Vector, second: Vector) -> tuple[Vector, Vector]:
    return maximum(first, second), minimum(first, second)


@compiled
def _topk_threshold(score: Pointer, end: int, k: int, best: Pointer) -> Vector:
    """The k-th largest score, by passing each score down a sorted list of the best so far."""
    if k * LANES >= end:
        return full(KEEP_ALL)
    for rank in range(0, k * LANES, LANES):
        store(best, rank, full(-math.inf))
    runner_up = full(-math.inf)
    for at in range(0, end, 4 * LANES):  # four at a time, as moving the list costs more than comparing with it
        a, b = load(score, at), _score_or_none(score, at + LANES, end)
        c, d = _score_or_none(score, at + 2 * LANES, end), _score_or_none(score, at + 3 * LANES, end)
        for rank in range(0, k * LANES, LANES):
            holder, a = _ordered(load(best, rank), a)
            holder, b = _ordered(holder, b)
            holder, c = _ordered(holder, c)
            holder, d = _ordered(holder, d)
            store(best, rank, holder)
        runner_up = maximum(maximum(runner_up, maximum(a, b)), maximum(c, d))
    return where(runner_up == -math.inf, KEEP_ALL, load(best, (k - 1) * LANES))


@compiled
def _soft_threshold(score: Pointer, probability: Pointer, end: int, k: float) -> Vector:
    """The lowest score kept, by a bisection whose bounds snap to actual scores, so that it ends exactly."""
    top = _largest(score, end)
    low = high = top
    for at in range(0, end, LANES):
        value = load(score, at)
        low = where(value == -math.inf, low, minimum(low, value))
    for _ in range(0, end, LANES):
        searching = low < high
        if not any_lane(searching):
            break
        middle = 0.5 * low + 0.5 * high
        middle = where(middle > low, middle, high)
        mass, above, below = full(0.0), high, low
        for at in range(0, end, LANES):
            value = load(score, at)
            mass += where(value >= middle, load(probability, at), 0.0)
            above = minimum(above, where(value >= middle, value, math.inf))
            below = maximum(below, where(value >= middle, -math.inf, value))
        low, high = where(searching & (mass >= k), above, low), where(searching & (mass < k), below, high)

    # The running sum reaches k at score `low`. If a key of that same score would be left out, all of them are.
    mass, each, above = full(0.0), full(0.0), top
    for at in range(0, end, LANES):
        value, share = load(score, at), load(probability, at)
        mass += where(value >= low, share, 0.0)
        each = where(value == low, share, each)
        above = minimum(above, where(value > low, value, math.inf))
    return where(mass - each < k, low, above)


@compiled
def _entmax_threshold(score: Pointer, end: int) -> Vector:
    """The threshold t, relative to the largest score, at which Σ (max(score − t, 0) / 2)² = 1, by Newton's method."""
    top, threshold = _largest(score, end), full(-2.0)
    for _ in range(32):
        first, second = full(0.0), full(0.0)
        for at in range(0, end, LANES):
            excess = maximum(load(score, at) - top - threshold, 0.0)
            first += excess
            second += excess * excess
        norm = sqrt(second)
        short = norm > 2.000002  # a lane that has arrived stays, whatever the others need
        if not any_lane(short):
            break
        threshold = where(short, threshold + (norm - 2.0) * norm / first, threshold)
    return threshold


@compiled
def weigh(buffers: tuple, end: int, rule: tuple[int, float], saved_threshold: Pointer, find_threshold: bool) -> None:
    """Fill `weight` from `score`. The backward pass reuses the threshold that the forward pass found."""
    score, probability, weight = buffers
    selection, k = rule
    mass = full(0.0)
    if selection == DENSE:
        softmax(weight, score, end)
    elif selection == MAXOUT:
        softmax(probability, score, end)
        scale = minimum(1.0 / _largest(probability, end), k)
        for at in range(0, end, LANES):
            store(weight, at, load(probability, at) * scale)
    elif selection == ADAPTIVE:
        if find_threshold:
            store(saved_threshold, 0, _entmax_threshold(score, end))
        top, threshold = _largest(score, end), load(saved_threshold, 0)
        for at in range(0, end, LANES):
            excess = maximum(load(score, at) - top - threshold, 0.0)
            store(weight, at, excess * excess)
            mass += excess * excess
        _normalise(weight, end, mass)
    else:
        softmax(probability, score, end)
        if find_threshold and selection == TOPK:
            store(saved_threshold, 0, _topk_threshold(score, end, int(k), weight))
        elif find_threshold:
            store(saved_threshold, 0, _soft_threshold(score, probability, end, k))
        threshold = load(saved_threshold, 0)
        for at in range(0, end, LANES):
            share = load(probability, at)
            root = exp_near_zero(0.5 * share - 0.25)  # its square is exp(share), times a constant that cancels
            kept = where(threshold == KEEP_ALL, share, where(load(score, at) >= threshold, root * root, 0.0))
            store(weight, at, kept)
            mass += kept
        _normalise(weight, end, mass)


@compiled
def _through_softmax(gradient: Pointer, weight: Pointer, end: int, bypass: Vector) -> None:
    """Take a gradient back through a softmax, in place, except in lanes where `bypass` is KEEP_ALL."""
    mean = full(0.0)
    for at in range(0, end, LANES):
        mean += load(weight, at) * load(gradient, at)
    for at in range(0, end, LANES):
        incoming = load(gradient, at)
        store(gradient, at, where(bypass == KEEP_ALL, incoming, load(weight, at) * (incoming - mean)))


@compiled
def weigh_backward(gradient: Pointer, buffers: tuple, end: int, rule: tuple[int, float], threshold: Vector) -> None:
    """Turn the weights' gradient into the scores', in place. It overwrites `probability`."""
    (_, probability, weight), (selection, k) = buffers, rule
    if selection == DENSE:
        _through_softmax(gradient, weight, end, full(0.0))
    elif selection == MAXOUT:  # the divisor is the sum of the exponentials or, uncapped, the largest of them
        peak, by_divisor, ties = _largest(probability, end), full(0.0), full(0.0)
        for at in range(0, end, LANES):
            by_divisor += load(weight, at) * load(gradient, at)
            ties += where(load(probability, at) == peak, 1.0, 0.0)
        capped, each = peak * k < 1.0, 1.0 / ties
        for at in range(0, end, LANES):
            share = load(probability, at)
            share = where(capped, share, where(share == peak, each, 0.0))
            store(gradient, at, load(weight, at) * load(gradient, at) - share * by_divisor)
    elif selection == ADAPTIVE:
        mass, mean = full(0.0), full(0.0)
        for at in range(0, end, LANES):
            root = sqrt(load(weight, at))
            store(probability, at, root)
            mass += root
            mean += root * load(gradient, at)
        mean = where(mass == 0.0, 0.0, mean / mass)
        for at in range(0, end, LANES):
            store(gradient, at, load(probability, at) * (load(gradient, at) - mean))
    else:
        _through_softmax(gradient, weight, end, threshold)
        _through_softmax(gradient, probability, end, full(0.0))

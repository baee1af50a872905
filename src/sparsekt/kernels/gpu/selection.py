"""From one query's scores to its attention weights, and back. A score is -inf where the query sees no key.

Each rule comes down to one number, its `cut`, which is all that the backward pass needs to be told.
"""

import triton
import triton.language as tl

from sparsekt.kernels.rules import Selection

DENSE, TOPK, SOFT, ADAPTIVE, MAXOUT = (tl.constexpr(int(selection)) for selection in Selection)
INFINITY = tl.constexpr(float("inf"))
_KEEP_ALL = tl.constexpr(float("-inf"))  # the cut of a query whose probabilities stand as they are


@triton.jit
def _top(score):
    top = tl.max(score)
    return tl.where(top > -INFINITY, top, 0.0)


@triton.jit
def _normalised(x):
    mass = tl.sum(x)
    return x * (1.0 / tl.where(mass == 0.0, INFINITY, mass))


@triton.jit
def softmax(score):
    return _normalised(tl.exp(score - _top(score)))


@triton.jit
def find_cut(score, count, k, selection: tl.constexpr):
    """`count` is the number of keys that the query sees."""
    cut = tl.full((), _KEEP_ALL, tl.float32)
    if selection == ADAPTIVE:
        cut = _entmax_threshold(score - _top(score))
    elif selection == TOPK:
        if count > k:
            cut = _lowest_needed(score, tl.where(score > -INFINITY, 1.0, 0.0), k)
    elif selection == SOFT:
        probability = softmax(score)
        cut = _lowest_needed(score, probability, k)
        # If one of several keys with that score would be left out, all of them are, unless they are the best.
        tied = tl.maximum(tl.sum(tl.where(score == cut, 1.0, 0.0)), 1.0)
        spared = tl.sum(tl.where(score > cut, probability, tl.where(score == cut, probability * (1 - 1 / tied), 0.0)))
        next_up = tl.min(tl.where(score > cut, score, INFINITY))
        cut = tl.where((tied > 1) & (spared >= k) & (next_up < INFINITY), next_up, cut)
    return cut


@triton.jit
def _entmax_threshold(score):
    """The t at which Σ (max(score − t, 0) / 2)² = 1, by Newton's method. The largest score is 0."""
    threshold, steps_left = tl.full((), -2.0, tl.float32), tl.full((), 32, tl.int32)
    while steps_left > 0:
        excess = tl.maximum(score - threshold, 0.0)
        norm = tl.sqrt(tl.sum(excess * excess))
        short = norm > 2.000002
        threshold += tl.where(short, (norm - 2.0) * norm, 0.0) / tl.where(short, tl.sum(excess), 1.0)
        steps_left = tl.where(short, steps_left - 1, 0)
    return threshold


@triton.jit
def _lowest_needed(score, amount, k):
    """The highest score from which the amounts add up to k, or else the lowest: a bisection that snaps to scores."""
    high = _top(score)
    low = tl.min(tl.where(score > -INFINITY, score, high))
    while low < high:
        middle = 0.5 * low + 0.5 * high
        above = score >= tl.where(middle > low, middle, high)
        if tl.sum(tl.where(above, amount, 0.0)) >= k:
            low = tl.min(tl.where(above, score, high))
        else:
            high = tl.max(tl.where(above, low, score))
    return low


@triton.jit
def weights(score, cut, k, selection: tl.constexpr):
    if selection == ADAPTIVE:
        excess = tl.maximum(score - _top(score) - cut, 0.0)
        weight = _normalised(excess * excess)
    else:
        weight = softmax(score)
        if selection == MAXOUT:
            weight /= tl.maximum(tl.max(weight), 1.0 / k)
        elif selection != DENSE:
            weight = tl.where(cut == _KEEP_ALL, weight, _normalised(tl.where(score >= cut, tl.exp(weight), 0.0)))
    return weight


@triton.jit
def score_gradients(score, cut, k, incoming, selection: tl.constexpr):
    """From the gradients of the weights."""
    weight = weights(score, cut, k, selection)
    if selection == ADAPTIVE:
        share = tl.sqrt(weight)
        centre = tl.sum(_normalised(share) * incoming)
    else:
        share = softmax(score)
        if selection == MAXOUT:
            most = tl.max(share)
            best = _normalised(tl.where(share == tl.maximum(most, 1.0 / k), 1.0, 0.0))
            incoming = (incoming - best * tl.sum(weight * incoming)) / tl.maximum(most, 1.0 / k)
        elif selection != DENSE:  # back through the second softmax
            incoming = tl.where(cut == _KEEP_ALL, incoming, weight * (incoming - tl.sum(weight * incoming)))
        centre = tl.sum(share * incoming)
    return share * (incoming - centre)

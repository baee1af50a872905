"""A tile's attention scores on one block of keys. They are never stored: each pass works them out again.

`source` is the queries, the keys, the head's rate, and the raw scores' softmax if they decay.
"""

from dataclasses import dataclass

import triton
import triton.language as tl

from sparsekt.kernels import rules
from sparsekt.kernels.gpu.tiles import KEYS, QUERIES, Columns, add_product, distances, products

INFINITY = tl.constexpr(float("inf"))
_MIN_DECAY = tl.constexpr(rules.MIN_DECAY)


@dataclass(frozen=True)
class Form(Columns):
    """What a kernel is compiled for."""

    scale: float
    selection: int
    slope: bool
    decay: bool
    dropout: bool


@triton.jit
def _raw_scores(source, tile, block, form: tl.constexpr):
    queries, keys, rate, _ = source
    score, distance = products(queries, keys, tile, block, tl.program_id(1), form), distances(tile, block)
    score *= form.scale
    if form.slope:
        score -= rate * distance
    return tl.where(distance >= 0, score, -INFINITY)


@triton.jit
def scores_and_derivatives(source, tile, block, form: tl.constexpr):
    """The scores, -inf out of range, and their derivatives by the raw product and by the head's rate."""
    score, distance = _raw_scores(source, tile, block, form), distances(tile, block).to(tl.float32)
    if form.decay:
        beyond = tl.zeros((QUERIES,), tl.float32)
        for later in range(block + 1, tile[3]):
            beyond += tl.sum(probabilities(_raw_scores(source, tile, later, form), source[3]), 1)
        # A product, as a running sum less its own term would lose the small sums whose roots matter.
        follows = (tl.arange(0, KEYS)[:, None] > tl.arange(0, KEYS)[None, :]).to(tl.float32)
        after = add_product(tl.zeros_like(score) + beyond[:, None], probabilities(score, source[3]), follows)
        reach = tl.sqrt(tl.maximum(distance * after, 0.0))
        factor = tl.maximum(tl.exp(-source[2] * reach), _MIN_DECAY)
        pull = -tl.where((distance >= 0) & (factor > _MIN_DECAY), score, 0.0) * factor * reach
        return score * factor, factor * form.scale, pull
    else:  # noqa: RET505  Triton compiles whatever follows a return
        return score, tl.zeros_like(score) + form.scale, -distance


@triton.jit
def scores(source, tile, block, form: tl.constexpr):
    return scores_and_derivatives(source, tile, block, form)[0]


@triton.jit
def softmax_of(source, tile, form: tl.constexpr, raw: tl.constexpr):
    """Each query's largest score, and 1 over its sum of exponentials. Both are 0 for an empty range."""
    top, mass = tl.full((QUERIES,), -INFINITY, tl.float32), tl.zeros((QUERIES,), tl.float32)
    for block in range(tile[2], tile[3]):
        score = _raw_scores(source, tile, block, form) if raw else scores(source, tile, block, form)
        higher = tl.maximum(top, tl.max(score, 1))
        shift = tl.where(higher > -INFINITY, higher, 0.0)
        mass, top = mass * tl.exp(top - shift) + tl.sum(tl.exp(score - shift[:, None]), 1), higher
    return tl.where(top > -INFINITY, top, 0.0), inverse(mass)


@triton.jit
def probabilities(score, softmax):
    return tl.exp(score - softmax[0][:, None]) * softmax[1][:, None]


@triton.jit
def inverse(mass):
    return 1.0 / tl.where(mass == 0.0, INFINITY, mass)

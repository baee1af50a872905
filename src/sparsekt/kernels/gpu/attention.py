"""Attention over packed sequences: a band of products, each row of it turned into weights, and the weighted sum.

One warp holds a whole row in registers, so a selection rule's search never goes back to memory.
"""

from dataclasses import dataclass
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsekt.kernels import rules
from sparsekt.kernels.gpu.band import SHORT, Band, ranges_of
from sparsekt.kernels.gpu.dropout import draw, dropped
from sparsekt.kernels.gpu.launch import launch, optional
from sparsekt.kernels.gpu.selection import INFINITY, find_cut, score_gradients, weights
from sparsekt.kernels.ranges import Ranges
from sparsekt.kernels.rules import Rule

_MIN_DECAY = tl.constexpr(rules.MIN_DECAY)


@dataclass(frozen=True)
class Form:
    """What a kernel is compiled for."""

    lanes: int
    selection: int
    slope: bool
    decay: bool


@triton.jit
def _row(table):
    """This program's row of a band, and the least and greatest distance that it sees."""
    start, stop, own = ranges_of(table, tl.program_id(0), tl.num_programs(0))
    return tl.program_id(0).to(tl.int64) * tl.num_programs(1) + tl.program_id(1), tl.where(own >= 0, 0, 1), stop - start


@triton.jit
def _raw_scores(terms, row, distance, form: tl.constexpr):
    products, scale, slopes, _ = terms
    seen = (distance >= row[1]) & (distance <= row[2])
    score = tl.load(products + row[0] * form.lanes + distance, seen, 0.0) * scale
    if form.slope:
        score -= tl.load(slopes + tl.program_id(1)) * distance
    return tl.where(seen, score, -INFINITY), seen


@triton.jit
def _scores(terms, row, distance, form: tl.constexpr):
    """The scores, which keys are seen, and the scores' derivatives by the raw score and by the head's learnt rate."""
    score, seen = _raw_scores(terms, row, distance, form)
    gain, pull = 1.0, -distance.to(tl.float32)
    if form.decay:
        # The probability of the nearer keys. A running sum less its own term would lose small sums, whose roots matter.
        top = tl.max(tl.where(seen, score, -3e38))
        nearer = tl.cumsum(tl.exp(_raw_scores(terms, row, distance - 1, form)[0] - top), 0)
        reach = tl.sqrt(distance * nearer / tl.maximum(tl.sum(tl.exp(score - top)), 1.0))
        gain = tl.maximum(tl.exp(-tl.load(terms[3] + tl.program_id(1)) * reach), _MIN_DECAY)
        pull = -tl.where(seen & (gain > _MIN_DECAY), score, 0.0) * gain * reach
        score *= gain
    return score, seen, gain, pull


@triton.jit
def _weigh_row(terms, row, k, dropout, cuts, band, distance, form: tl.constexpr):
    score, seen, _, _ = _scores(terms, row, distance, form)
    cut, place = find_cut(score, row[2] + 1 - row[1], k, form.selection), row[0] * form.lanes + distance
    tl.store(cuts + row[0], cut)
    tl.store(band + place, dropped(weights(score, cut, k, form.selection), dropout, place), seen)


@triton.jit
def _weigh(terms, table, k, dropout, cuts, band, form: tl.constexpr):
    row = _row(table)
    if row[2] < SHORT:
        _weigh_row(terms, row, k, dropout, cuts, band, tl.arange(0, SHORT), form)
    else:
        _weigh_row(terms, row, k, dropout, cuts, band, tl.arange(0, form.lanes), form)


@triton.jit
def _unweigh_row(terms, row, k, dropout, cuts, gradients, distance, form: tl.constexpr):
    score, seen, gain, pull = _scores(terms, row, distance, form)
    place = row[0] * form.lanes + distance
    incoming = dropped(tl.load(gradients[0] + place, seen, 0.0), dropout, place)
    d_score = score_gradients(score, tl.load(cuts + row[0]), k, incoming, form.selection)
    tl.store(gradients[0] + place, d_score * gain * terms[1], seen)
    if form.slope or form.decay:
        tl.store(gradients[1] + row[0], tl.sum(d_score * pull))


@triton.jit
def _unweigh(terms, table, k, dropout, cuts, gradients, form: tl.constexpr):
    """Turns the band of the weights' gradients into that of the products'."""
    row = _row(table)
    if row[2] < SHORT:
        _unweigh_row(terms, row, k, dropout, cuts, gradients, tl.arange(0, SHORT), form)
    else:
        _unweigh_row(terms, row, k, dropout, cuts, gradients, tl.arange(0, form.lanes), form)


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
    ) -> Tensor:
        ranges.check_shapes(queries, keys, values)
        ctx.band = band = Band(ranges, queries, keys, heads)
        ctx.form = Form(band.lanes, int(rule.selection), slope is not None, decay is not None)
        products, cuts = band.products(queries, keys), queries.new_empty(len(queries), heads)
        weighted = torch.empty_like(products) if kept is None else torch.zeros_like(products)
        ctx.scale, ctx.rule = band.heads.depth**-0.5, (band.table, float(rule.k), draw(dropout, queries), cuts)
        rates = optional(slope, cuts)[0], optional(decay, cuts)[0]
        launch(_weigh, cuts.shape, (products, ctx.scale, *rates), *ctx.rule, weighted, ctx.form, warps=band.warps)
        if kept is not None:
            kept[..., : band.lanes] = weighted[..., : kept.shape[2]]
        ctx.save_for_backward(queries, keys, values, products, weighted, *rates)
        return band.sum_over_keys(weighted, values)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        (queries, keys, values, products, weighted, *rates), band = ctx.saved_tensors, ctx.band
        d_out = d_out.contiguous()
        d_band, d_rate = gradients = band.products(d_out, values), d_out.new_empty(products.shape[:2])
        launch(_unweigh, d_rate.shape, (products, ctx.scale, *rates), *ctx.rule, gradients, ctx.form, warps=band.warps)
        d_keys, d_values = band.sum_over_queries(d_band, queries), band.sum_over_queries(weighted, d_out)
        d_rates = (d_rate.sum(0) if needed else None for needed in ctx.needs_input_grad[3:5])
        return band.sum_over_keys(d_band, keys), d_keys, d_values, *d_rates, *[None] * 5

"""HawkesKT's sum, on a band as attention is. α's columns and β's are two heads, and a program takes one query."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsekt.kernels import rules
from sparsekt.kernels.gpu.band import Band, ranges_of
from sparsekt.kernels.gpu.launch import launch
from sparsekt.kernels.ranges import Ranges

_MAX_RATE, _SECOND = tl.constexpr(rules.MAX_RATE), tl.constexpr(float(rules.SECOND))


@triton.jit
def _terms(inputs, table, lanes: tl.constexpr):
    """α's cells and which are seen; α, how much of it is left, and the derivative of that share's logarithm by β."""
    products, query_time, key_time, scale = inputs
    query, distance = tl.program_id(0), tl.arange(0, lanes)
    start, stop, own = ranges_of(table, query, tl.num_programs(0))
    key, place = tl.where(distance > 0, stop - distance, own), query.to(tl.int64) * 2 * lanes + distance
    seen = key >= tl.where(distance > 0, start, 0)
    alpha, beta = tl.load(products + place, seen, 0.0), 1.0 + tl.load(products + place + lanes, seen, 0.0)
    gap = tl.abs(tl.load(query_time + query) - tl.load(key_time + key, seen, 0))
    age, rate = tl.log(tl.maximum(gap.to(tl.float32) / _SECOND, 1.0)) * scale, tl.clamp(beta, 0.0, _MAX_RATE)
    return place, seen, alpha, tl.exp(-rate * age), tl.where(rate == beta, -age, 0.0)


@triton.jit
def _forward(inputs, table, out, lanes: tl.constexpr):
    _, _, alpha, left, _ = _terms(inputs, table, lanes)
    tl.store(out + tl.program_id(0), tl.sum(alpha * left))


@triton.jit
def _backward(inputs, table, d_out, d_products, lanes: tl.constexpr):
    place, seen, alpha, left, by_beta = _terms(inputs, table, lanes)
    d_alpha = tl.load(d_out + tl.program_id(0)) * left
    tl.store(d_products + place, d_alpha, seen)
    tl.store(d_products + place + lanes, d_alpha * alpha * by_beta, seen)


class Excitation(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, query_time: Tensor, key_time: Tensor, ranges: Ranges, scale: float
    ) -> Tensor:
        ranges.check_shapes(queries, keys)
        band, out = Band(ranges, queries, keys, 2), queries.new_empty(len(queries))
        inputs = band.products(queries, keys), query_time, key_time
        ctx.save_for_backward(queries, keys, *inputs)
        ctx.band, ctx.scale = band, float(scale)
        launch(_forward, out.shape, (*inputs, ctx.scale), band.table, out, band.lanes, warps=band.warps)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        (queries, keys, *inputs), band = ctx.saved_tensors, ctx.band
        d_products = torch.empty_like(inputs[0])
        launch(
            _backward, d_out.shape, (*inputs, ctx.scale), band.table, d_out, d_products, band.lanes, warps=band.warps
        )
        return band.sum_over_keys(d_products, keys), band.sum_over_queries(d_products, queries), None, None, None, None

"""HawkesKT's sum, on the same tiles as attention. α's columns and β's are two heads."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsekt.kernels import rules
from sparsekt.kernels.gpu.launch import launch
from sparsekt.kernels.gpu.tiles import (
    KEYS,
    QUERIES,
    Columns,
    add_product,
    distances,
    keys_of,
    load_strip,
    open_tile,
    products,
    store_strip,
    tiles_reaching,
    zeros,
)
from sparsekt.kernels.ranges import Ranges

_MAX_RATE, _SECOND = tl.constexpr(rules.MAX_RATE), tl.constexpr(float(rules.SECOND))
_COUNTS = "query_count", "key_count"


@triton.jit
def _terms(inputs, counts, tile, block, columns: tl.constexpr):
    """α, how much of it is left, and the derivative of that share's logarithm by β."""
    queries, keys, query_time, key_time, scale = inputs
    alpha = products((queries, counts[0]), (keys, counts[1]), tile, block, 0, columns)
    beta = 1.0 + products((queries, counts[0]), (keys, counts[1]), tile, block, 1, columns)
    now = tl.load(query_time + tile[0], tile[0] < counts[0], 0)
    then = tl.load(key_time + keys_of(block), keys_of(block) < counts[1], 0)
    age = tl.log(tl.maximum(tl.abs(now[:, None] - then[None, :]).to(tl.float32) / _SECOND, 1.0)) * scale
    rate = tl.minimum(tl.maximum(beta, 0.0), _MAX_RATE)
    return alpha, tl.where(distances(tile, block) >= 0, tl.exp(-rate * age), 0.0), tl.where(rate == beta, -age, 0.0)


@triton.jit
def _d_products(inputs, counts, d_out, tile, block, columns: tl.constexpr):
    """The gradient of α or of β, as this program's head is."""
    alpha, left, by_beta = _terms(inputs, counts, tile, block, columns)
    d_alpha = tl.load(d_out + tile[0], tile[0] < counts[0], 0.0)[:, None] * left
    return tl.where(tl.program_id(1) == 0, d_alpha, d_alpha * alpha * by_beta)


@triton.jit(do_not_specialize=_COUNTS)
def _forward(inputs, table, query_count, key_count, out, columns: tl.constexpr):
    tile, total = open_tile(table, query_count, tl.program_id(0)), tl.zeros((QUERIES,), tl.float32)
    for block in range(tile[2], tile[3]):
        alpha, left, _ = _terms(inputs, (query_count, key_count), tile, block, columns)
        total += tl.sum(alpha * left, 1)
    tl.store(out + tile[0], total, tile[0] < query_count)


@triton.jit(do_not_specialize=_COUNTS)
def _backward_queries(inputs, table, query_count, key_count, d_out, d_queries, columns: tl.constexpr):
    tile, total = open_tile(table, query_count, tl.program_id(0)), zeros(QUERIES, columns.strip)
    for block in range(tile[2], tile[3]):
        gradient = _d_products(inputs, (query_count, key_count), d_out, tile, block, columns)
        total = add_product(total, gradient, load_strip((inputs[1], key_count), keys_of(block), columns))
    store_strip((d_queries, query_count), tile[0], total, columns)


@triton.jit(do_not_specialize=_COUNTS)
def _backward_keys(inputs, table, query_count, key_count, d_out, d_keys, columns: tl.constexpr):
    block, total = tl.program_id(0), zeros(KEYS, columns.strip)
    first, stop = tiles_reaching(table, query_count, block)
    for index in range(first, stop):
        tile = open_tile(table, query_count, index)
        gradient = _d_products(inputs, (query_count, key_count), d_out, tile, block, columns)
        total = add_product(total, tl.trans(gradient), load_strip((inputs[0], query_count), tile[0], columns))
    store_strip((d_keys, key_count), keys_of(block), total, columns)


class Excitation(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, query_time: Tensor, key_time: Tensor, ranges: Ranges, scale: float
    ) -> Tensor:
        ranges.check_shapes(queries, keys)
        out, columns = queries.new_empty(len(queries)), Columns.of(queries.shape[1], 2)
        ctx.save_for_backward(queries, keys, query_time, key_time)
        ctx.scale, ctx.plan, ctx.columns = float(scale), (ranges.table, len(queries), len(keys)), columns
        inputs = queries, keys, query_time, key_time, ctx.scale
        launch(_forward, columns.query_grid(len(queries))[:1], inputs, *ctx.plan, out, columns)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        inputs, columns = (*ctx.saved_tensors, ctx.scale), ctx.columns
        d_queries, d_keys = (x.new_empty(x.shape) for x in inputs[:2])
        launch(_backward_queries, columns.query_grid(len(d_queries)), inputs, *ctx.plan, d_out, d_queries, columns)
        launch(_backward_keys, columns.key_grid(len(d_keys)), inputs, *ctx.plan, d_out, d_keys, columns)
        return d_queries, d_keys, None, None, None, None

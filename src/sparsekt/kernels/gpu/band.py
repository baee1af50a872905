"""Products between queries and the keys in their ranges.

A band has a number for each query, head and distance. Only the cells of keys that the query sees are ever touched.
"""

from dataclasses import dataclass
from typing import Self

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsekt.kernels.gpu.launch import launch
from sparsekt.kernels.gpu.tiles import add_product, run, zeros
from sparsekt.kernels.ranges import Ranges

_OWNED, _STEP = tl.constexpr(16), tl.constexpr(64)  # a program's own queries or keys; the others, taken at a time
_SEARCHED = tl.constexpr(1024)  # ranges read at a time
_NOWHERE = tl.constexpr(2**30)
_COUNTS = "queries", "keys", "lanes"  # they vary from batch to batch, and must not cause a new compilation
SHORT = tl.constexpr(64)  # most of a band's rows end within so many cells, and take a quicker branch


@dataclass(frozen=True)
class Heads:
    """A row is `count` runs of `depth` columns. One program writes a strip of one run."""

    count: int
    depth: int
    strip: int

    @classmethod
    def of(cls, x: Tensor, heads: int) -> Self:
        depth = x.shape[1] // heads
        return cls(heads, depth, min(64, max(16, triton.next_power_of_2(depth))))

    def grid(self, rows: int) -> tuple[int, int, int]:
        return triton.cdiv(rows, _OWNED.value), self.count, triton.cdiv(self.depth, self.strip)


@triton.jit
def ranges_of(table, query, queries):
    """Each query's start, stop and own key."""
    start = tl.load(table + 3 * query, query < queries, 0).to(tl.int32)
    stop = tl.load(table + 3 * query + 1, query < queries, 0).to(tl.int32)
    return start, stop, tl.load(table + 3 * query + 2, query < queries, -1).to(tl.int32)


@triton.jit
def _reach(ranges):
    """The first key that each query sees, and the one after its last."""
    start, stop, own = ranges
    first = tl.where(start < stop, start, tl.where(own >= 0, own, _NOWHERE))
    return first, tl.maximum(tl.where(start < stop, stop, 0), own + 1)


@triton.jit
def _in_band(band, lanes, query, ranges, key, heads: tl.constexpr):
    """(queries, keys): each pair's cell for this program's head, and whether the query sees the key."""
    start, stop, own = ranges[0][:, None], ranges[1][:, None], ranges[2][:, None]
    earlier = (key[None, :] >= start) & (key[None, :] < stop)
    distance = tl.where(earlier, stop - key[None, :], 0)
    row = band + (query.to(tl.int64) * heads.count + tl.program_id(1)) * lanes
    return row[:, None] + distance, (earlier | (key[None, :] == own)) & (distance < lanes)


@triton.jit
def _strip(matrix, rows, row, strip, heads: tl.constexpr):
    """The cells of one strip of this program's head, and which of them the matrix has."""
    column, first = run(strip, heads.strip), (row.to(tl.int64) * heads.count + tl.program_id(1)) * heads.depth
    return matrix + first[:, None] + column[None, :], (row < rows)[:, None] & (column < heads.depth)[None, :]


@triton.jit
def _load_strip(matrix, rows, row, strip, heads: tl.constexpr):
    at, inside = _strip(matrix, rows, row, strip, heads)
    return tl.load(at, inside, 0.0)


@triton.jit(do_not_specialize=_COUNTS)
def _products(tensors, table, queries, keys, lanes, heads: tl.constexpr):
    by_query, by_key, band = tensors
    query = run(tl.program_id(0), _OWNED)
    ranges = ranges_of(table, query, queries)
    first, stop = _reach(ranges)
    for at in range(tl.min(first) + tl.program_id(2) * _STEP, tl.max(stop), tl.num_programs(2) * _STEP):
        key, total = at + tl.arange(0, _STEP), zeros(_OWNED, _STEP)
        for strip in range((heads.depth + heads.strip - 1) // heads.strip):
            left, right = (
                _load_strip(by_query, queries, query, strip, heads),
                _load_strip(by_key, keys, key, strip, heads),
            )
            total = add_product(total, left, tl.trans(right))
        cell, seen = _in_band(band, lanes, query, ranges, key, heads)
        tl.store(cell, total, seen)


@triton.jit(do_not_specialize=_COUNTS)
def _sum_over_keys(tensors, table, queries, keys, lanes, heads: tl.constexpr):
    band, by_key, out = tensors
    query, total = run(tl.program_id(0), _OWNED), zeros(_OWNED, heads.strip)
    ranges = ranges_of(table, query, queries)
    first, stop = _reach(ranges)
    stop = tl.minimum(tl.max(stop), keys)
    for at in range(tl.min(first), stop, _STEP):
        key = at + tl.arange(0, _STEP)
        cell, seen = _in_band(band, lanes, query, ranges, key, heads)
        total = add_product(total, tl.load(cell, seen, 0.0), _load_strip(by_key, stop, key, tl.program_id(2), heads))
    place, inside = _strip(out, queries, query, tl.program_id(2), heads)
    tl.store(place, total, inside)


@triton.jit
def _queries_reaching(table, queries, block):
    """The start and stop of the queries that may see a block of keys."""
    low, high = tl.full((_SEARCHED,), _NOWHERE, tl.int32), tl.zeros((_SEARCHED,), tl.int32)
    for at in range(0, queries, _SEARCHED):
        query = at + tl.arange(0, _SEARCHED)
        first, stop = _reach(ranges_of(table, query, queries))
        reaches = (first < (block + 1) * _OWNED) & (stop > block * _OWNED)
        low, high = tl.where(reaches, tl.minimum(low, query), low), tl.where(reaches, query + 1, high)
    return tl.min(low), tl.max(high)


@triton.jit(do_not_specialize=_COUNTS)
def _find_reach(tensors, queries):
    table, reach = tensors
    first, stop = _queries_reaching(table, queries, tl.program_id(0))
    tl.store(reach + 2 * tl.program_id(0), first)
    tl.store(reach + 2 * tl.program_id(0) + 1, stop)


@triton.jit(do_not_specialize=_COUNTS)
def _sum_over_queries(tensors, table, queries, keys, lanes, heads: tl.constexpr):
    band, by_query, reach, out = tensors
    key, total = run(tl.program_id(0), _OWNED), zeros(_OWNED, heads.strip)
    stop = tl.load(reach + 2 * tl.program_id(0) + 1)
    for at in range(tl.load(reach + 2 * tl.program_id(0)), stop, _STEP):
        query = at + tl.arange(0, _STEP)
        cell, seen = _in_band(band, lanes, query, ranges_of(table, query, stop), key, heads)
        rows = _load_strip(by_query, stop, query, tl.program_id(2), heads)
        total = add_product(total, tl.trans(tl.load(cell, seen, 0.0)), rows)
    place, inside = _strip(out, keys, key, tl.program_id(2), heads)
    tl.store(place, total, inside)


class Band:
    """The layout of the bands of some ranges, and the three products that read or write one."""

    def __init__(self, ranges: Ranges, queries: Tensor, keys: Tensor, heads: int) -> None:
        self.table, self.heads, self.queries, self.keys = (
            ranges.table,
            Heads.of(queries, heads),
            len(queries),
            len(keys),
        )
        self.lanes = max(2 * SHORT.value, triton.next_power_of_2(ranges.longest + 1))
        self.warps = min(16, max(1, self.lanes // 256))  # for a program that holds one row
        self._plan = self.table, self.queries, self.keys, self.lanes, self.heads
        self._reach: Tensor | None = None

    def products(self, by_query: Tensor, by_key: Tensor) -> Tensor:
        """A band of each query's row times each of its keys' rows, head by head."""
        band = by_query.new_empty(self.queries, self.heads.count, self.lanes)
        launch(_products, (*self.heads.grid(self.queries)[:2], 2), (by_query, by_key, band), *self._plan)
        return band

    def sum_over_keys(self, band: Tensor, by_key: Tensor) -> Tensor:
        """For each query, its keys' rows weighted by the band."""
        out = by_key.new_empty(self.queries, by_key.shape[1])
        launch(_sum_over_keys, self.heads.grid(self.queries), (band, by_key, out), *self._plan)
        return out

    def sum_over_queries(self, band: Tensor, by_query: Tensor) -> Tensor:
        """For each key, the rows of the queries that see it, weighted by the band."""
        out, grid = by_query.new_empty(self.keys, by_query.shape[1]), self.heads.grid(self.keys)
        if self._reach is None:
            self._reach = self.table.new_empty(grid[0], 2, dtype=torch.int32)
            launch(_find_reach, grid[:1], (self.table, self._reach), self.queries)
        launch(_sum_over_queries, grid, (band, by_query, self._reach, out), *self._plan)
        return out

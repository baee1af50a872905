"""A tile of neighbouring queries against a block of keys, and the products between them.

Blocks start at multiples of KEYS, so every kernel meets the same pairs in the same shapes. A matrix is its address
and its number of rows.
"""

from dataclasses import dataclass
from typing import Any, Self

import triton
import triton.language as tl

QUERIES, KEYS = tl.constexpr(16), tl.constexpr(32)
_FEATURES = tl.constexpr(16)  # multiplied at a time
_SEARCHED = tl.constexpr(512)  # ranges read at a time
_NOWHERE = tl.constexpr(2**30)


@dataclass(frozen=True)
class Columns:
    """A row is `heads` runs of `depth` columns. One program writes a strip of one run."""

    heads: int
    depth: int
    strip: int

    @classmethod
    def of(cls, width: int, heads: int, *more: Any) -> Self:
        return cls(heads, width // heads, min(64, max(16, triton.next_power_of_2(width // heads))), *more)

    def query_grid(self, queries: int) -> tuple[int, int, int]:
        return triton.cdiv(queries, QUERIES.value), self.heads, triton.cdiv(self.depth, self.strip)

    def key_grid(self, keys: int) -> tuple[int, int, int]:
        return triton.cdiv(keys, KEYS.value), self.heads, triton.cdiv(self.depth, self.strip)


@triton.jit
def zeros(rows: tl.constexpr, columns: tl.constexpr):
    """Triton 3.6 cannot put a constant's attribute straight into a shape."""
    return tl.zeros((rows, columns), tl.float32)


@triton.jit
def _ranges_of(table, query, queries):
    """Each query's start, stop and own key, and the first and last key that it sees."""
    start = tl.load(table + 3 * query, query < queries, 0).to(tl.int32)
    stop = tl.load(table + 3 * query + 1, query < queries, 0).to(tl.int32)
    own = tl.load(table + 3 * query + 2, query < queries, -1).to(tl.int32)
    first = tl.where(start < stop, start, tl.where(own >= 0, own, _NOWHERE))
    return (start, stop, own), first, tl.maximum(tl.where(start < stop, stop - 1, -1), own)


@triton.jit
def open_tile(table, queries, index):
    """A tile is its queries, their ranges, and the start and stop of the blocks that they reach."""
    query = tl.arange(0, QUERIES) + index * QUERIES
    ranges, first, last = _ranges_of(table, query, queries)
    return query, ranges, tl.min(first) // KEYS, (tl.max(last) + KEYS) // KEYS


@triton.jit
def tiles_reaching(table, queries, block):
    """The start and stop of the tiles that may see a block."""
    low, high = tl.full((), _NOWHERE, tl.int32), tl.full((), -1, tl.int32)
    for at in range(0, queries, _SEARCHED):
        query = at + tl.arange(0, _SEARCHED)
        _, first, last = _ranges_of(table, query, queries)
        reaches = (first < (block + 1) * KEYS) & (last >= block * KEYS)
        low = tl.minimum(low, tl.min(tl.where(reaches, query, _NOWHERE)))
        high = tl.maximum(high, tl.max(tl.where(reaches, query, -1)))
    return low // QUERIES, (high + QUERIES) // QUERIES


@triton.jit
def keys_of(block):
    return tl.arange(0, KEYS) + block * KEYS


@triton.jit
def distances(tile, block):
    """(QUERIES, KEYS), or -1 where the query may not see the key."""
    start, stop, own = tile[1]
    key = keys_of(block)[None, :]
    inside = (key >= start[:, None]) & (key < stop[:, None])
    return tl.where(inside, stop[:, None] - key, tl.where(key == own[:, None], 0, -1))


@triton.jit
def _cells(matrix, rows, head, column, columns: tl.constexpr):
    at = (rows.to(tl.int64) * columns.heads + head) * columns.depth
    return matrix[0] + at[:, None] + column[None, :], (rows < matrix[1])[:, None] & (column < columns.depth)[None, :]


@triton.jit
def products(by_query, by_key, tile, block, head, columns: tl.constexpr):
    """(QUERIES, KEYS): each query's row of one matrix times each key's row of another, in one head's columns."""
    total = zeros(QUERIES, KEYS)
    for at in range(0, columns.depth, _FEATURES):
        left, has_left = _cells(by_query, tile[0], head, at + tl.arange(0, _FEATURES), columns)
        right, has_right = _cells(by_key, keys_of(block), head, at + tl.arange(0, _FEATURES), columns)
        total = add_product(total, tl.load(left, has_left, 0.0), tl.trans(tl.load(right, has_right, 0.0)))
    return total


@triton.jit
def add_product(total, left, right):
    return tl.dot(left, right, total, input_precision="ieee")


@triton.jit
def _strip(matrix, rows, columns: tl.constexpr):
    column = tl.program_id(2) * columns.strip + tl.arange(0, columns.strip)
    return _cells(matrix, rows, tl.program_id(1), column, columns)


@triton.jit
def load_strip(matrix, rows, columns: tl.constexpr):
    """This program's columns of these rows."""
    cells, real = _strip(matrix, rows, columns)
    return tl.load(cells, real, 0.0)


@triton.jit
def store_strip(matrix, rows, values, columns: tl.constexpr):
    cells, real = _strip(matrix, rows, columns)
    tl.store(cells, values, real)

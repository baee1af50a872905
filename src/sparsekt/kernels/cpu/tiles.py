"""Tiles of queries. Each lane of a vector holds one query, and a scratch row holds one key for all of them.

A softmax, a threshold or a running sum over keys is then plain arithmetic down the rows.
"""

import numpy as np

from sparsekt.kernels.cpu.compiling import cached, compiled
from sparsekt.kernels.cpu.launch import Array, aligned
from sparsekt.kernels.cpu.product import Matrix
from sparsekt.kernels.cpu.simd import LANES, Pointer, full, load, store, where

# The columns of a plan. A group is a run of tiles that shares no key with another run.
FIRST_QUERY, QUERIES, FIRST_KEY, KEYS, WORK_BEFORE, WORK_BEFORE_GROUP = range(6)


@cached
def plan_tiles(ranges: Array) -> Array:
    """Split the queries into tiles of neighbours whose keys overlap. A closing row holds the total work."""
    tiles = np.zeros((len(ranges) + 1, 6), np.int64)
    count = low = high = 0
    for query in range(len(ranges)):
        start, stop = ranges[query, 0], max(ranges[query, 1], ranges[query, 2] + 1)
        apart = start < stop and low < high and (start >= high or stop <= low)
        if count == 0 or apart or tiles[count - 1, QUERIES] == LANES:
            tiles[count, FIRST_QUERY] = query
            count, low, high = count + 1, start, start
        if start < stop:
            low, high = (min(low, start), max(high, stop)) if low < high else (start, stop)
        tiles[count - 1, QUERIES] += 1
        tiles[count - 1, FIRST_KEY], tiles[count - 1, KEYS] = low, high - low

    lowest_to_come = np.empty(count, np.int64)
    for tile in range(count - 1, -1, -1):
        low = lowest_to_come[tile] = min(low, tiles[tile, FIRST_KEY])
    high = group = 0
    for tile in range(count):
        if lowest_to_come[tile] >= high:
            group = tiles[tile, WORK_BEFORE]
        high = max(high, tiles[tile, FIRST_KEY] + tiles[tile, KEYS])
        tiles[tile, WORK_BEFORE_GROUP] = group
        tiles[tile + 1, WORK_BEFORE] = tiles[tile, WORK_BEFORE] + tiles[tile, KEYS] + LANES
    return tiles[: count + 1]


@compiled
def part_of(tiles: Array, tile: int, parts: int, writes_keys: bool) -> int:
    """Which thread takes a tile. If it writes to its keys' rows, its whole group goes to one thread."""
    return tiles[tile, WORK_BEFORE_GROUP if writes_keys else WORK_BEFORE] * parts // tiles[-1, WORK_BEFORE]


@compiled
def scratch(tiles: Array, buffers: int, depth: int) -> Array:
    """Buffers with a row for each key of the largest tile, or for each of `depth` features."""
    rows = max(depth, 3)
    for tile in range(len(tiles)):
        rows = max(rows, tiles[tile, KEYS])
    return aligned(buffers, rows * LANES)


@compiled
def fill_distances(distance: Pointer, ranges: Array, tile: Array) -> None:
    """Write the distance from each query of the tile to each key, or -1 where it may not see the key."""
    for bound in range(3):
        store(distance, bound * LANES, full(-1.0))
        for lane in range(tile[QUERIES]):
            distance[bound * LANES + lane] = ranges[tile[FIRST_QUERY] + lane, bound] - tile[FIRST_KEY]
    start, stop, own = load(distance, 0), load(distance, LANES), load(distance, 2 * LANES)
    for key in range(tile[KEYS]):
        outside = where(own == key, 0.0, -1.0)
        store(distance, key * LANES, where((start <= key) & (stop > key), stop - key, outside))


@compiled
def into_lanes(out: Pointer, rows: Matrix, queries: int, depth: int) -> None:
    """Transpose the tile's rows, so that each feature is one vector."""
    source, stride = rows
    if queries < LANES:
        for feature in range(depth):
            store(out, feature * LANES, full(0.0))
    for lane in range(queries):
        for feature in range(depth):
            out[feature * LANES + lane] = source[lane * stride + feature]

"""Training's large matrix products, with their factors rounded to bfloat16. Sums and results stay in float32.

One instruction multiplies two such numbers in each lane, so a word here holds a pair: those at depths k and half + k.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torch import Tensor

from sparsekt.kernels.cpu.compiling import compiled
from sparsekt.kernels.cpu.launch import Array, aligned
from sparsekt.kernels.cpu.product import WIDE, Matrix, product, product_transposed, register_tile, rows_from
from sparsekt.kernels.cpu.simd import LANES, MULTIPLIES_PAIRS, address, advance, load_first, paired, store

Factor = tuple[Matrix, Array]  # a matrix, and its rounded panels or none

_HEIGHT = 8  # rows of a tile
_LEAST_ROWS, _LEAST_SIDE = 256, 32  # with fewer, rounding costs more than it saves
_tile = register_tile(_HEIGHT, WIDE, pairs=True)
_allowed = ContextVar("rounding", default=False)


@contextmanager
def rounding(allowed: bool) -> Iterator[None]:
    """Operations that start in here may round, and then do so in their backward pass too."""
    before = _allowed.set(allowed and MULTIPLIES_PAIRS)
    try:
        yield
    finally:
        _allowed.reset(before)


def rounds(rows: int, weight: Tensor) -> int:
    """1 if so many rows times this weight should be rounded."""
    return int(_allowed.get() and rows >= _LEAST_ROWS and min(weight.shape) >= _LEAST_SIDE)


@compiled
def _panels(b: Matrix, depth: int, columns: int) -> Array:
    """(columns / WIDE, half, WIDE) words, filled up with zeros."""
    half, padded = (depth + 1) // 2, -(-columns // WIDE) * WIDE
    panels = aligned(padded // WIDE * half, WIDE)
    for k in range(half):
        for column in range(0, padded, LANES):
            first = load_first(b[0], k * b[1] + column, columns - column)
            second = load_first(b[0], (half + k) * b[1] + column, columns - column if half + k < depth else 0)
            store(address(panels), column // WIDE * WIDE * half + k * WIDE + column % WIDE, paired(first, second))
    return panels


@compiled
def as_factor(b: Array, rounded: int) -> Factor:
    matrix = rows_from(b, 0, 0)
    return matrix, _panels(matrix, *b.shape) if MULTIPLIES_PAIRS and rounded else aligned(0, 0)


@compiled
def _tiles(out: Matrix, a: Array, steps: tuple[int, int, int], b: Array, shape: tuple, add: bool) -> None:
    """`steps` lead in `a` to the next WIDE rows, to the next row among those, and to the next pair."""
    rows, half, columns = shape
    for column in range(0, columns, WIDE):
        panel = advance(address(b), column * half), WIDE
        for row in range(0, rows, _HEIGHT):
            target = advance(out[0], row * out[1] + column), out[1]
            strip = advance(address(a), row // WIDE * steps[0] + row % WIDE * steps[1]), steps[1]
            _tile(target, strip, steps[2], panel, (rows - row, half, columns - column), add)


@compiled
def multiply(out: Matrix, a: Matrix, factor: Factor, shape: tuple[int, int, int], add: bool) -> None:
    """As `product`."""
    (rows, depth, columns), (b, panels) = shape, factor
    if not (MULTIPLIES_PAIRS and len(panels)):
        product(out, a, b, shape, add)
        return
    half = (depth + 1) // 2
    stride = -(-half // LANES) * LANES | LANES  # an odd number of cache lines, so that rows do not collide
    pairs = aligned(rows, stride)
    for row in range(rows):
        for k in range(0, half, LANES):
            first = load_first(a[0], row * a[1] + k, half - k)
            second = load_first(a[0], row * a[1] + half + k, depth - half - k)
            store(address(pairs), row * stride + k, paired(first, second))
    _tiles(out, pairs, (WIDE * stride, stride, 1), panels, (rows, half, columns), add)


@compiled
def add_transposed(out: Matrix, a: Matrix, b: Matrix, shape: tuple[int, int, int], rounded: int) -> None:
    """As `product_transposed`, adding to `out`."""
    if not (MULTIPLIES_PAIRS and rounded):
        product_transposed(out, a, b, shape, True)
        return
    rows, depth, columns = shape
    half = (depth + 1) // 2
    _tiles(
        out, _panels(a, depth, rows), (WIDE * half, 1, WIDE), _panels(b, depth, columns), (rows, half, columns), True
    )

"""The matrix product inside every kernel."""

from typing import Any

from sparsekt.kernels.cpu.compiling import compiled
from sparsekt.kernels.cpu.launch import Array
from sparsekt.kernels.cpu.simd import LANES, WIDE, WIDE_ROWS, Pointer, address, advance, registers

Matrix = tuple[Pointer, int]  # the first element, and the distance between rows

_ROWS = 8


@compiled
def rows_from(array: Array, row: int, column: int) -> Matrix:
    """The part of a two-dimensional array that starts at this row and column."""
    width = array.shape[1]
    return advance(address(array), row * width + column), width


@compiled
def row_at(array: Array, row: int) -> Pointer:
    return advance(address(array), row * array.shape[1])


def _register_tile(lanes: int, most_rows: int, ragged: bool) -> Any:
    """Compile the product for `most_rows` rows, up to 8, and one vector of columns, whose sums stay in registers."""
    full, load, store, load_first, store_first = registers(lanes)

    @compiled
    def put(out: Pointer, at: int, sums: Any, columns: int, add: bool) -> None:
        if ragged:
            store_first(out, at, sums + load_first(out, at, columns) if add else sums, columns)
        else:
            store(out, at, sums + load(out, at) if add else sums)

    @compiled
    def tile(out: Matrix, a: Matrix, a_step: int, b: Matrix, shape: tuple[int, int, int], add: bool) -> None:
        rows, depth, columns = shape
        (x, x_row), (y, y_row), (z, z_row) = a, b, out
        last = (rows - 1) * x_row  # rows past the last repeat it, and are not stored
        r1, r2, r3, r4 = min(x_row, last), min(2 * x_row, last), min(3 * x_row, last), min(4 * x_row, last)
        r5, r6, r7 = min(5 * x_row, last), min(6 * x_row, last), min(7 * x_row, last)
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = full(0.0)
        for _ in range(depth):
            v = load_first(y, 0, columns) if ragged else load(y, 0)
            s0, s1, s2, s3 = s0 + x[0] * v, s1 + x[r1] * v, s2 + x[r2] * v, s3 + x[r3] * v
            s4, s5, s6, s7 = s4 + x[r4] * v, s5 + x[r5] * v, s6 + x[r6] * v, s7 + x[r7] * v
            x, y = advance(x, a_step), advance(y, y_row)
        sums = (s0, s1, s2, s3, s4, s5, s6, s7)
        for row in range(most_rows):  # the compiler drops the other sums
            if row < rows:
                put(z, row * z_row, sums[row], columns, add)

    return tile


_wide_tile, _ragged_tile = _register_tile(WIDE, WIDE_ROWS, False), _register_tile(LANES, _ROWS, True)


@compiled
def _product(out: Matrix, a: Matrix, a_step: int, b: Matrix, shape: tuple[int, int, int], add: bool) -> None:
    rows, depth, columns = shape
    column = 0
    while column < columns:
        width = WIDE if columns - column >= WIDE else min(LANES, columns - column)
        panel = (advance(b[0], column), b[1])
        for row in range(0, rows, WIDE_ROWS if width == WIDE else _ROWS):
            target, strip = (advance(out[0], row * out[1] + column), out[1]), (advance(a[0], row * a[1]), a[1])
            if width == WIDE:
                _wide_tile(target, strip, a_step, panel, (rows - row, depth, width), add)
            else:
                _ragged_tile(target, strip, a_step, panel, (rows - row, depth, width), add)
        column += width


@compiled
def product(out: Matrix, a: Matrix, b: Matrix, shape: tuple[int, int, int], add: bool) -> None:
    """out = a @ b, or out += a @ b, for shape (rows, depth, columns). A row's result depends on no other row."""
    _product(out, a, 1, b, shape, add)


@compiled
def product_transposed(out: Matrix, a: Matrix, b: Matrix, shape: tuple[int, int, int], add: bool) -> None:
    """The same with a.T in place of a, which is stored as (depth, rows)."""
    _product(out, (a[0], 1), a[1], b, shape, add)

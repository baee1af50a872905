"""The matrix product inside every kernel."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import alloca_once, alloca_once_value, for_range, unpack_tuple
from numba.extending import intrinsic

from sparsekt.kernels.cpu.compiling import compiled
from sparsekt.kernels.cpu.launch import Array
from sparsekt.kernels.cpu.simd import (
    LANES,
    Pointer,
    address,
    advance,
    emit_add_product,
    emit_load,
    emit_store,
    load,
    repeat,
    store,
)

Matrix = tuple[Pointer, int]  # the first element, and the distance between rows

WIDE = 2 * LANES
# The rows of each tile. The tall one fills the registers, with room for operands; the others have the eight sums
# that keep two multipliers busy.
_TALL, _LOW, _NARROW = 8 if LANES == 16 else 6, 4, 8
_PANEL, _WORTH_PACKING = 1 << 14, 48  # floats; rows


@compiled
def rows_from(array: Array, row: int, column: int) -> Matrix:
    """The part of a two-dimensional array that starts at this row and column."""
    width = array.shape[1]
    return advance(address(array), row * width + column), width


@compiled
def row_at(array: Array, row: int) -> Pointer:
    return advance(address(array), row * array.shape[1])


def register_tile(height: int, lanes: int, ragged: bool = False, pairs: bool = False) -> Any:
    """The product for up to `height` rows and one vector of columns, whose sums stay in registers.

    It returns `height`. It is written in LLVM's terms, as Numba cannot keep a list of sums in registers.
    With `pairs`, both factors are words from `paired`, and the right one is padded to a whole vector.
    """
    vector = ir.VectorType(ir.FloatType(), lanes)

    def generate(_: Any, to: ir.IRBuilder, __: Any, values: list) -> ir.Value:
        out, a, a_step, b, shape, add = values
        (z, z_row), (x, x_row), (y, y_row), (rows, depth, columns) = (unpack_tuple(to, t) for t in (out, a, b, shape))
        count, last = columns if ragged or pairs else None, to.sub(rows, rows.type(1))
        # Rows past the last repeat it, and are not stored.
        numbers = [to.select(to.icmp_signed("<", rows.type(n), rows), rows.type(n), last) for n in range(height)]
        starts = [to.gep(x, [to.mul(number, x_row)]) for number in numbers]
        sums = [alloca_once_value(to, vector(None)) for _ in numbers]
        with for_range(to, depth) as step:
            factors = emit_load(to, vector, y, to.mul(step.index, y_row), count if ragged else None)
            for start, total in zip(starts, sums, strict=True):
                factor = repeat(to, to.load(to.gep(start, [to.mul(step.index, a_step)])), lanes)
                to.store(emit_add_product(to, to.load(total), factor, factors, pairs), total)
        for number, total in enumerate(sums):
            with to.if_then(to.icmp_signed("<", rows.type(number), rows), likely=True):
                at = to.mul(rows.type(number), z_row)
                with to.if_then(add):
                    to.store(to.fadd(to.load(total), emit_load(to, vector, z, at, count)), total)
                emit_store(to, z, at, to.load(total), count)
        return rows.type(height)

    return intrinsic(lambda _, out, a, a_step, b, shape, add: (types.intp(out, a, a_step, b, shape, add), generate))


_wide_tile, _low_tile = register_tile(_TALL, WIDE), register_tile(_LOW, WIDE)
_narrow_tile, _ragged_tile = register_tile(_NARROW, LANES), register_tile(_NARROW, LANES, ragged=True)


@intrinsic
def _on_stack(_: Any) -> tuple:
    """Room for a panel, until the calling function returns."""

    def generate(_: Any, to: ir.IRBuilder, *__: Any) -> Any:
        space = alloca_once(to, ir.FloatType(), _PANEL)
        space.align = 64
        return space

    return types.CPointer(types.float32)(), generate


@compiled
def _product(out: Matrix, a: Matrix, a_step: int, b: Matrix, shape: tuple[int, int, int], add: bool) -> None:
    (rows, depth, columns), column, packed = shape, 0, _on_stack()
    while column < columns:
        width = WIDE if columns - column >= WIDE else min(LANES, columns - column)
        panel, stride, row = advance(b[0], column), b[1], 0
        if width == WIDE and rows >= _WORTH_PACKING and depth * WIDE <= _PANEL:
            for step in range(depth):  # rows that lie a power of two apart would push each other out of the cache
                store(packed, step * WIDE, load(panel, step * stride))
                store(packed, step * WIDE + LANES, load(panel, step * stride + LANES))
            panel, stride = packed, WIDE
        while row < rows:
            target, strip = (advance(out[0], row * out[1] + column), out[1]), (advance(a[0], row * a[1]), a[1])
            left = rows - row
            operands = target, strip, a_step, (panel, stride), (left, depth, width), add
            if width < LANES:
                row += _ragged_tile(*operands)
            elif width == LANES:
                row += _narrow_tile(*operands)
            elif left <= _LOW or _TALL < left <= 2 * _LOW:
                row += _low_tile(*operands)
            else:
                row += _wide_tile(*operands)
        column += width


@compiled
def product(out: Matrix, a: Matrix, b: Matrix, shape: tuple[int, int, int], add: bool) -> None:
    """out = a @ b, or out += a @ b, for shape (rows, depth, columns). A row's result depends on no other row."""
    _product(out, a, 1, b, shape, add)


@compiled
def product_transposed(out: Matrix, a: Matrix, b: Matrix, shape: tuple[int, int, int], add: bool) -> None:
    """The same with a.T in place of a, which is stored as (depth, rows)."""
    _product(out, (a[0], 1), a[1], b, shape, add)

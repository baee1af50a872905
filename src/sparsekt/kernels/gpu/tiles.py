"""Rectangles of a matrix. A kernel knows a matrix as its address, its number of rows and its width."""

import triton
import triton.language as tl

_PROGRAMS = 264  # two for each multiprocessor of a large GPU


def spans(rows: int, programs: int, least: int) -> tuple[int, int]:
    """Cuts a sum over rows, which so many programs would take, until it fills a GPU: the spans, and a span's rows.

    The cut depends on the shapes alone, so the sum repeats exactly.
    """
    span = least * max(1, triton.cdiv(rows, least * max(1, _PROGRAMS // programs)))
    return max(1, triton.cdiv(rows, span)), span


@triton.jit
def zeros(rows: tl.constexpr, columns: tl.constexpr):
    """Triton 3.6 cannot put a constant's attribute straight into a shape."""
    return tl.zeros((rows, columns), tl.float32)


@triton.jit
def run(index, length: tl.constexpr):
    """The `index`th run of so many whole numbers."""
    return tl.arange(0, length) + index * length


@triton.jit
def cells(matrix, row, column):
    """Their places from the matrix's address, and which of them it has."""
    inside = (row < matrix[1])[:, None] & (column < matrix[2])[None, :]
    return row.to(tl.int64)[:, None] * matrix[2] + column[None, :], inside


@triton.jit
def load(matrix, row, column):
    at, inside = cells(matrix, row, column)
    return tl.load(matrix[0] + at, inside, 0.0)


@triton.jit
def store(matrix, row, column, values):
    at, inside = cells(matrix, row, column)
    tl.store(matrix[0] + at, values, inside)


@triton.jit
def add_product(total, left, right):
    """On the tensor cores, with each number split in two, which is as exact as float32."""
    return tl.dot(left, right, total, input_precision="tf32x3")

"""Vector registers and raw pointers for Numba.

Numba's own vectoriser gives up on selections, reductions and register tiles. These few types let a kernel say
what it means, and LLVM maps them to whatever the processor has. Vectors take + - * / and comparisons, with
each other and with scalars; comparisons give masks, which take & and |.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from sparsekt.kernels.cpu.compiling import compiled

# For annotations: these types exist only in compiled code.
Vector = Any
Mask = Any
Pointer = Any

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8
# Of bfloat16. Intel's processors have the instruction too, but gain nothing by it; only AMD's have SSE4a.
MULTIPLIES_PAIRS = all(f"+{feature}" in _FEATURES for feature in ("avx512f", "avx512bf16", "sse4a"))

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, lanes: int, mask: bool = False) -> None:
        self.lanes, self.mask = lanes, mask
        super().__init__(f"{'mask' if mask else 'vector'}{lanes}")


@register_model(_Lanes)
class _Register(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.IntType(1) if kind.mask else _FLOAT, kind.lanes))


def repeat(builder: Any, scalar: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, lanes)(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, **flags)


def _lanewise(emit: Callable[..., Any], kinds: tuple, mask: bool = False) -> tuple:
    """The typing and code of `emit(builder, *vectors)`, with scalar operands repeated in every lane."""
    lanes = next(kind.lanes for kind in kinds if isinstance(kind, _Lanes))

    def generate(context: Any, builder: Any, _: Any, values: list) -> Any:
        vectors = [
            value
            if isinstance(kind, _Lanes)
            else repeat(builder, context.cast(builder, value, kind, types.float32), lanes)
            for kind, value in zip(kinds, values, strict=True)
        ]
        return emit(builder, *vectors)

    return _Lanes(lanes, mask)(*kinds), generate


def _binary(emit: Callable[..., Any], *operators: Callable, mask: bool = False) -> Any:
    """Make an intrinsic of `emit(builder, a, b)`, and let these operators mean the same for vectors."""

    def result(a: types.Type, b: types.Type) -> types.Type | None:
        on_lanes = isinstance(a, _Lanes) or isinstance(b, _Lanes)
        return _lanewise(emit, (a, b), mask)[0].return_type if on_lanes else None

    def generate(context: Any, builder: Any, signature: Any, values: list) -> Any:
        return _lanewise(emit, signature.args)[1](context, builder, signature, values)

    for symbol in operators:  # not by `overload`, which compiles a Python function for each use
        type_callable(symbol)(lambda _: result)
        for kinds in (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes):
            lower_builtin(symbol, *kinds)(generate)
    return intrinsic(lambda _, a, b: _lanewise(emit, (a, b), mask))


FUSE = ("contract",)  # lets a product and a sum become one instruction
_binary(lambda to, a, b: to.fadd(a, b, flags=FUSE), operator.add, operator.iadd)
_binary(lambda to, a, b: to.fsub(a, b, flags=FUSE), operator.sub, operator.isub)
_binary(lambda to, a, b: to.fmul(a, b, flags=FUSE), operator.mul, operator.imul)
_binary(lambda to, a, b: to.fdiv(a, b), operator.truediv)
_binary(lambda to, a, b: to.fcmp_ordered("<", a, b), operator.lt, mask=True)
_binary(lambda to, a, b: to.fcmp_ordered("<=", a, b), operator.le, mask=True)
_binary(lambda to, a, b: to.fcmp_ordered(">", a, b), operator.gt, mask=True)
_binary(lambda to, a, b: to.fcmp_ordered(">=", a, b), operator.ge, mask=True)
_binary(lambda to, a, b: to.fcmp_ordered("==", a, b), operator.eq, mask=True)
_binary(lambda to, a, b: to.and_(a, b), operator.and_, mask=True)
_binary(lambda to, a, b: to.or_(a, b), operator.or_, mask=True)
# Both give their first operand if either is NaN, so that a NaN there is not hidden.
maximum = _binary(lambda to, a, b: to.select(to.fcmp_ordered(">", b, a), b, a))
minimum = _binary(lambda to, a, b: to.select(to.fcmp_ordered("<", b, a), b, a))


@intrinsic
def where(_: Any, mask: Mask, a: Vector, b: Vector) -> tuple:
    return _lanewise(lambda to, *operands: to.select(*operands), (mask, a, b))


@intrinsic
def sqrt(_: Any, x: Vector) -> tuple:
    return _lanewise(lambda to, v: _call(to, f"llvm.sqrt.v{x.lanes}f32", v.type, v), (x,))


@intrinsic
def total(_: Any, x: Vector) -> tuple:
    """The sum of the lanes."""
    name = f"llvm.vector.reduce.fadd.v{x.lanes}f32"
    return types.float32(x), lambda _, to, __, v: _call(to, name, _FLOAT, _FLOAT(0), *v, fastmath=["reassoc"])


@intrinsic
def any_lane(_: Any, mask: Mask) -> tuple:
    name = f"llvm.vector.reduce.or.v{mask.lanes}i1"
    return types.boolean(mask), lambda _, to, __, v: _call(to, name, ir.IntType(1), *v)


@intrinsic
def address(_: Any, array: Any) -> tuple:
    """A pointer to an array's first element. It does not keep the array alive."""
    return types.CPointer(array.dtype)(array), lambda at, to, _, v: at.make_array(array)(at, to, v[0]).data


@intrinsic
def advance(_: Any, pointer: Pointer, count: int) -> tuple:
    return pointer(pointer, types.intp), lambda _, to, __, v: to.gep(v[0], [v[1]])


def _first_lanes(to: Any, count: Any, lanes: int) -> Any:
    return to.icmp_signed("<", ir.VectorType(_INT, lanes)(list(range(lanes))), repeat(to, to.trunc(count, _INT), lanes))


def emit_load(to: Any, vector: ir.VectorType, pointer: Any, at: Any, count: Any = None) -> Any:
    """The code of `load`, or with a count of `load_first`."""
    place, lanes = to.bitcast(to.gep(pointer, [at]), vector.as_pointer()), vector.count
    if count is None:
        return to.load(place, align=4)
    name, loaded = f"llvm.masked.load.v{lanes}f32.p0", cgutils.alloca_once(to, vector)
    with to.if_else(to.icmp_signed(">=", count, count.type(lanes)), likely=True) as (whole, part):
        with whole:
            to.store(to.load(place, align=4), loaded)
        with part:
            to.store(_call(to, name, vector, place, _INT(4), _first_lanes(to, count, lanes), vector(None)), loaded)
    return to.load(loaded)


def emit_store(to: Any, pointer: Any, at: Any, x: Any, count: Any = None) -> None:
    """The code of `store`, or with a count of `store_first`."""
    place, lanes = to.bitcast(to.gep(pointer, [at]), x.type.as_pointer()), x.type.count
    if count is None:
        to.store(x, place, align=4)
        return
    # A masked store is slow to read back, and some processors have none, so a whole vector goes the plain way.
    with to.if_else(to.icmp_signed(">=", count, count.type(lanes)), likely=True) as (whole, part):
        with whole:
            to.store(x, place, align=4)
        with part:
            name = f"llvm.masked.store.v{lanes}f32.p0"
            _call(to, name, ir.VoidType(), x, place, _INT(4), _first_lanes(to, count, lanes))


def registers(lanes: int) -> tuple[Any, Any, Any, Any, Any]:
    """`full`, `load`, `store`, `load_first` and `store_first` for vectors of so many lanes.

    `load(pointer, at)` and `store(pointer, at, vector)` move a whole vector. The other two take a last
    argument, a count, and touch only that many lanes; the rest load as 0.
    """
    kind, vector = _Lanes(lanes), ir.VectorType(_FLOAT, lanes)
    place = (types.CPointer(types.float32), types.intp)
    loading, storing = (lambda _, to, __, v: emit_load(to, vector, *v)), (lambda _, to, __, v: emit_store(to, *v))
    return (
        intrinsic(lambda _, x: (kind(types.float32), lambda _, to, __, v: repeat(to, v[0], lanes))),
        intrinsic(lambda _, p, at: (kind(*place), loading)),
        intrinsic(lambda _, p, at, x: (types.void(*place, kind), storing)),
        intrinsic(lambda _, p, at, count: (kind(*place, types.intp), loading)),
        intrinsic(lambda _, p, at, x, count: (types.void(*place, kind, types.intp), storing)),
    )


full, load, store, load_first, store_first = registers(LANES)
_INTS, _FLOATS = ir.VectorType(_INT, LANES), ir.VectorType(_FLOAT, LANES)


@intrinsic
def uniform(_: Any, seed: int, counter: int) -> tuple:
    """Random numbers in [0, 1) for counter, counter + 1, ...: a hash, so a backward pass can repeat them."""

    def generate(_: Any, to: Any, __: Any, v: list) -> Any:
        key, x = (repeat(to, to.trunc(value, _INT), LANES) for value in v)
        x = to.add(x, _INTS(list(range(LANES))))
        for multiplier in (0x9E3779B1, 0x7FEB352D, 0x846CA68B):
            x = to.mul(to.xor(x, key), _INTS(multiplier))
            key = to.lshr(x, _INTS(15))
        return to.fmul(to.sitofp(to.lshr(x, _INTS(8)), _FLOATS), _FLOATS(2.0**-24))

    return _Lanes(LANES)(types.int64, types.int64), generate


@intrinsic
def paired(_: Any, a: Vector, b: Vector) -> tuple:
    """Both rounded to bfloat16, in the two halves of each lane."""

    def generate(to: Any, *vectors: Any) -> Any:
        low, high = (to.add(to.bitcast(each, _INTS), _INTS(0x8000)) for each in vectors)
        return to.bitcast(to.or_(to.lshr(low, _INTS(16)), to.and_(high, _INTS(-0x10000))), _FLOATS)

    return _lanewise(generate, (a, b))


def emit_add_product(to: Any, total: Any, a: Any, b: Any, pairs: bool) -> Any:
    """The code of total + a b or, for double vectors of `pairs`, of total plus both products in each lane."""
    if not (pairs and MULTIPLIES_PAIRS):
        return to.fadd(total, to.fmul(a, b, flags=FUSE), flags=FUSE)
    halves = []
    for first in (0, LANES):
        sums, x, y = (to.shuffle_vector(v, v, _INTS(list(range(first, first + LANES)))) for v in (total, a, b))
        name = "llvm.x86.avx512bf16.dpbf16ps.512"
        halves.append(_call(to, name, _FLOATS, sums, to.bitcast(x, _INTS), to.bitcast(y, _INTS)))
    return to.shuffle_vector(*halves, ir.VectorType(_INT, 2 * LANES)(list(range(2 * LANES))))


@intrinsic
def _lowest_bits_as_exponent(_: Any, x: Vector) -> tuple:
    return _lanewise(lambda to, v: to.bitcast(to.shl(to.bitcast(v, _INTS), _INTS(23)), _FLOATS), (x,))


_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves the nearest integer, plus the exponent's bias, in the low bits


@compiled
def exp_near_zero(r: Vector) -> Vector:
    """For |r| <= ln 2 / 2."""
    return 1.0 + r * (1.0 + r * (0.5 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))


@compiled
def exp(x: Vector) -> Vector:
    """To about 2e-7. Exactly 0 below -60, which keeps slow subnormal numbers out of later products."""
    bounded = minimum(maximum(x, -60.0), 87.0)
    rounded = bounded * 1.44269504 + _ROUNDER
    power = rounded - _ROUNDER
    r = bounded - power * 0.693359375 + power * 2.12194440e-4  # ln 2 in two parts
    return where(x < -60.0, 0.0, exp_near_zero(r) * _lowest_bits_as_exponent(rounded))


@compiled
def dropped(x: Vector, rate: float, seed: int, counter: int) -> Vector:
    """Dropout. The same seed and counter drop the same lanes."""
    return where(uniform(seed, counter) >= rate, x * (1.0 / (1.0 - rate)), 0.0) if rate > 0 else x

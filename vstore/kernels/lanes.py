"""Vectors of any fixed length as values in a kernel, with the usual operators.

LLVM maps each operation onto the CPU's registers, so this much is the same everywhere; what
differs by CPU is in `instructions`. A scalar operand is repeated across the lanes. Comparisons
give boolean lanes.
"""

from typing import Any

from llvmlite import ir

from vstore.kernels.intrinsics import intrinsic, kinds, literal_intrinsic, types
from vstore.kernels.pointers import WORD, emit_access, emit_call

Lanes = Any
INDEX = ir.IntType(32)


def emit_shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(INDEX, len(order))(order))


def _emit_lanes(context: Any, builder: Any, kind: Any, given: Any, value: Any) -> Any:
    if isinstance(given, kinds.Vector):
        return value
    scalar = context.cast(builder, value, given, kind.dtype)
    one = builder.insert_element(kind.llvm(None), scalar, INDEX(0))
    return emit_shuffle(builder, one, one, [0] * kind.count)


def vector_among(operands: Any) -> Any:
    vectors = {operand for operand in operands if isinstance(operand, kinds.Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def emit_operands(context: Any, builder: Any, given: Any, values: Any) -> tuple[Any, list[Any]]:
    kind = vector_among(given)
    pairs = zip(given, values, strict=True)
    return kind, [_emit_lanes(context, builder, kind, *pair) for pair in pairs]


def comparison(symbol: str) -> Any:
    names = ("fcmp_ordered", "icmp_signed", "icmp_unsigned")
    return lambda builder, kind, a, b: getattr(builder, kind.pick(*names))(symbol, a, b)


def _emit_lanewise(*names: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, operands = emit_operands(context, builder, signature.args, args)
        return emit_call(builder, f"llvm.{kind.pick(*names)}.{kind.suffix}", kind.llvm, *operands)

    return emit


def _emit_extreme(symbol: str) -> Any:
    # A compare and a select, unlike llvm.minnum, is one instruction on x86.
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, (a, b) = emit_operands(context, builder, signature.args, args)
        return builder.select(comparison(symbol)(builder, kind, a, b), a, b)

    return emit


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    return vector_among((a, b))(a, b), _emit_extreme("<")


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    return vector_among((a, b))(a, b), _emit_extreme(">")


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, on floats."""
    return vector_among((a, b, c))(a, b, c), _emit_lanewise("fmuladd", "", "")


@intrinsic
def magnitude(typing: Any, floats: Any) -> Any:
    return floats(floats), _emit_lanewise("fabs", "", "")


@intrinsic
def select(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _, operands = emit_operands(context, builder, signature.args[1:], args[1:])
        return builder.select(args[0], *operands)

    return vector_among((chosen, otherwise))(mask, chosen, otherwise), emit


@literal_intrinsic
def splat(typing: Any, value: Any, dtype: Any, count: Any) -> Any:
    kind = kinds.Vector(dtype.instance_type, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_lanes(context, builder, kind, value, args[0])

    return kind(value, dtype, count), emit


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """Each lane's value in another type. Floats are truncated, and must fit."""
    kind = kinds.Vector(dtype.instance_type, vector.count)
    widens = kind.bits > vector.bits
    if kind.floating:
        name = vector.pick("fpext" if widens else "fptrunc", "sitofp", "uitofp")
    else:
        name = vector.pick("fptosi", *(("sext", "zext") if widens else ("trunc", "trunc")))
    return kind(vector, dtype), lambda _, builder, __, a: getattr(builder, name)(a[0], kind.llvm)


@intrinsic
def reinterpret(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of another type."""
    lane = dtype.instance_type
    kind = kinds.Vector(lane, vector.count * vector.bits // lane.bitwidth)
    return kind(vector, dtype), lambda _, builder, __, args: builder.bitcast(args[0], kind.llvm)


@literal_intrinsic
def load(typing: Any, pointer: Any, count: Any) -> Any:
    kind = kinds.Vector(pointer.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        nbytes = WORD(kind.count * pointer.itemsize)
        return builder.load(emit_access(context, builder, args[0], kind.llvm, nbytes), align=1)

    return kind(pointer, count), emit


@literal_intrinsic
def load_first(typing: Any, pointer: Any, count: Any, wanted: Any) -> Any:
    """Reads only the first `wanted` of `count` lanes; the others are zero."""
    kind = kinds.Vector(pointer.dtype, count.literal_value)
    numbers = kinds.Vector(types.int32, kind.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        nbytes = builder.mul(args[2], WORD(pointer.itemsize))
        address = emit_access(context, builder, args[0], kind.llvm, nbytes)
        limit = _emit_lanes(context, builder, numbers, types.int64, args[2])
        mask = builder.icmp_signed("<", numbers.llvm(list(range(kind.count))), limit)
        name = f"llvm.masked.load.{kind.suffix}.p0"
        return emit_call(builder, name, kind.llvm, address, INDEX(1), mask, kind.llvm(None))

    return kind(pointer, count, types.int64), emit


@intrinsic
def load_each(typing: Any, pointer: Any, places: Any) -> Any:
    """pointer[places], for int32 places that are not negative."""
    kind = kinds.Vector(pointer.dtype, places.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        last = emit_call(builder, f"llvm.vector.reduce.umax.{places.suffix}", INDEX, args[1])
        nbytes = builder.mul(builder.add(builder.zext(last, WORD), WORD(1)), WORD(pointer.itemsize))
        start = emit_access(context, builder, args[0], kind.llvm.element, nbytes)
        addresses = builder.gep(start, [args[1]], source_etype=kind.llvm.element)
        addresses.type = ir.VectorType(start.type, kind.count)
        every = kinds.Vector(types.boolean, kind.count).llvm([1] * kind.count)
        name = f"llvm.masked.gather.{kind.suffix}.v{kind.count}p0"
        return emit_call(builder, name, kind.llvm, addresses, INDEX(1), every, kind.llvm(None))

    return kind(pointer, places), emit


@intrinsic
def store(typing: Any, pointer: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        nbytes = WORD(vector.count * pointer.itemsize)
        builder.store(args[1], emit_access(context, builder, args[0], vector.llvm, nbytes), align=1)

    return (types.void(pointer, vector), emit) if pointer.dtype == vector.dtype else None


@intrinsic
def count_of(typing: Any, vector: Any) -> Any:
    """The number of lanes, as a constant."""
    return types.literal(vector.count)(vector), lambda *_: WORD(vector.count)

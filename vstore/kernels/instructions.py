"""The few primitives whose instructions differ by CPU. Each gives the same result on all."""

from collections.abc import Callable
from typing import Any, Final

from llvmlite import ir

from vstore.kernels.cpu import FAMILY, FEATURES, REGISTER_BYTES
from vstore.kernels.intrinsics import intrinsic, kinds, types
from vstore.kernels.lanes import INDEX, emit_shuffle
from vstore.kernels.pointers import emit_call

_X86: Final = FAMILY in ("avx512", "avx2")
_VNNI: Final = _X86 and ("avx512vnni" if FAMILY == "avx512" else "avxvnni") in FEATURES
_SDOT: Final = FAMILY == "neon" and "dotprod" in FEATURES

# An 8-bit code is stored as its value (-127..127) plus this.
CODE_OFFSET: Final = 128
# `dot_codes` adds this many times the query's sum, which VNNI gives no cheap way to avoid.
DOT_EXCESS: Final = CODE_OFFSET if _VNNI else 0
TABLE_ENTRIES: Final = 16


def _register(bits: int) -> Any:
    return ir.VectorType(ir.IntType(bits), 8 * REGISTER_BYTES // bits)


def _filled(kind: Any, value: float) -> Any:
    return kind([value] * kind.count)


def _by_register(builder: Any, emit: Callable[..., Any], *operands: Any) -> Any:
    """Applies `emit` to each register's worth of the operands, and joins the results."""
    pieces = operands[-1].type.count * operands[-1].type.element.width // (8 * REGISTER_BYTES)

    def piece(value: Any, number: int) -> Any:
        size = value.type.count // pieces
        return emit_shuffle(builder, value, value, range(number * size, (number + 1) * size))

    parts = [emit(builder, *(piece(value, n) for value in operands)) for n in range(pieces)]
    while len(parts) > 1:
        order = range(2 * parts[0].type.count)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [emit_shuffle(builder, low, high, order) for low, high in pairs]
    return parts[0]


def _pair_products(builder: Any, unsigned: Any, signed: Any) -> Any:
    name = "avx2.pmadd.ub.sw" if FAMILY == "avx2" else "avx512.pmaddubs.w.512"
    return emit_call(builder, f"llvm.x86.{name}", _register(16), unsigned, signed)


def _add_widened(builder: Any, sums: Any, pairs: Any) -> Any:
    name = "avx2.pmadd.wd" if FAMILY == "avx2" else "avx512.pmaddw.d.512"
    quads = emit_call(builder, f"llvm.x86.{name}", sums.type, pairs, _filled(pairs.type, 1))
    return builder.add(sums, quads)


def _unsigned_dot(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """x86. Without VNNI, two neighbouring products must fit an int16 together."""
    if _VNNI:
        name = f"llvm.x86.avx512.vpdpbusd.{8 * REGISTER_BYTES}"
        return emit_call(builder, name, sums.type, sums, unsigned, signed)
    return _add_widened(builder, sums, _pair_products(builder, unsigned, signed))


def _signed_dot(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    if _SDOT:
        return emit_call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, a, b)
    if _X86:
        negative = builder.icmp_signed("<", b, b.type(None))
        if FAMILY == "avx2":
            a = emit_call(builder, "llvm.x86.avx2.psign.b", a.type, a, b)
        else:
            a = builder.select(negative, builder.neg(a), a)
        return _unsigned_dot(builder, sums, builder.select(negative, builder.neg(b), b), a)
    wide = ir.VectorType(INDEX, a.type.count)
    products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
    for first in range(4):
        sums = builder.add(
            sums, emit_shuffle(builder, products, products, range(first, wide.count, 4))
        )
    return sums


def _offset_dot(builder: Any, sums: Any, codes: Any, query: Any) -> Any:
    if _VNNI:
        return _unsigned_dot(builder, sums, codes, query)
    return _signed_dot(builder, sums, builder.xor(codes, _filled(codes.type, -CODE_OFFSET)), query)


_small_dot: Final = _unsigned_dot if _X86 else _signed_dot


def _nibble_dot(builder: Any, sums: Any, packed: Any, low_query: Any, high_query: Any) -> Any:
    low = builder.and_(packed, _filled(packed.type, 15))
    high = builder.lshr(packed, _filled(packed.type, 4))
    if _X86 and not _VNNI:
        # These products are small enough to be added before they are widened.
        pairs = _pair_products(builder, low, low_query), _pair_products(builder, high, high_query)
        return _add_widened(builder, sums, builder.add(*pairs))
    return _small_dot(builder, _small_dot(builder, sums, low, low_query), high, high_query)


@intrinsic
def dot_codes(typing: Any, sums: Any, codes: Any, query: Any) -> Any:
    """Adds to each int32 lane the product of its four 8-bit codes and four int8 query values."""
    return sums(sums, codes, query), lambda _, b, __, args: _by_register(b, _offset_dot, *args)


@intrinsic
def dot_small(typing: Any, sums: Any, values: Any, query: Any) -> Any:
    """Like `dot_codes`, for plain bytes below 128, and with no excess."""
    return sums(sums, values, query), lambda _, b, __, args: _by_register(b, _small_dot, *args)


@intrinsic
def dot_nibbles(typing: Any, sums: Any, packed: Any, low: Any, high: Any) -> Any:
    """Like `dot_small` on each byte's low four bits with one query, and its high with another."""
    signature = sums(sums, packed, low, high)
    return signature, lambda _, builder, __, args: _by_register(builder, _nibble_dot, *args)


@intrinsic
def look_up(typing: Any, table: Any, nibbles: Any) -> Any:
    """table[nibbles], for a table of 16 bytes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        repeated = (lane % TABLE_ENTRIES for lane in range(REGISTER_BYTES))
        table = emit_shuffle(builder, args[0], args[0], repeated)
        name = {
            "avx512": "llvm.x86.avx512.pshuf.b.512",
            "avx2": "llvm.x86.avx2.pshuf.b",
            "neon": "llvm.aarch64.neon.tbl1.v16i8",
        }.get(FAMILY)

        def one(builder: Any, nibbles: Any) -> Any:
            if name:
                return emit_call(builder, name, nibbles.type, table, nibbles)
            found = nibbles
            for lane in map(INDEX, range(REGISTER_BYTES)):
                entry = builder.extract_element(table, builder.extract_element(nibbles, lane))
                found = builder.insert_element(found, entry, lane)
            return found

        return _by_register(builder, one, args[1])

    return nibbles(table, nibbles), emit


@intrinsic
def from_float16(typing: Any, halves: Any) -> Any:
    """Finite float16 bit patterns, held as int16, as float32."""
    kind = kinds.Vector(types.float32, halves.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if FAMILY == "neon" or "f16c" in FEATURES:
            native = builder.bitcast(args[0], ir.VectorType(ir.HalfType(), kind.count))
            return builder.fpext(native, kind.llvm)
        # Move sign, exponent and fraction into place; a product corrects the exponent's bias.
        words = ir.VectorType(INDEX, kind.count)
        moved = builder.shl(builder.sext(args[0], words), _filled(words, 13))
        placed = builder.bitcast(builder.and_(moved, _filled(words, 0x8FFFE000)), kind.llvm)
        return builder.fmul(placed, _filled(kind.llvm, 2.0**112))

    return kind(halves), emit

"""Operations across the lanes of a vector: reductions, masks and shuffles."""

from typing import Any

from llvmlite import ir

from vstore.kernels.intrinsics import intrinsic, kinds, literal_intrinsic, types
from vstore.kernels.lanes import INDEX, emit_shuffle
from vstore.kernels.pointers import WORD, emit_call


def _folded(builder: Any, value: Any, combine: Any, lanes: int) -> Any:
    """Folds by halves, in one fixed order, so that a sum is the same on every call."""
    while (count := value.type.count // 2) >= lanes:
        halves = (range(count), range(count, 2 * count))
        value = combine(builder, *(emit_shuffle(builder, value, value, h) for h in halves))
    return value


def _reduction(vector: Any, combine: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(_folded(builder, args[0], combine, 1), INDEX(0))

    return vector.dtype(vector), emit


def _extreme(vector: Any, symbol: str) -> Any:
    compare = vector.pick("fcmp_ordered", "icmp_signed", "icmp_unsigned")
    return _reduction(
        vector, lambda builder, a, b: builder.select(getattr(builder, compare)(symbol, a, b), a, b)
    )


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    add = vector.pick("fadd", "add", "add")
    return _reduction(vector, lambda builder, a, b: getattr(builder, add)(a, b))


@intrinsic
def four_totals(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Of four vectors of int32. Most shuffles stay within 16 bytes, where they are cheapest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def woven(first: Any, second: Any, picks: tuple[int, ...]) -> Any:
            """Adds the picked lanes of each four, to those two places on."""
            order = [start + pick for start in range(0, a.count, 4) for pick in picks]
            halves = (
                emit_shuffle(builder, first, second, (i + by for i in order)) for by in (0, 2)
            )
            return builder.add(*halves)

        singles, pairs = (0, a.count, 1, a.count + 1), (0, 1, a.count, a.count + 1)
        sums = woven(woven(args[0], args[1], singles), woven(args[2], args[3], singles), pairs)
        return _folded(builder, sums, ir.IRBuilder.add, 4)

    return kinds.Vector(a.dtype, 4)(a, b, c, d), emit


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    return _extreme(vector, ">")


@intrinsic
def smallest(typing: Any, vector: Any) -> Any:
    return _extreme(vector, "<")


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """Up to 64 boolean lanes as an int, lane 0 lowest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.count)), WORD)

    return types.int64(mask), emit


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit; 64 for zero."""
    defined_for_zero = ir.IntType(1)(0)
    return types.int64(types.int64), lambda _, b, __, args: b.cttz(args[0], defined_for_zero)


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_call(builder, "llvm.ctpop.i64", WORD, args[0])

    return types.int64(types.int64), emit


@literal_intrinsic
def lane_numbers(typing: Any, count: Any) -> Any:
    """0, 1, 2... as int32."""
    kind = kinds.Vector(types.int32, count.literal_value)
    return kind(count), lambda *_: kind.llvm(list(range(kind.count)))


def _shuffle(a: Any, b: Any, order: Any) -> Any:
    """Lanes of `a` and then `b`, numbered as one run, in the given order."""
    order = list(order)
    kind = kinds.Vector(a.dtype, len(order))
    return kind(a, b), lambda _, builder, __, args: emit_shuffle(builder, args[0], args[1], order)


@intrinsic
def evens(typing: Any, a: Any, b: Any) -> Any:
    return _shuffle(a, b, range(0, 2 * a.count, 2))


@intrinsic
def odds(typing: Any, a: Any, b: Any) -> Any:
    return _shuffle(a, b, range(1, 2 * a.count, 2))


@intrinsic
def interleave(typing: Any, a: Any, b: Any) -> Any:
    """a0, b0, a1, b1..."""
    return _shuffle(a, b, (lane + side for lane in range(a.count) for side in (0, a.count)))


@intrinsic
def shift_in(typing: Any, before: Any, vector: Any) -> Any:
    """`vector` moved up one lane, with the last lane of `before` as its first."""
    return _shuffle(before, vector, range(vector.count - 1, 2 * vector.count - 1))

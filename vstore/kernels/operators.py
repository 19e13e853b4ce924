"""Teaches numba Python's operators on pointers and on vectors."""

import operator
from typing import Any

from numba.core import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from vstore.kernels.kinds import Pointer, Vector
from vstore.kernels.lanes import comparison, emit_operands, vector_among
from vstore.kernels.pointers import emit_element, emit_move


def _declare(operation: Any, signature_for: Any) -> None:
    """Types an operator directly, which compiles far quicker than numba's @overload."""

    class Template(AbstractTemplate):
        def generic(self, args: Any, keywords: Any) -> Any:
            return signature_for(*args)

    infer_global(operation)(Template)


def _indexed(pointer: Any, index: Any) -> bool:
    return isinstance(pointer, Pointer) and isinstance(index, types.Integer)


def _move(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return emit_move(builder, signature.args[0], *args)


def _read(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(emit_element(context, builder, signature.args[0], *args), align=1)


def _write(context: Any, builder: Any, signature: Any, args: Any) -> None:
    builder.store(args[2], emit_element(context, builder, signature.args[0], *args[:2]), align=1)


def _define_operator(operations: Any, emit: Any, compares: bool = False) -> None:
    def signature_for(left: Any, right: Any) -> Any:
        kind = vector_among((left, right))
        if kind is None:
            return None
        return (Vector(types.boolean, kind.count) if compares else kind)(left, right)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, operands = emit_operands(context, builder, signature.args, args)
        return emit(builder, kind, *operands)

    for operation in operations:
        _declare(operation, signature_for)
        for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(operation, *operands)(lower)


def _arithmetic(*names: str) -> Any:
    return lambda builder, kind, a, b: getattr(builder, kind.pick(*names))(a, b)


def define_operators() -> None:
    _declare(operator.add, lambda p, i: p(p, types.int64) if _indexed(p, i) else None)
    _declare(operator.getitem, lambda p, i: p.dtype(p, types.int64) if _indexed(p, i) else None)
    _declare(
        operator.setitem,
        lambda p, i, _: types.void(p, types.int64, p.dtype) if _indexed(p, i) else None,
    )
    lower_builtin(operator.add, Pointer, types.int64)(_move)
    lower_builtin(operator.getitem, Pointer, types.int64)(_read)
    lower_builtin(operator.setitem, Pointer, types.int64, types.Number)(_write)

    _define_operator((operator.add, operator.iadd), _arithmetic("fadd", "add", "add"))
    _define_operator((operator.sub, operator.isub), _arithmetic("fsub", "sub", "sub"))
    _define_operator((operator.mul, operator.imul), _arithmetic("fmul", "mul", "mul"))
    _define_operator((operator.and_, operator.iand), _arithmetic("", "and_", "and_"))
    _define_operator((operator.or_, operator.ior), _arithmetic("", "or_", "or_"))
    _define_operator((operator.xor,), _arithmetic("", "xor", "xor"))
    _define_operator((operator.lshift,), _arithmetic("", "shl", "shl"))
    _define_operator((operator.rshift,), _arithmetic("", "ashr", "lshr"))
    _define_operator((operator.lt,), comparison("<"), compares=True)
    _define_operator((operator.le,), comparison("<="), compares=True)
    _define_operator((operator.eq,), comparison("=="), compares=True)

"""The function through which Python enters a kernel, in the C API's METH_FASTCALL form.

Unlike numba's own, it needs nothing of numba's at run time.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from vstore.kernels.loading import ENTRY
from vstore.kernels.pointers import WORD


def _raise_if_failed(python: Any, builder: Any, status: Any, raiser: Any) -> None:
    with cgutils.if_unlikely(builder, status.is_error):
        start, size, *_ = cgutils.unpack_tuple(builder, builder.load(status.excinfoptr))
        constant = python.bytes_from_string_and_size(start, builder.zext(size, WORD))
        raised = python.call_function_objargs(raiser, [constant])
        python.decref(constant)
        builder.ret(raised)


def entry_module(context: Any, compiled: Any, keeps_gil: bool) -> Any:
    module, signature = context.create_module(ENTRY), compiled.signature
    handle = cgutils.voidptr_t
    shape = ir.FunctionType(handle, [handle, ir.PointerType(handle), WORD])
    entry = ir.Function(module, shape, ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block())
    python, (raiser, objects, count) = context.get_python_api(builder), entry.args

    with cgutils.if_unlikely(builder, builder.icmp_signed("!=", count, WORD(len(signature.args)))):
        python.err_set_string(
            "PyExc_TypeError", f"the kernel takes {len(signature.args)} arguments"
        )
        builder.ret(handle(None))
    values = []
    for place, kind in enumerate(signature.args):
        native = python.to_native_value(kind, builder.load(builder.gep(objects, [WORD(place)])))
        with cgutils.if_unlikely(builder, native.is_error):
            builder.ret(handle(None))
        values.append(native.value)

    thread = None if keeps_gil else python.save_thread()
    body = context.declare_function(module, compiled.fndesc)
    status, result = context.call_conv.call_function(
        builder, body, signature.return_type, signature.args, values, attrs=("noinline",)
    )
    if not keeps_gil:
        python.restore_thread(thread)
    _raise_if_failed(python, builder, status, raiser)
    builder.ret(python.from_native_return(signature.return_type, result, None))
    return module

"""Turns a kernel's machine code into a function that Python calls as it would a built-in."""

import ctypes
import pickle
from collections.abc import Callable
from typing import Any, Final, NoReturn

from llvmlite import binding as llvm

from vstore.kernels.cpu import target_machine

# The one symbol that the code exports: see `kernels.entry`.
ENTRY: Final = "vstore_entry"
_METH_FASTCALL: Final = 0x80


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class _Loaded:
    """The function's `self`. It keeps the code alive, and raises the kernel's exceptions."""

    def __init__(self, name: str, code: bytes) -> None:
        llvm.check_jit_execution()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        address = self._engine.get_function_address(ENTRY)
        self.definition = _MethodDef(name.encode(), address, _METH_FASTCALL, None)

    def __call__(self, constant: bytes) -> NoReturn:
        """numba compiles a `raise` to a pickled constant."""
        error, arguments, _ = pickle.loads(constant)
        raise error(*arguments or ())


def load_code(name: str, code: bytes) -> Callable[..., Any]:
    loaded = _Loaded(name, code)
    return _new_function(ctypes.addressof(loaded.definition), loaded, None)

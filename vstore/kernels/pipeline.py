"""Compiles a kernel: numba lowers each step to IR, and LLVM optimises them once, as a whole.

Left alone, numba optimises and assembles every step by itself and then again inside each of its
callers, which triples the wait for a first search.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding as llvm
from numba.core import config
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from vstore.kernels.cpu import target_machine
from vstore.kernels.entry import entry_module
from vstore.kernels.intrinsics import for_numba
from vstore.kernels.kinds import Struct, numba_type
from vstore.kernels.loading import ENTRY
from vstore.kernels.operators import define_operators
from vstore.kernels.structs import parameters_of

# Kernels own no Python objects, so they need no reference counting.
_OPTIONS: dict[str, Any] = {
    "nopython": True,
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "no_rewrites": True,
}

define_operators()


class _Library(JITCodeLibrary):
    """Holds a function's IR, and that of all it calls. numba never runs it."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__name__)
        self.state.flags.no_compile = True
        return super().compile_extra(function)


class _Dispatcher(CPUDispatcher):
    declared: tuple[Any, ...]

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        # Converting arguments to the declared types compiles a step once, not once a literal.
        args = [
            given if declared is None or isinstance(declared, Struct) else declared
            for given, declared in zip(args, self.declared, strict=True)
        ]
        return super().get_call_template(args, keywords)

    def add_overload(self, compiled: Any) -> None:
        # A step has no machine code of its own, so a bare token stands for its entry point.
        token = object()
        self.targetctx.insert_user_function(token, compiled.fndesc, [compiled.library])
        self.overloads[tuple(compiled.signature.args)] = compiled._replace(entry_point=token)


def dispatcher_of(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher = _Dispatcher(
        for_numba(function), targetoptions=_OPTIONS | options, pipeline_class=_Compiler
    )
    dispatcher.declared = tuple(map(numba_type, parameters_of(function)))
    return dispatcher


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """NUMBA_DISABLE_JIT is for a program's own functions. A kernel cannot run as Python."""
    disabled, config.DISABLE_JIT = config.DISABLE_JIT, False
    try:
        yield
    finally:
        config.DISABLE_JIT = disabled


def lowered(function: Callable[..., Any], keeps_gil: bool = False) -> Any:
    """One LLVM module with a kernel, its steps and its entry, not yet optimised."""
    with global_compiler_lock, _jit_enabled():
        dispatcher = dispatcher_of(function)
        dispatcher.compile(dispatcher.declared)
        compiled = dispatcher.overloads[dispatcher.declared]
        library = _Library(compiled.target_context.codegen(), ENTRY)
        library.add_ir_module(entry_module(compiled.target_context, compiled, keeps_gil))
        library.add_linking_library(compiled.library)
        library.finalize()
    return library._final_module


def machine_code(function: Callable[..., Any], keeps_gil: bool) -> bytes:
    """An object file."""
    module, machine = lowered(function, keeps_gil), target_machine()
    for symbol in (*module.functions, *module.global_variables):
        # Private functions may have their arguments pruned and their constants folded in.
        if not symbol.is_declaration and symbol.name != ENTRY:
            symbol.linkage = llvm.Linkage.internal
    # Kernels spell out their vectors, so LLVM's own would only add code around short loops.
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    _require_no_helpers(function.__name__, module)
    return machine.emit_object(module)


def _require_no_helpers(name: str, module: Any) -> None:
    """A later process has only Python's symbols and the C library's, and none of numba's."""
    for symbol in (*module.functions, *module.global_variables):
        is_foreign = symbol.is_declaration and not symbol.name.startswith("llvm.")
        if is_foreign and not hasattr(ctypes.pythonapi, symbol.name):
            raise TypeError(f"the kernel {name} needs {symbol.name}, which only numba provides")

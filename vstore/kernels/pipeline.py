"""Optimises each kernel once, as a whole.

Left alone, numba optimises and assembles every step by itself and then again inside each of its
callers, which triples the wait for a first search.
"""

from typing import Any

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _StepLibrary(JITCodeLibrary):
    """Holds a step's IR for its callers to link. It is never run by itself."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelLibrary(JITCodeLibrary):
    _optimize_functions = _StepLibrary._optimize_functions

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            # Private functions may have their arguments pruned and their constants folded in.
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
        # Kernels spell out their vectors, so LLVM's own would only add code around short loops.
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
        passes = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes.getModulePassManager().run(self._final_module, passes)


class StepCompiler(Compiler):
    library_class: type[JITCodeLibrary] = _StepLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        self.state.flags.no_compile = self.library_class is _StepLibrary
        return super().compile_extra(function)


class KernelCompiler(StepCompiler):
    library_class = _KernelLibrary

"""Prints the primitives' Arm assembly."""

from llvmlite import binding as llvm
from primitives import run

from vstore.kernels.pipeline import lowered

module = llvm.parse_assembly(str(lowered(run.function)))
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
target = llvm.Target.from_triple("aarch64-unknown-linux-gnu")
machine = target.create_target_machine(features="+neon,+dotprod")
module.triple, module.data_layout = machine.triple, str(machine.target_data)
print(machine.emit_assembly(module))

"""Turn LLVM IR into machine code in this process, by way of the disk cache."""

from functools import cache as once
from threading import Lock

import llvmlite.binding as llvm

from tricore.compiler import cache
from tricore.compiler.llvm.target import Target, host

_FOLDER = "code-1"
#: The loader puts the addresses of C functions in a writable page, but reserves one only for writable variables.
_WRITABLE_PAGE = "\n@writable_page = global i64 0"
_llvm_in_use = Lock()


@once
def _initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()


def machine(target: Target) -> llvm.TargetMachine:
    _initialise()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="small"
    )


def optimised(text: str, compiler: llvm.TargetMachine) -> llvm.ModuleRef:
    """Run a few cheap passes. They suffice, since the emitters have already chosen the loops and vectors."""
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = compiler.triple, str(compiler.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.run(module, llvm.create_pass_builder(compiler, llvm.create_pipeline_tuning_options()))
    return module


def assembly(text: str, target: Target) -> str:
    """The assembly of some IR, with LLVM's comments, which mark the loops and the spills."""
    with _llvm_in_use:
        compiler = machine(target)
        compiler.set_asm_verbosity(True)
        return str(compiler.emit_assembly(optimised(text, compiler)))


def _object_file(text: str, target: Target) -> bytes:
    compiler = machine(target)
    return bytes(compiler.emit_object(optimised(text, compiler)))


class Library:
    """Machine code, which stays loaded for as long as this object lives.

    The small code model reaches constants by 32-bit offsets. LLVM's own memory manager maps each section apart, and
    aborts if they land more than 2 GB from each other, so llvmlite's is used, which maps them all as one block.
    """

    def __init__(self, text: str) -> None:
        target, text = host(), text + _WRITABLE_PAGE
        key = f"{llvm.llvm_version_info} {target}\n{text}"
        with _llvm_in_use:
            code = cache.load_or_make(_FOLDER, key, lambda: _object_file(text, target))
            # Reading the CPU's features would take a third of the time.
            loader = machine(Target(target.triple, "", ""))
            self._engine = llvm.create_mcjit_compiler(empty := llvm.parse_assembly(""), loader, use_lmm=True)
            self._engine.remove_module(empty)  # Compiling even that would take longer than all the rest of loading.
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))

"""LLVM IR to object code, and object code to functions in this process."""

import contextlib
import ctypes
import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import llvmlite.binding as llvm

from sdfg.codegen.llvm.cpu import Cpu, host_cpu
from sdfg.codegen.locks import uninterrupted

# The IR arrives vectorised and unrolled, so a few clean-ups do. llvmlite offers no loop-invariant code motion as a
# single pass; the code generator hoists invariant arithmetic, but not loads. Its one pass for common
# subexpressions, `new_gvn`, is left out: it fails an assertion on some loops, and gains about 2% in the mean.
PASSES = ("sroa", "simplify_cfg", "instruction_combine", "loop_rotate", "simplify_cfg")

# The loader aborts on a direct call to another object that lies over 2 GiB away, so declared functions are called
# through the GOT. Calls that LLVM adds itself, as to memset, get stubs, for whose GOT entries the loader reserves no
# room. The padding of one variable holds 63 of them.
_DECLARATION = re.compile(r"^declare .*", re.MULTILINE)
_ROOM_FOR_STUBS = "\n@sdfg.padded = global i8 1, align 512"

# llvmlite takes one lock for every call. LLVM needs none between threads that share neither a context nor a machine, so
# the two long calls go round it. There is no public way to, so pyproject.toml allows one minor version.
_UNLOCKED = llvm.ffi.lib._lib
_idle_machines: defaultdict[tuple[Cpu, int], list[llvm.TargetMachine]] = defaultdict(list)


@uninterrupted
def object_code(source: str, cpu: Cpu, passes: Sequence[str] = PASSES, level: int = 2) -> bytes:
    """Compile a module. `passes` are llvmlite's names, and `level` is the code generator's effort, 0 to 3."""
    with _machine(cpu, level) as machine, _optimized(source, machine, passes) as module:
        with llvm.ffi.OutputString() as error:
            buffer = _UNLOCKED.LLVMPY_TargetMachineEmitToMemory(machine, module, True, error)
            if not buffer:
                raise RuntimeError(str(error))
        code = ctypes.string_at(_UNLOCKED.LLVMPY_GetBufferStart(buffer), _UNLOCKED.LLVMPY_GetBufferSize(buffer))
        _UNLOCKED.LLVMPY_DisposeMemoryBuffer(buffer)
        return code


@uninterrupted
def assembly(source: str, cpu: Cpu) -> str:
    """The instructions of `object_code(source, cpu)`, as text."""
    with _machine(cpu, 2) as machine, _optimized(source, machine, PASSES) as module:
        return str(machine.emit_assembly(module))


class Library:
    """Object code, loaded. Its addresses are good for as long as this object lives.

    What the code leaves undefined is looked up among the names given to `export`, then in the process (libm, CPython).
    """

    @uninterrupted
    def __init__(self, *objects: bytes) -> None:
        # An engine must be made with a module and a machine, though it will compile nothing.
        module, machine = llvm.parse_assembly(""), _target(host_cpu().triple).create_target_machine(jit=True)
        # llvmlite's memory manager keeps the sections side by side, as the small code model needs.
        self._engine = llvm.create_mcjit_compiler(module, machine, use_lmm=True)
        self._engine.remove_module(module)
        for code in objects:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    @uninterrupted
    def address(self, name: str) -> int:
        """Where the function or variable `name` is."""
        address: int = self._engine.get_global_value_address(name)
        if not address:
            raise KeyError(name)
        return address


@uninterrupted
def export(name: str, address: int) -> None:
    """Let libraries that are loaded from now on refer to `address` as `name`."""
    llvm.add_symbol(name, address)


@contextlib.contextmanager
def _optimized(source: str, machine: llvm.TargetMachine, passes: Sequence[str]) -> Iterator[llvm.ModuleRef]:
    source = _DECLARATION.sub(r"\g<0> nonlazybind", source) + _ROOM_FOR_STUBS
    # A context never forgets a type or a constant, so each module gets its own.
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        manager = llvm.create_new_module_pass_manager()
        for name in passes:
            getattr(manager, f"add_{name}_pass")()
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
        _UNLOCKED.LLVMPY_RunNewModulePassManager(manager, module, builder)
        llvm.NewPassManager._dispose(manager)  # llvmlite's own `close` would leak it
        manager.detach()
        yield module


@contextlib.contextmanager
def _machine(cpu: Cpu, level: int) -> Iterator[llvm.TargetMachine]:
    """One that no other thread is using."""
    idle = _idle_machines[cpu, level]
    try:
        machine = idle.pop()
    except IndexError:
        options = {"opt": level, "reloc": "pic", "codemodel": "small", "jit": True}
        machine = _target(cpu.triple).create_target_machine(cpu.name, cpu.features, **options)
    yield machine
    idle.append(machine)


@functools.cache
def _target(triple: str) -> llvm.Target:
    if triple == host_cpu().triple:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(triple)

"""The commands that compile a graph."""

import statistics
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import sdfg
from sdfg.cli.arrays import add_inputs, output_file, outputs_of, read_inputs, write_outputs
from sdfg.cli.options import Commands, Options, at_least, graph_command, read_graph, write_text
from sdfg.cli.progress import bar, compiling
from sdfg.codegen.llvm import engine
from sdfg.codegen.llvm.cpu import current_cpu
from sdfg.codegen.program import Program
from sdfg.codegen.reports import Profile
from sdfg.codegen.targets import TARGETS
from sdfg.ir.index import format_name

LANGUAGES = {"llvm": "cpu", "assembly": "cpu", "opencl": "opencl"}  # with the target of each
PRINTED_ELEMENTS = 64  # a larger array is shown by its edges


def add_commands(commands: Commands) -> None:
    emitting, explaining, running, profiling = (graph_command(commands, each) for each in (emit, explain, run, profile))
    for parser in (emitting, explaining, running, profiling):
        add_inputs(parser)
        parser.add_argument("--no-optimize", action="store_true", help="no fusion, vectors or threads")
    for parser in (explaining, running, profiling):
        parser.add_argument("--target", choices=TARGETS, default="cpu", help="where to run (default: cpu)")
    for parser in (running, profiling):
        parser.add_argument("--threads", type=at_least(1), metavar="N", help="use at most this many CPU threads")
    emitting.add_argument("--language", choices=LANGUAGES, default="llvm", help="of the code (default: llvm)")
    emitting.add_argument("-o", "--output", type=Path, metavar="FILE", help="write the code to this file")
    running.add_argument("-o", "--output", type=output_file, metavar="FILE", help="write a .npz or .npy file")
    profiling.add_argument("--repeat", type=at_least(1), default=10, metavar="N", help="timed calls (default: 10)")
    profiling.add_argument("--trace", type=Path, metavar="FILE", help="also write a Chrome trace to this file")


def emit(options: Options) -> None:
    """Print the generated code: LLVM IR, assembly or OpenCL C.

    It is the code for the given inputs, or, without any, for a call in which every size is 256.
    """
    program = _compile(options, LANGUAGES[options.language])
    with compiling():
        code = program.source(**_inputs_if_any(program, options))
        code = engine.assembly(code, current_cpu()) if options.language == "assembly" else code
    write_text(code, options.output)


def explain(options: Options) -> None:
    """List the kernels, what was fused into each, and what was not and why.

    They are those for the given inputs, or, without any, for a call in which every size is 256.
    """
    program = _compile(options, options.target)
    with compiling():
        text = program.explain(**_inputs_if_any(program, options))
    print(text)


def run(options: Options) -> None:
    """Run a graph, and print or save its results and the arguments that it writes."""
    program, inputs = _prepare(options)
    with compiling():
        outputs = outputs_of(program.graph, inputs, program(**inputs))
    if options.output:
        write_outputs(outputs, options.output)
        return
    for name, array in outputs.items():
        print(f"{format_name(name)}: {array.dtype}{list(array.shape)}")
        print(np.array2string(array, threshold=PRINTED_ELEMENTS))


def profile(options: Options) -> None:
    """Time each kernel, with its source lines, GB/s and GFLOP/s.

    After one call that compiles and warms up, each kernel gets the median of its times.
    """
    program, inputs = _prepare(options)

    def timed() -> Profile:
        """Every call starts from the same contents."""
        return program.profile(
            **inputs | {name: np.copy(inputs[name]) for name in inputs.keys() & program.graph.writes}
        )

    with compiling():
        timed()
    with bar("timing", options.repeat, iterable=range(options.repeat), unit="call") as rounds:
        profiles = [timed() for _ in rounds]
    medians = Profile(
        replace(times[0], seconds=statistics.median(kernel.seconds for kernel in times))
        for times in zip(*profiles, strict=True)
    )
    print(medians)
    if options.trace:
        medians.save_trace(options.trace)


def _compile(options: Options, target: str) -> Program:
    return sdfg.compile(read_graph(options), target, optimize=not options.no_optimize)


def _prepare(options: Options) -> tuple[Program, dict[str, Any]]:
    if options.threads:
        sdfg.set_num_threads(options.threads)
    program = _compile(options, options.target)
    return program, read_inputs(program.graph, options, options.random)


def _inputs_if_any(program: Program, options: Options) -> dict[str, Any]:
    """Code does not depend on the values in arrays, so sizes are enough."""
    return read_inputs(program.graph, options, random=True) if options.inputs else {}

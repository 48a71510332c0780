"""Compiles a program's module on several threads, each of which makes an object file of some of its functions.

The functions must be external, and all else in the module fit to be repeated in every part.
"""

import contextlib
import itertools
import marshal
import math
import re
import threading
from collections.abc import Iterable

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.engine import Library, object_code
from sdfg.codegen.llvm.runtime.process import get_num_threads

MOST_PARTS = 8  # parsing, which threads cannot share, would leave more of them waiting
WORTH_A_THREAD = 150  # lines
LINES_PER_FUNCTION = 20  # that take LLVM as long as an empty function does


def compile_parts(source: str, cpu: Cpu) -> bytes:
    """The code that `load_parts` takes."""
    parts = split(source, min(get_num_threads(), MOST_PARTS))
    objects: dict[int, bytes] = {}
    errors: list[Exception] = []
    waiting = iter(range(1, len(parts)))

    def work(numbers: Iterable[int]) -> None:
        try:
            for number in numbers:
                objects[number] = object_code(parts[number], cpu)
        except Exception as error:
            errors.append(error)

    # Not an executor, which takes no work once the main thread has ended.
    helpers = [threading.Thread(target=work, args=(waiting,)) for _ in parts[1:]]
    with contextlib.suppress(RuntimeError):  # the system has no more threads to give
        for helper in helpers:
            helper.start()
    work(itertools.chain((0,), waiting))  # the largest stays where the caches are warm
    for helper in filter(threading.Thread.is_alive, helpers):
        helper.join()
    if errors:
        raise errors[0]
    return marshal.dumps([objects[number] for number in range(len(parts))])


def load_parts(code: bytes) -> Library:
    return Library(*marshal.loads(code))


def split(source: str, most: int) -> list[str]:
    """Modules of about equal work, each of which declares the functions of the others."""
    header, *functions = re.split(r"^define ", source, flags=re.MULTILINE)
    work = [function.count("\n") + LINES_PER_FUNCTION for function in functions]
    rest = sum(work) - max(work)  # what other threads can take, each no more than the largest function
    loads = [0] * min(most, 1 + math.ceil(rest / max(work)), 1 + rest // WORTH_A_THREAD)
    parts = [[header] for _ in loads]
    for amount, function in sorted(zip(work, functions, strict=True), reverse=True):
        lightest = loads.index(min(loads))
        loads[lightest] += amount
        declaration = "declare " + function[: function.index(" {\n")]
        for number, part in enumerate(parts):
            part.append("define " + function if number == lightest else declaration)
    return ["\n".join(part) for part in parts]

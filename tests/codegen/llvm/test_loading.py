"""Object code loads wherever the system puts its pages."""

import sys

import pytest
from processes import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="relies on where Linux puts new mappings")

# `load` gives the loader a hole of so many pages. Whatever does not fit there lands over 4 GiB away.
CROWDED = """
    import ctypes, mmap
    from sdfg.codegen.llvm import engine
    from sdfg.codegen.llvm.cpu import host_cpu

    libc = ctypes.CDLL(None)
    libc.mmap.restype = word = ctypes.c_size_t

    def reserve(size):
        return libc.mmap(None, word(size), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, word(0))

    def load(objects, pages):
        start = reserve(5 << 30)
        while reserve(mmap.PAGESIZE) > start:
            pass
        libc.munmap(word(start + (5 << 30) - pages * mmap.PAGESIZE), word(pages * mmap.PAGESIZE))
        return engine.Library(*objects)

    def results(objects):
        libraries = [load(objects, pages) for pages in range(1, 16)]
        return {ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(each.address("main"))(-7) for each in libraries}
"""


def test_the_parts_of_a_program_call_each_other_from_far_apart():
    code = """
    first = "define i64 @twice(i64 %a) {\\n %b = add i64 %a, %a\\n ret i64 %b }"
    second = "declare i64 @twice(i64)\\ndefine i64 @main(i64 %a) {\\n %b = call i64 @twice(i64 %a)\\n ret i64 %b }"
    second += "\\n@table = constant [8192 x i8] zeroinitializer"  # or it would fit the first one's pages
    print(results([engine.object_code(source, host_cpu()) for source in (first, second)]))
    """
    assert run_python(CROWDED + code) == "{-14}"


def test_calls_into_libraries_load_however_full_the_writable_page_is():
    code = """
    names = "getpid getppid getuid geteuid getgid getegid getpgrp clock sched_yield getpagesize".split()
    calls = "".join(f"call i64 @{name}()\\n" for name in names)
    source = "".join(f"declare i64 @{name}()\\n" for name in names)
    source += f"define i64 @main(i64 %a) {{\\n{calls} ret i64 %a }}\\n"
    fillings = (f"@filling = global [{size} x i8] zeroinitializer" for size in range(4000, 4100, 16))
    print(set().union(*(results([engine.object_code(source + filling, host_cpu())]) for filling in fillings)))
    """
    assert run_python(CROWDED + code) == "{-7}"

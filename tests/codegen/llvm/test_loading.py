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

    def result(library):
        return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(library.address("main"))(-7)
"""


def test_the_parts_of_a_program_call_each_other_from_far_apart():
    code = """
    first = "define i64 @twice(i64 %a) {\\n %b = add i64 %a, %a\\n ret i64 %b }"
    second = "declare i64 @twice(i64)\\ndefine i64 @main(i64 %a) {\\n %b = call i64 @twice(i64 %a)\\n ret i64 %b }"
    second += "\\n@table = constant [8192 x i8] zeroinitializer"  # or it would fit the first one's pages
    objects = [engine.object_code(source, host_cpu()) for source in (first, second)]
    print({result(library) for library in [load(objects, pages) for pages in range(1, 16)]})
    """
    assert run_python(CROWDED + code) == "{-14}"


def test_calls_that_llvm_adds_load_however_full_the_writable_page_is():
    code = """
    names = [f"llvm.{name}.f64" for name in "sin cos tan exp exp2 log log2 log10 sinh cosh".split()]
    source = "define i64 @main(i64 %a) {\\n %x = sitofp i64 %a to double\\n %sink = alloca double\\n"
    for n, name in enumerate(names):
        source += f"%y{n} = call double @{name}(double %x)\\n store volatile double %y{n}, ptr %sink\\n"
    source += "ret i64 %a }\\n"
    fillings = ["", *(f"@filling = global [{size} x i8] zeroinitializer" for size in range(2500, 4100, 40))]
    objects = (engine.object_code(source + filling, host_cpu()) for filling in fillings)
    print({result(engine.Library(each)) for each in objects})
    """
    assert run_python(CROWDED + code) == "{-7}"

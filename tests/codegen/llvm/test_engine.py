from sdfg.codegen.llvm import engine
from sdfg.codegen.llvm.cpu import host_cpu

REPEATED_TEST = """
    define void @f(ptr %p, i64 %n) {
    entry:
      br label %loop
    loop:
      %i = phi i64 [0, %entry], [%next, %c]
      %first = icmp slt i64 %i, %n
      br i1 %first, label %a, label %exit
    a:
      %second = icmp slt i64 %i, %n
      br i1 %second, label %b, label %exit
    b:
      %third = icmp slt i64 0, %n
      store volatile i1 %third, ptr %p
      br label %c
    c:
      %next = add i64 %i, -1
      br label %loop
    exit:
      ret void
    }
"""


def test_a_loop_that_repeats_its_bounds_check_compiles():
    assert engine.object_code(REPEATED_TEST, host_cpu())

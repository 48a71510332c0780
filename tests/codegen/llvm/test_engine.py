import importlib.metadata
import re
import signal
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import llvmlite.binding as llvm
import pytest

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


def test_the_calls_that_go_round_llvmlites_lock_do_what_its_own_do(monkeypatch):
    sources = [REPEATED_TEST.replace("-1", str(step)) for step in range(1, 33)]
    with ThreadPoolExecutor(8) as threads:
        unlocked = list(threads.map(engine.object_code, sources, [host_cpu()] * len(sources)))
    monkeypatch.setattr(engine, "_UNLOCKED", llvm.ffi.lib)
    for source, code in zip(sources, unlocked, strict=True):
        with engine._machine(host_cpu(), 2) as machine, engine._optimized(source, machine, engine.PASSES) as module:
            assert machine.emit_object(module) == code


def test_ctrl_c_waits_until_llvmlite_is_done(monkeypatch):
    done, previous = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(llvm.ModuleRef, "verify", lambda _: done.append(signal.raise_signal(signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt):
        engine.object_code(REPEATED_TEST, host_cpu())
    assert done and signal.signal(signal.SIGINT, previous) is signal.default_int_handler


def test_users_get_only_the_minor_version_of_llvmlite_that_is_tested():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    major, minor = map(int, re.findall(r"\d+", importlib.metadata.version("llvmlite"))[:2])
    assert f"llvmlite>={major}.{minor},<{major}.{minor + 1}" in project["dependencies"]

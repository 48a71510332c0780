import platform

import pytest

from sdfg.codegen.llvm.cpu import current_cpu, host_cpu, named_cpu

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")


@pytest.mark.parametrize(
    ("name", "vector_bytes", "registers", "fma", "masked_bytes"),
    [
        ("x86-64", 16, 16, False, 0),
        ("x86-64-v2", 16, 16, False, 0),
        ("haswell", 32, 16, True, 4),
        ("x86-64-v4", 64, 32, True, 1),
        ("neoverse-n1", 16, 32, True, 0),
    ],
)
def test_named_cpus(name, vector_bytes, registers, fma, masked_bytes):
    cpu = named_cpu(name)
    assert (cpu.vector_bytes, cpu.vector_registers, cpu.fma, cpu.masked_bytes) == (
        vector_bytes,
        registers,
        fma,
        masked_bytes,
    )
    assert 0 < cpu.l1 <= cpu.l2


@on_x86
def test_the_setting_names_a_lesser_cpu(monkeypatch):
    monkeypatch.setenv("SDFG_CPU", "x86-64")
    assert current_cpu() == named_cpu("x86-64")
    monkeypatch.delenv("SDFG_CPU")
    assert current_cpu() == host_cpu()


@on_x86
@pytest.mark.parametrize(
    ("name", "message"), [("pentium9", "unknown CPU.*haswell"), ("neoverse-n1", "this machine is")]
)
def test_a_cpu_that_cannot_run_here_is_refused(monkeypatch, name, message):
    monkeypatch.setenv("SDFG_CPU", name)
    with pytest.raises(ValueError, match=message):
        current_cpu()


@on_x86
@pytest.mark.skipif(host_cpu().vector_bytes == 64, reason="no named CPU is greater")
def test_a_greater_cpu_is_refused(monkeypatch):
    monkeypatch.setenv("SDFG_CPU", "x86-64-v4")
    with pytest.raises(ValueError, match="avx512f"):
        current_cpu()

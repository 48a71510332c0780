import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from call_graphs import double, traced
from processes import output_of, start_python

import sdfg
from sdfg.codegen import cache
from sdfg.codegen.llvm import program as cpu_program

pytestmark = pytest.mark.cpu

X = np.arange(5, dtype=np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SDFG_CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.fixture
def lowerings(monkeypatch):
    calls, lower = [], cpu_program.lower
    monkeypatch.setattr(
        cpu_program, "lower", lambda *arguments, **options: calls.append(1) or lower(*arguments, **options)
    )
    return calls


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_stored_variant_skips_the_compiler(lowerings):
    for _ in range(2):
        for x in (X, np.ones(300_000, np.float32)):
            np.testing.assert_array_equal(sdfg.compile(double())(x), x + x)
        compiled = len(lowerings)
        lowerings.clear()
    assert compiled == 0


def test_eight_first_calls_compile_once(lowerings):
    program = sdfg.compile(double())
    with ThreadPoolExecutor(8) as threads:
        assert all((result == X + X).all() for result in threads.map(program, [X] * 8))
    assert len(lowerings) == 1


@pytest.mark.parametrize(("size", "compilations"), [(1, 2), (5000, 1)])
def test_only_small_constants_are_part_of_the_key(lowerings, size, compilations):
    for value in (1, 2):
        weights = np.full(size, value, np.float32)
        program = sdfg.compile(traced(lambda x, weights=weights: x * weights, x=("float32", (size,))))
        assert (program(np.ones(size, np.float32)) == value).all()
    assert len(lowerings) == compilations


def test_an_edited_operator_is_compiled_again():
    for factor in (2, 3, X):

        @sdfg.operator("edited_between_runs")
        def scale(x):
            return x * factor  # noqa: B023

        np.testing.assert_array_equal(sdfg.compile(traced(scale, x=("float32", (5,))))(X), X * factor)


@pytest.mark.parametrize("change", ["cpu", "version", "optimize"])
def test_other_settings_have_other_entries(lowerings, monkeypatch, change):
    sdfg.compile(double())(X)
    if change == "cpu":
        monkeypatch.setenv("SDFG_CPU", "x86-64" if cpu_program.current_cpu().x86 else "cortex-a72")
    if change == "version":
        monkeypatch.setattr(cache, "_COMPILER", b"another")
    np.testing.assert_array_equal(sdfg.compile(double(), optimize=change != "optimize")(X), X + X)
    assert len(lowerings) == 2


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"A", b"B")])
def test_a_damaged_entry_is_replaced(lowerings, folder, damage):
    sdfg.compile(double())(X)
    (entry,) = entries(folder)
    entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        np.testing.assert_array_equal(sdfg.compile(double())(X), X + X)
    assert len(lowerings) == 2


def test_a_folder_that_cannot_be_written(folder, monkeypatch):
    (folder / "file").touch()
    monkeypatch.setenv("SDFG_CACHE_DIR", str(folder / "file"))
    np.testing.assert_array_equal(sdfg.compile(double())(X), X + X)


def test_a_failed_write_leaves_nothing_behind(folder, monkeypatch):
    def full(*_):
        raise OSError("no space left")

    monkeypatch.setattr(os, "replace", full)
    np.testing.assert_array_equal(sdfg.compile(double())(X), X + X)
    assert not entries(folder)


def test_the_least_recently_used_entries_leave(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 16 * 3500)
    for age, key in enumerate(("a1", "a2", "a3")):
        cache.store(key, bytes(1000))
        os.utime(cache.directory() / "a" / key, (age, age))
    cache.load("a1")
    cache.store("a4", bytes(1000))
    assert sorted(path.name for path in entries(folder)) == ["a1", "a3", "a4"]


def test_processes_share_entries(folder):
    code = """
        import numpy as np, sdfg, call_graphs
        print(sdfg.compile(call_graphs.double())(np.ones(3, "f")).sum())
    """
    writers = [start_python(code, PYTHONHASHSEED=seed) for seed in (1, 2)]
    assert [output_of(writer) for writer in writers] == ["6.0"] * 2
    assert len(entries(folder)) == 2  # the runtime and the program

"""The memory pool and the thread pool, through the C interface that compiled code uses."""

import ctypes
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sdfg
from sdfg.codegen.llvm import engine
from sdfg.codegen.llvm.cpu import host_cpu, named_cpu
from sdfg.codegen.llvm.runtime import objects, process
from sdfg.codegen.llvm.runtime.memory import Pool
from sdfg.codegen.llvm.runtime.process import RUNTIME, get_num_threads, set_num_threads, set_pool_bytes
from sdfg.codegen.llvm.runtime.words import Module

parallel = RUNTIME.function("sdfg_parallel", 5)


@pytest.fixture(scope="module")
def count_visits():
    """A task that adds one to each of its items, by way of its scratch, and marks scratch that is not aligned."""
    module = Module()
    with module.function("task", 4) as (code, visits, begin, end, scratch), code.range(begin, end) as item:
        scratch.publish(0, item)
        visits.update(scratch.load_atomic(0), "add", (scratch & 63) + 1)
    library = engine.Library(engine.object_code(str(module), host_cpu()))
    yield library.address("task")


@pytest.fixture
def threads(request):
    before = get_num_threads()
    set_num_threads(request.param)
    yield request.param
    set_num_threads(before)


@pytest.fixture
def pool():
    before = set_pool_bytes(1 << 20)
    yield RUNTIME.pool
    set_pool_bytes(before)


@pytest.mark.parametrize("threads", [1, 2, 3, 7, 2], indirect=True)
def test_every_item_runs_once(threads, count_visits):
    for count in (0, 1, 2, 3, 64, 65, 1000, 100_003):
        for grain in (0, 1, 7, 64, 5000):
            visits = np.zeros(count + 1, np.int64)
            assert parallel(count_visits, visits.ctypes.data, count, grain, 8) == 0
            assert visits.tolist() == [1] * count + [0]


@pytest.mark.parametrize("threads", [4], indirect=True)
def test_many_callers_share_the_workers(threads, count_visits):
    def caller(count):
        visits = np.zeros(count, np.int64)
        for _ in range(2000):
            parallel(count_visits, visits.ctypes.data, count, 10, 8)
        return set(visits.tolist())

    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(caller, (30, 500, 777, 2000))) == [{2000}] * 4


@pytest.mark.parametrize("threads", [1, 2], indirect=True)
@pytest.mark.parametrize("scratch", [2**48, 2**62, -8])
def test_scratch_that_cannot_be_had_is_reported(threads, scratch, count_visits):
    visits = np.zeros(100, np.int64)
    assert parallel(count_visits, visits.ctypes.data, 100, 1, scratch) != 0
    assert parallel(count_visits, visits.ctypes.data, 100, 1, 8) == 0
    assert (visits == 1).all()


@pytest.mark.parametrize("threads", [3], indirect=True)
def test_idle_workers_sleep_and_wake(threads, count_visits):
    visits = np.zeros(10_000, np.int64)
    for _ in range(2):
        parallel(count_visits, visits.ctypes.data, visits.size, 1, 8)
        team = process.threads.Team
        flags = [team.MEMBERS + thread * 16 + process.threads.Member.ASLEEP for thread in range(1, threads)]
        for _ in range(2000):
            if all(RUNTIME.team[flag] for flag in flags):
                break
            time.sleep(0.005)
        assert all(RUNTIME.team[flag] for flag in flags)
    assert (visits == 2).all()


def test_blocks_are_aligned_apart_and_long_enough():
    sizes = [0, 1, 63, 64, 65, 81, 4095, 4097, 70_000, (2 << 20) + 1] * 2
    blocks = [RUNTIME.allocate(size) for size in sizes]
    for mark, (block, size) in enumerate(zip(blocks, sizes, strict=True)):
        assert block and block % 64 == 0
        ctypes.memset(block, mark, size)
    for mark, (block, size) in enumerate(zip(blocks, sizes, strict=True)):
        assert ctypes.string_at(block, size) == bytes([mark]) * size
        RUNTIME.release(block)


@pytest.mark.parametrize("size", [-1, 2**55, 2**63 - 1])
def test_impossible_allocations_give_null(size):
    assert RUNTIME.allocate(size) == 0
    RUNTIME.release(0)


def test_the_latest_block_is_reused_first(pool):
    first, second = RUNTIME.allocate(1000), RUNTIME.allocate(1000)
    RUNTIME.release(first)
    RUNTIME.release(second)
    assert [RUNTIME.allocate(990), RUNTIME.allocate(1010)] == [second, first]


def test_the_pool_keeps_to_its_limit(pool):
    for size in range(1000, 2_000_000, 9973):
        RUNTIME.release(RUNTIME.allocate(size))
        assert pool[Pool.HELD] <= 1 << 20
    set_pool_bytes(0)
    RUNTIME.release(RUNTIME.allocate(8))
    assert pool[Pool.HELD] == 0


@pytest.mark.parametrize(("count", "error"), [(0, ValueError), (-1, ValueError), (2.0, TypeError)])
def test_a_bad_number_of_threads_is_refused(count, error):
    with pytest.raises(error):
        set_num_threads(count)


@pytest.mark.parametrize("field", ["TYPE", "TYPE_FLAGS", "TUPLE_ITEMS", "BYTES_DATA", "DTYPE_IDENTITY", "_NUMPY_ABI"])
def test_an_unknown_layout_of_objects_is_refused(monkeypatch, field):
    monkeypatch.setattr(objects, field, getattr(objects, field) - 1)
    with pytest.raises(ImportError, match="lie in memory"):
        objects.check_layouts(RUNTIME.numpy_functions)


def test_the_runtime_compiles_for_aarch64():
    cpu = named_cpu("neoverse-n1")
    assert "yield" in engine.assembly(process.source(cpu), cpu)


def test_a_result_is_resized_without_running_python():
    """In a callback, a signal handler could raise, and NumPy would get a wrong address."""
    result, events = sdfg.jit(lambda x: x + 1)(np.arange(3)), []
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        result.resize(1000, refcheck=False)
    finally:
        sys.setprofile(None)
    assert "call" not in events
    assert result.tolist() == [1, 2, 3] + [0] * 997


@pytest.mark.skipif(not host_cpu().x86, reason="only there do workers take the caller's mode")
@pytest.mark.parametrize("threads", [4], indirect=True)
def test_workers_treat_subnormals_as_their_caller_does(threads):
    module = Module()
    with module.function("set_mode", 1) as (code, mode):
        word = code.stack(1)
        word[0] = mode
        code.intrinsic("llvm.x86.sse.ldmxcsr", word)
    library = engine.Library(engine.object_code(str(module), host_cpu()))
    set_mode, usual, flushing = ctypes.CFUNCTYPE(None, ctypes.c_int64)(library.address("set_mode")), 0x1F80, 0x9FC0
    halve, x = sdfg.jit(lambda x: x * np.float32(0.5)), np.full(1 << 21, 1e-38, np.float32)
    assert halve(x).all()
    set_mode(flushing)
    try:
        flushed = [halve(x) for _ in range(5)]
    finally:
        set_mode(usual)
    assert not np.any(flushed) and halve(x).all()

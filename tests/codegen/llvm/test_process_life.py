"""Forks, signals, exit and memory, each in a process of its own."""

import sys
import textwrap

import pytest
from processes import run_python

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, affinity or a limit on addresses")

START = """
import functools, gc, os, resource, signal, sys, threading, time
import numpy as np, sdfg, call_graphs
double = sdfg.compile(call_graphs.double())
big = np.ones(1 << 21, np.float32)
def resident():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
"""


def run(code, **environment):
    return run_python(START + textwrap.dedent(code), SDFG_NUM_THREADS=3, **environment)


def test_fork_while_other_threads_call_and_compile():
    code = """
        def keep(work):
            while not done:
                work()
        done = False
        double(big)
        works = (lambda: double(big), double.source, call_graphs.forever)
        threads = [threading.Thread(target=keep, args=[work]) for work in works]
        [thread.start() for thread in threads]
        statuses = []
        for _ in range(5):
            if (child := os.fork()) == 0:
                signal.alarm(20)
                other = sdfg.compile(call_graphs.double("int8")).submit(np.ones(2, np.int8)).result()
                os._exit(0 if (double(big) == 2).all() and (other == 2).all() else 1)
            statuses.append(os.waitpid(child, 0)[1])
        done = True
        print(statuses)
    """
    assert run(code) == "[0, 0, 0, 0, 0]"


def test_fork_and_exit_during_a_call_that_never_ends():
    code = """
        count, forever = np.array([1]), sdfg.compile(call_graphs.forever())
        threading.Thread(target=forever, args=[count], daemon=True).start()
        threading.Thread(target=lambda: all(double(big).size for _ in iter(int, 1)), daemon=True).start()
        while count[0] == 1:
            pass
        if (child := os.fork()) == 0:
            os._exit(int(double(big)[-1]))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run(code) == "2"


def test_ctrl_c_stops_every_kind_of_long_loop():
    """The signal comes on a clock of CPU time, and its handler raises once it finds the process in compiled code."""
    code = """
        import long_programs
        def interrupt(_, frame):
            if frame.f_code.co_name == "launch":
                raise KeyboardInterrupt
        signal.signal(signal.SIGPROF, interrupt)
        for name, call in long_programs.CALLS.items():
            resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 5, -1))
            print(name, file=sys.stderr)
            signal.setitimer(signal.ITIMER_PROF, 0.05, 0.05)
            try:
                sys.exit(f"it ended by itself: {call()}")
            except KeyboardInterrupt:
                signal.setitimer(signal.ITIMER_PROF, 0)
        print(double(big)[-1])
    """
    assert run(code) == "2.0"


def test_a_real_ctrl_c_reaches_a_call_that_python_takes_no_part_in():
    code = """
        forever = sdfg.compile(call_graphs.forever())
        forever(np.array([-1]))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for _ in range(2):
            try:
                threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
                forever(np.array([0]))
            except KeyboardInterrupt:
                print("stopped", double(big)[-1])
    """
    assert run(code) == "stopped 2.0\nstopped 2.0"


@pytest.mark.parametrize("name", ["SIGINT", "SIGALRM"])
def test_a_signal_during_a_first_call_leaves_the_compiler_usable(name):
    """It comes once at each place near a lock where Python looks for signals. Another thread then finds none taken."""
    code = f"""
        def first_call(watch):
            function = sdfg.jit(lambda x: x + 1)
            try:
                sys.setprofile(watch)
                function(big[:9])
            except KeyboardInterrupt:
                return function
            finally:
                sys.setprofile(None)
        def place(frame, event, _):
            is_near = frame.f_code.co_filename.endswith(("locks.py", "ffi.py", "engine.py", "jitted.py"))
            return is_near and event in ("call", "c_return") and (frame.f_code, frame.f_lineno, event)
        def interrupt_at(wanted, *event):
            if place(*event) == wanted:
                sys.setprofile(None)
                signal.raise_signal(signal.{name})
        signal.signal(signal.{name}, signal.default_int_handler)
        sdfg.codegen.cache.load, places = lambda key: None, {{}}
        first_call(lambda *event: places.setdefault(place(*event)))
        stopped = [first_call(functools.partial(interrupt_at, wanted)) for wanted in places if wanted]
        results = {{function.submit(big[:9]).result(60)[0] for function in stopped if function}}
        print(gc.isenabled(), results == {{2}})
    """
    assert run(code) == "True True"


def test_a_timeout_is_not_taken_for_a_reason_to_trace_again():
    code = """
        def expire(*_):
            raise TimeoutError
        def interrupt(frame, event, _):
            if frame.f_code.co_name == "_roll":
                sys.setprofile(None)
                signal.raise_signal(signal.SIGALRM)
        from jit_checks import defined
        total = sdfg.jit(defined("total = lambda x: sum(value for value in x)", "total"))
        signal.signal(signal.SIGALRM, expire)
        try:
            sys.setprofile(interrupt)
            total(big[:99])
        except TimeoutError:
            print(total(big[:99]), signal.getsignal(signal.SIGALRM) is expire)
    """
    assert run(code) == "99.0 True"


def test_eight_threads_call_and_compile_at_once():
    code = """
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-5)
        shared, gate = sdfg.jit(np.negative), threading.Barrier(8)
        def work(number):
            gate.wait()
            own = sdfg.compile(call_graphs.traced(lambda x: (x * number).sum(), x=("float32", "N")))
            sizes = [number, 100 + number, 200_000] * 20
            xs = (big[:size].astype(("int32", "float32")[turn % 2]) for turn, size in enumerate(sizes))
            return all((shared(x) == -x).all() and own(big[: x.size]) == x.size * number for x in xs)
        with ThreadPoolExecutor(8) as threads:
            print(sum(threads.map(work, range(2, 10))))
    """
    assert run(code) == "8"


@on_linux
def test_a_call_survives_a_lack_of_memory_and_of_threads():
    code = """
        spread = lambda x: np.cumsum((x[:, None] * x).ravel())
        functions = (spread, lambda x: spread(x)[::7].max())
        result, transient = (sdfg.compile(call_graphs.traced(each, x=("float32", "N"))) for each in functions)
        sdfg.set_num_threads(1)
        expected = [program(big[:1000]).max() for program in (result, transient)]
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (200 << 20), -1))
        for program in (result, transient) * 2:
            try:
                program(big[:20_000])
            except MemoryError as error:
                print("not enough memory" in str(error))
        print([program(big[:1000]).max() for program in (result, transient)] == expected)
        double(big)  # compiled, and its block in the pool, before the threads' stacks take all that is left
        sdfg.set_num_threads(200)
        print(double(big)[-1])
    """
    assert run(code).split() == ["True"] * 5 + ["2.0"]


@on_linux
def test_idle_workers_use_no_cpu():
    code = """
        sdfg.set_num_threads(1)
        double(big)  # a compilation's threads are still listed for a moment after it
        sdfg.set_num_threads(3)
        others = set(os.listdir("/proc/self/task"))
        double(big)
        workers = set(os.listdir("/proc/self/task")) - others
        def read(name):
            return [open(f"/proc/self/task/{worker}/{name}").read() for worker in workers]
        while any(text.rpartition(")")[2].split()[0] != "S" for text in read("stat")):
            time.sleep(0.01)
        time.sleep(0.1)
        before = read("schedstat")
        time.sleep(0.2)
        print(len(workers), read("schedstat") == before)
    """
    assert run(code) == "2 True"


@on_linux
def test_two_processes_with_too_many_threads_share_one_core():
    code = """
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        sdfg.set_num_threads(16)
        child = os.fork()
        right = all(double(big[:300_000])[-1] == 2 for _ in range(500))
        if not child:
            os._exit(right)
        print(right, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run(code) == "True 1"


def test_a_full_disk_and_a_damaged_runtime_cost_only_a_compilation(tmp_path):
    code = "print(double(big)[-1])"
    assert run(code, SDFG_CACHE_DIR=tmp_path) == "2.0"
    for entry in tmp_path.glob("code/*/*"):
        entry.write_bytes(entry.read_bytes()[:-1])
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run_python(full + START + code, SDFG_CACHE_DIR=tmp_path, PYTHONDONTWRITEBYTECODE=1) == "2.0"
    assert len(list(tmp_path.glob("code/*/*"))) == 2


def test_a_call_with_millions_of_arguments_stays_off_the_stack():
    code = """
        try:
            double(*[big] * 3_000_000)
        except TypeError as error:
            print(str(error).split()[-1])
    """
    assert run(code) == "3000000"


def test_results_outlive_their_program_and_workers_do_not_hold_up_exit():
    code = """
        result = double(big)
        del double
        gc.collect()
        print(int(result.sum()), sdfg.get_num_threads())
    """
    assert run(code) == "4194304 3"


def test_memory_stays_flat():
    code = """
        pair = sdfg.compile(call_graphs.traced(lambda x, i: (x[i], x.sum()), x=("float32", "N"), i=("int64", "K")))
        x, good, bad = big[:64], np.array([1]), np.array([64])
        def calls(count):
            for _ in range(count):
                pair(x, i=good)
            for _ in range(count // 10):
                try:
                    pair(x, bad)
                except IndexError:
                    pass
            for _ in range(count // 10_000):
                double(big)
        def state():
            return resident(), [sys.getrefcount(each) for each in (x, good, x.dtype)]
        calls(20_000)
        before = state()
        calls(1_000_000)
        print(state()[0] - before[0] < 1 << 20, state()[1] == before[1])
    """
    assert run(code) == "True True"


def test_compilations_leave_nothing_behind():
    code = """
        from sdfg.codegen.llvm.engine import Library
        def compile_some(numbers):
            for number in numbers:
                sdfg.compile(call_graphs.traced(lambda x: x * number, x=("float32", "N")))(big[:9])
                sdfg.jit(functools.partial(np.add, number))(big[:9])
            gc.collect()
            return [sum(isinstance(each, kind) for each in gc.get_objects()) for kind in (Library, sdfg.Graph)]
        print(compile_some(range(2, 4)) == compile_some(range(4, 10)))
    """
    assert run(code) == "True"

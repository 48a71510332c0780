"""Forks, signals, exit and memory, each in a process of its own."""

import textwrap

from processes import run_python

START = """
import gc, os, resource, signal, sys, threading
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
        threads = [threading.Thread(target=keep, args=[work]) for work in (lambda: double(big), double.source)]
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


def test_ctrl_c_stops_an_endless_loop():
    code = """
        forever = sdfg.compile(call_graphs.forever())
        forever(np.array([-1]))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for _ in range(2):
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            try:
                forever(np.array([0]))
            except KeyboardInterrupt:
                print("stopped", double(big)[-1])
    """
    assert run(code) == "stopped 2.0\nstopped 2.0"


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

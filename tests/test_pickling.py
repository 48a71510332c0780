"""Graphs, programs and jitted functions in other processes: pickle, multiprocessing and Dask."""

import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from processes import run_python
from sample_graphs import SAMPLES

import sdfg

EXAMPLE = Path(__file__).parent.parent / "examples" / "dask_cluster.py"


def copied(value):
    return pickle.loads(pickle.dumps(value))


def run_script(path, code, *arguments):
    path.write_text(textwrap.dedent(code))
    finished = subprocess.run([sys.executable, path, *arguments], capture_output=True, text=True, timeout=200)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.strip()


def test_graphs_are_the_same_in_a_process_with_other_hashes(tmp_path):
    graphs = [form(sample.graph()) for sample in SAMPLES.values() for form in (lambda graph: graph, sdfg.optimize)]
    assert len(set(graphs)) > len(SAMPLES)  # which also fills their caches
    (tmp_path / "graphs").write_bytes(pickle.dumps([(graph, sdfg.dumps(graph)) for graph in graphs]))
    code = f"""
        import pathlib, pickle, sdfg
        pairs = pickle.loads(pathlib.Path({str(tmp_path / "graphs")!r}).read_bytes())
        print(all(graph in {{sdfg.loads(text)}} and sdfg.dumps(graph) == text for graph, text in pairs))
    """
    assert run_python(code, PYTHONHASHSEED=1) == "True"


def test_operators_and_constants():
    builder = sdfg.Builder()
    builder.output("y", sdfg.ops.softmax(builder.input("x", "float32", (3,)) * sdfg.constant(np.ones(3, np.float32))))
    graph = copied(builder.finish())
    assert graph == builder.finish()
    assert [each.value.array.flags.writeable for each in graph.declarations if each.value] == [False]
    assert copied(sdfg.ops.softmax) is sdfg.ops.softmax


def test_a_deep_expression():
    def deep(value):
        for _ in range(3000):
            value = -value
        return value

    builder = sdfg.Builder()
    builder.input("x", "float32")
    builder.add_container("y", sdfg.Scalar("float32"), role="result")
    block = builder.add_block()
    node = builder.add_tasklet(block, deep)
    builder.add_memlet(block, builder.add_access(block, "x"), node["value"])
    builder.add_memlet(block, node["out"], builder.add_access(block, "y"))
    assert copied(builder.finish()) == builder.finish()


def test_what_arrives_twice_is_made_once():
    program = sdfg.compile(SAMPLES["dense"].graph())
    assert copied(program) is copied(program) is not copied(sdfg.compile(program.graph))
    scale = np.ones(3)
    scaled = sdfg.jit(lambda x: x * scale)
    assert copied(scaled) is copied(scaled)
    assert copied(scaled)(np.ones(3)).tolist() == [1, 1, 1]
    scale += 1
    assert copied(scaled)(np.ones(3)).tolist() == [2, 2, 2]


def test_a_function_travels_with_its_source(tmp_path):
    code = """
        import pathlib, pickle, sys, numpy as np, sdfg

        @sdfg.operator("halved")
        def halved(x):
            return x / 2

        @sdfg.kernel
        def negated(t, x, out):
            t.write(out, -t.read(x))

        def clipped(value):
            return value if value > 0 else 0.0

        @sdfg.jit
        def power(x, n):
            return x if n == 1 else x * power(x, n - 1)

        @sdfg.jit(dynamic=True)
        def running(x):
            y = np.zeros(len(x))
            for i in range(1, len(x)):
                y[i] = clipped(y[i - 1] + x[i])
            return negated(halved(power(y, 2)))

        pathlib.Path(sys.argv[1]).write_bytes(pickle.dumps(running))
    """
    run_script(tmp_path / "script.py", code, tmp_path / "sent")
    (tmp_path / "script.py").unlink()
    running = pickle.loads((tmp_path / "sent").read_bytes())
    assert running(np.array([0.0, 2, -5, 4])).tolist() == [0, -2, 0, -8]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(method, tmp_path):
    code = """
        import multiprocessing, sys, numpy as np, sdfg

        @sdfg.operator("twice")
        def twice(x):
            return x + x

        @sdfg.jit
        def total(x):
            return twice(x).sum()

        def task(function, value):
            return float(function(np.full(1 << 20, value))) / 2**21, getattr(function, "compilations", 1)

        if __name__ == "__main__":
            sdfg.set_num_threads(2)
            total(np.ones(1 << 20))  # so that threads are running at the fork
            program = sdfg.compile(total.graph(np.ones(1 << 20)))
            with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
                found = pool.starmap(task, [(f, float(n)) for f in (total, program) for n in range(4)], chunksize=1)
            print(found == [(n, 1) for n in range(4)] * 2)
    """
    assert run_script(tmp_path / "script.py", code, method) == "True"


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        yield client


def test_each_dask_worker_compiles_once(client):
    squares = sdfg.jit(lambda x: (x * x).sum(), dynamic=True)
    program = sdfg.compile(squares.graph(np.ones(5)))

    def task(size):
        return squares(np.ones(size)), program(np.ones(size)), squares.compilations, id(squares), id(program)

    for worker in client.nthreads():
        found = [client.submit(task, size, workers=[worker], pure=False).result() for size in range(20, 24)]
        assert [each[:3] for each in found] == [(size, size, 1) for size in range(20, 24)]
        assert len({each[3:] for each in found}) == 1


def test_the_dask_example(client):
    """It compares its two answers itself."""
    line = [sys.executable, EXAMPLE, "--scheduler", client.scheduler.address, "--gigabytes", "0.02"]
    finished = subprocess.run(line, capture_output=True, text=True, timeout=200)
    assert finished.returncode == 0, finished.stderr
    assert "on 2 workers" in finished.stdout and "sdfg.jit" in finished.stdout
    assert list(client.run(sdfg.get_num_threads).values()) == [1, 1]

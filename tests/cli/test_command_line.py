"""The command `sdfg`, called as its users call it."""

import io
import json
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from sample_graphs import SAMPLES

import sdfg
from sdfg.cli import main, parser, progress
from sdfg.transforms import Parallelize, Tile, save

X, W = np.random.default_rng(0).standard_normal((2, 3, 4, 4), np.float32)
DENSE = np.tanh(X @ W).sum(axis=-1)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("dense", "add"):
        sdfg.save(SAMPLES[name].graph(), f"{name}.json")
    np.save("x.npy", X)
    np.savez("w.npz", w=W)


@pytest.fixture
def command(capsys):
    def call(line, status=0):
        try:
            found = main(line.split())
        except SystemExit as stop:
            found = stop.code
        output, errors = capsys.readouterr()
        assert found == status, errors
        return errors if status else output

    return call


def test_show_check_expand_and_optimize(command):
    graph = sdfg.load("dense.json")
    assert command("show dense.json") == f"{graph}\n"
    assert command("check dense.json").startswith("ok: dense(x: float32[B, M, K]")
    assert command("expand dense.json") == f"{sdfg.expand(graph)}\n"
    command("optimize dense.json -o fused.json")
    assert sdfg.load("fused.json") == sdfg.optimize(graph)
    command("show fused.json -o fused.dot")
    assert Path("fused.dot").read_text() == sdfg.to_dot(sdfg.optimize(graph))


def test_transform_replays_a_list(command):
    command("expand add.json -o maps.json")
    assert command("show maps.json --maps").split()[:3] == ["0", "map", "i"]
    save([Tile(0, "j", 8), Parallelize(0, "i")], "steps.json")
    assert "[tile j by 8; threads i]" in command("transform maps.json steps.json")
    assert "no maps" in command("transform add.json steps.json", 1)


@pytest.mark.parametrize(("language", "word"), [("llvm", "@run"), ("assembly", "run:"), ("opencl", "kernel")])
@pytest.mark.cpu
def test_emit(command, language, word):
    assert word in command(f"emit dense.json --language {language}")


@pytest.mark.cpu
def test_emit_and_explain_take_sizes(command):
    assert "all threads" in command("explain dense.json B=8 M=99 K=99 N=99")
    assert "all threads" not in command("explain dense.json B=1 M=2 K=2 N=2")


@pytest.mark.parametrize("options", ["", "--no-optimize", "--target opencl"])
def test_run_from_and_to_files(command, options):
    command(f"run dense.json x=x.npy -o y.npy {options} w.npz")
    np.testing.assert_allclose(np.load("y.npy"), DENSE, rtol=1e-5, atol=1e-5)


def test_random_inputs_follow_sizes_and_the_seed(command):
    line = "run dense.json x=x.npy N=5 --random"
    assert command(line).startswith("y: float32[3, 4]\n")
    assert command(line) == command(line) != command(f"{line} --seed 1")


def test_written_arguments_are_outputs(command):
    np.save("a.npy", np.arange(6, dtype=np.float32))
    command("run add.json a=a.npy b=a.npy y=6 M=2 N=3 --random -o out.npz")
    assert {name: array.tolist() for name, array in np.load("out.npz").items()} == {"y": [0, 2, 4, 6, 8, 10]}


def test_scalars_bfloat16_and_awkward_names(command):
    builder = sdfg.Builder("scale")
    builder.output("file", builder.input("self", "bfloat16", ("N",)) * builder.input("by", "bfloat16"))
    sdfg.save(builder.finish(), "scale.json")
    np.save("h.npy", np.arange(3).astype(ml_dtypes.bfloat16))
    command("run scale.json self=h.npy by=-2.5 -o out.npz")
    assert np.load("out.npz")["file"].view(ml_dtypes.bfloat16).tolist() == [0, -2.5, -5]


def test_profile_prints_a_table_and_writes_a_trace(command):
    table = command("profile dense.json x=x.npy w.npz --repeat 3 --trace trace.json")
    assert "GFLOP/s" in table and "sample_graphs.py:" in table
    assert len(json.loads(Path("trace.json").read_text())["traceEvents"]) == len(table.splitlines()) - 2


def test_onnx_models(command):
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[N, 4, 4] x) => (float[N, 4, 4] y) { y = %s(x) }'
    onnx.save(onnx.parser.parse_model(text % "Relu"), "relu.onnx")
    command("run relu.onnx x=x.npy -o y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), np.maximum(X, 0))
    onnx.save(onnx.parser.parse_model(text % "Bernoulli"), "coin.onnx")
    assert "Bernoulli" in command("check coin.onnx", 3)


def test_import_defines_operators():
    Path("mine.py").write_text("import sdfg\n@sdfg.operator('thrice')\ndef thrice(x):\n    return 3 * x\n")
    make = "import mine, sdfg; b = sdfg.Builder(); b.output('y', mine.thrice(b.input('x', 'int8')))\n"
    subprocess.run([sys.executable, "-c", make + "sdfg.save(b.finish(), 'mine.json')"], check=True)
    line = [sys.executable, "-m", "sdfg", "run", "mine.json", "x=5"]
    without, given = (
        subprocess.run(line + more, capture_output=True, text=True) for more in ([], ["--import", "mine.py"])
    )
    assert (without.returncode, len(without.stderr.splitlines())) == (1, 1) and "not registered" in without.stderr
    assert (given.returncode, given.stdout.split()[-1]) == (0, "15")


def test_devices_and_cache(command, monkeypatch):
    assert [line.split(":")[0] for line in command("devices").splitlines()][:2] == ["cpu", "opencl"]
    monkeypatch.setenv("SDFG_CACHE_DIR", "cache")
    command("run dense.json x=x.npy w.npz")
    Path("cache/other").touch()
    assert ": 1 entries" in command("cache")
    assert ": 0 entries" in command("cache --clear") and Path("cache/other").exists()


FAILURES = [
    ("", 2, "COMMAND"),
    ("melt dense.json", 2, "invalid choice"),
    ("show dense.json -o graph.bmp", 2, "ends in .json"),
    ("show dense.json x=3", 2, "unrecognized"),
    ("run dense.json --fast", 2, "unrecognized"),
    ("profile dense.json --repeat 0", 2, "at least 1"),
    ("check absent.json", 1, "absent.json: No such file"),
    ("check x.npy", 1, "not valid JSON"),
    ("check .", 1, "Is a directory"),
    ("show dense.json -o absent/graph.json", 1, "No such file"),
    ("run dense.json", 1, "no value for 'x', 'w'"),
    ("run dense.json --random B=2", 1, "K=64 M=64"),
    ("run dense.json --random B=-2", 1, "from 0"),
    ("run add.json --random M=2 N=2", 1, "a=LENGTH"),
    ("run add.json --random M=2 N=2 a=4 b=4 y=3", 1, "too short"),
    ("run dense.json x=x.npy x=x.npy", 1, "twice"),
    ("run dense.json z=x.npy", 1, "takes no 'z'"),
    ("run dense.json x=many", 1, "expected a number"),
    ("run dense.json x.npy", 1, "NAME=FILE.npy"),
    ("run dense.json x=objects.npy", 1, "cannot be read"),
    ("run dense.json empty.npz", 1, "cannot be read"),
    ("run dense.json x=doubles.npy w.npz", 1, "dtype float32"),
]


@pytest.mark.parametrize(("line", "status", "words"), FAILURES)
def test_a_failure_is_one_line(command, line, status, words):
    np.save("objects.npy", np.array([{}]))
    np.save("doubles.npy", X.astype(float))
    Path("empty.npz").touch()
    message = command(line, status)
    assert words in message and message.count("\n") == 1


def test_every_command_and_option_has_help(command):
    (commands,) = parser()._subparsers._group_actions
    for name, subparser in commands.choices.items():
        assert name in command("--help") and subparser.description.split()[0] in command(f"{name} --help")
        assert all(action.help for action in subparser._actions)


def test_progress_shows_on_a_terminal_only(command, monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 0)
    for terminal in (False, True):
        stream = io.StringIO()
        stream.isatty = lambda terminal=terminal: terminal
        monkeypatch.setattr(sys, "stderr", stream)
        command("profile dense.json x=x.npy w.npz")
        assert ("compiling" in stream.getvalue(), "timing" in stream.getvalue()) == (terminal, terminal)

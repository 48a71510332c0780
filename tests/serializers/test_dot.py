"""Pictures. Graphviz itself reads what is written, and the tests read what it draws."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from sample_graphs import SAMPLES

import sdfg
from sdfg.ir.index import format_name
from sdfg.serializers import dot

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


@needs_graphviz
@pytest.mark.parametrize("form", [lambda graph: graph, sdfg.optimize], ids=["built", "optimised"])
@pytest.mark.parametrize("name", SAMPLES)
def test_every_argument_and_result_is_drawn(name, form):
    graph = form(SAMPLES[name].graph())
    shown = texts(graph._repr_svg_())
    for container in graph.arguments + graph.results:
        assert f"{format_name(container)}: {graph.containers[container].type}" in shown


@needs_graphviz
def test_frames_nest_and_arrows_carry_indices():
    drawn = json.loads(dot.render(SAMPLES["smooth"].graph(), "json"))
    frames = [each for each in drawn["objects"] if "nodes" in each]
    assert [len(frame.get("subgraphs", ())) for frame in frames] == [2, 0, 0]
    assert {edge.get("label", "").strip() for edge in drawn["edges"]} == {"", "[i]", "[i + 1]", "[i + 2]"}


@needs_graphviz
def test_a_read_after_a_branch_may_see_either_side():
    def function(x):
        y = x + 1 if x[0] > 0 else x * 2
        return np.exp(y)

    drawn = json.loads(dot.render(sdfg.jit(function).graph(np.ones(3)), "json"))
    (reader,) = (each["_gvid"] for each in drawn["objects"] if "'exp'" in each["label"])
    assert sum(edge["head"] == reader for edge in drawn["edges"]) == 2


@needs_graphviz
@pytest.mark.parametrize(
    "name", ["<script>alert(1)</script>", '"]; a -> b [URL="x', "\\N\\l\\", "&lt;&#0;", "\x1b\ud800"]
)
def test_names_stay_text(name):
    builder = sdfg.Builder(name)
    builder.output("y", -builder.input(name, "int8"))
    shown = texts(builder.finish()._repr_svg_())
    assert repr(name) in shown and f"{name!r}: int8" in shown


@needs_graphviz
def test_draw_goes_by_the_name_of_the_file(tmp_path):
    for kind, start in {"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF", "dot": b"digraph"}.items():
        sdfg.draw(SAMPLES["add"].graph(), tmp_path / f"add.{kind}")
        assert (tmp_path / f"add.{kind}").read_bytes().startswith(start)
    with pytest.raises(ValueError, match="must end in"):
        sdfg.draw(SAMPLES["add"].graph(), tmp_path / "add.bmp")


def test_without_graphviz_there_is_still_dot(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    graph = SAMPLES["add"].graph()
    sdfg.draw(graph, tmp_path / "add.dot")
    assert (tmp_path / "add.dot").read_text() == sdfg.to_dot(graph)
    assert graph._repr_svg_() is None
    with pytest.raises(sdfg.Error, match="Install Graphviz"):
        sdfg.draw(graph, tmp_path / "add.svg")
    assert not (tmp_path / "add.svg").exists()

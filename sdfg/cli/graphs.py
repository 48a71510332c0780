"""The commands that look at a graph or make another of it."""

import argparse
from pathlib import Path

import sdfg
from sdfg import transforms
from sdfg.cli.options import Commands, Options, graph_command, read_graph, write_text
from sdfg.cli.progress import compiling
from sdfg.ir.graph import Graph
from sdfg.ir.printer import format_signature
from sdfg.serializers.dot import FORMATS


def add_commands(commands: Commands) -> None:
    parser = graph_command(commands, show)
    _add_output(parser)
    parser.add_argument("--maps", action="store_true", help="list only the maps, numbered as transformations name them")
    graph_command(commands, check)
    _add_output(graph_command(commands, expand))
    _add_output(graph_command(commands, optimize))
    parser = graph_command(commands, transform)
    parser.add_argument("steps", type=Path, metavar="STEPS", help="a list that sdfg.transforms.save wrote")
    _add_output(parser)


def show(options: Options) -> None:
    """Print a graph, or draw it."""
    graph = read_graph(options)
    if options.maps:
        write_text(transforms.outline(graph) or "no maps; expand or optimize the graph first", options.output)
    else:
        _write(graph, options.output)


def check(options: Options) -> None:
    """Validate a graph, and print its arguments and results."""
    print(f"ok: {format_signature(read_graph(options))}")


def expand(options: Options) -> None:
    """Replace library nodes by maps and tasklets."""
    _write(sdfg.expand(read_graph(options)), options.output)


def optimize(options: Options) -> None:
    """Expand and fuse a graph."""
    graph = read_graph(options)
    with compiling():
        graph = sdfg.optimize(graph)
    _write(graph, options.output)


def transform(options: Options) -> None:
    """Replay a saved list of transformations."""
    _write(transforms.apply(read_graph(options), transforms.load(options.steps)), options.output)


_WRITERS = {
    ".json": sdfg.save,
    ".txt": lambda graph, path: write_text(str(graph), path),
    **{f".{kind}": sdfg.draw for kind in (*FORMATS, "dot")},
}


def _add_output(parser: argparse.ArgumentParser) -> None:
    def output(text: str) -> Path:
        if Path(text).suffix.lower() not in _WRITERS:
            raise argparse.ArgumentTypeError(f"expected a name that ends in {', '.join(_WRITERS)}; got {text!r}")
        return Path(text)

    described = f"write to this file, in the form that its name ends in: {', '.join(_WRITERS)} (default: print text)"
    parser.add_argument("-o", "--output", type=output, metavar="FILE", help=described)


def _write(graph: Graph, path: Path | None) -> None:
    _WRITERS[path.suffix.lower() if path else ".txt"](graph, path)

"""What the commands share: declaring one, reading its graph, and writing text."""

import argparse
import importlib
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import sdfg
from sdfg.ir.graph import Graph

Commands: TypeAlias = "argparse._SubParsersAction[Any]"
Options: TypeAlias = argparse.Namespace


def command(commands: Commands, function: Callable[[Options], None]) -> argparse.ArgumentParser:
    """A command with its function's name. The docstring's first line is its summary."""
    text = function.__doc__ or ""
    parser: argparse.ArgumentParser = commands.add_parser(function.__name__, help=text.split("\n")[0], description=text)
    parser.set_defaults(command=function)
    return parser


def graph_command(commands: Commands, function: Callable[[Options], None]) -> argparse.ArgumentParser:
    parser = command(commands, function)
    parser.add_argument("graph", type=Path, metavar="GRAPH", help="a saved graph (.json) or an ONNX model (.onnx)")
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="first run this module or .py file, which defines operators that the graph uses",
    )
    return parser


def read_graph(options: Options) -> Graph:
    for module in options.modules:
        if module.endswith(".py"):
            runpy.run_path(module)
        else:
            importlib.import_module(module)
    return sdfg.from_onnx(options.graph) if options.graph.suffix.lower() == ".onnx" else sdfg.load(options.graph)


def write_text(text: str, path: Path | None) -> None:
    """To a file, or else to standard output."""
    text = text.removesuffix("\n") + "\n"
    if path is None:
        print(text, end="")
    else:
        path.write_text(text, "utf-8")


def at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"expected at least {least}; got {text}")
        return int(text)

    return integer

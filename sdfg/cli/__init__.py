"""The command `sdfg`. Each of its modules adds some commands; this one parses, and turns failures into exit codes."""

import argparse
import importlib.metadata
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from sdfg.cli import graphs, machine, running
from sdfg.errors import Error, UnsupportedError
from sdfg.ir.nodes import ERRORS
from sdfg.passes.pipeline import debugging

FAILED, USAGE, UNSUPPORTED, INTERRUPTED, BROKEN_PIPE = 1, 2, 3, 130, 141

_EPILOG = """\
A graph is a JSON file that sdfg.save wrote, or an ONNX model (.onnx). For a command's options: sdfg COMMAND --help

exit codes:
  0 done, 1 a file, an input or the run failed, 2 wrong usage, 3 valid but unsupported here, 130 interrupted
"""
_EXPECTED: tuple[type[Exception], ...] = (Error, OSError, TypeError, ValueError, MemoryError, ImportError)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(USAGE, f"{self.prog}: error: {_one_line(message)} (see {self.prog} --help)\n")


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        "sdfg",
        description="Inspect, optimise, compile and run dataflow graphs.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"sdfg {importlib.metadata.version('sdfg')}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (graphs, running, machine):
        module.add_commands(commands)
    return top


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Inputs may stand after options too, which argparse does not allow by itself in a subcommand."""
    top = parser()
    options, rest = top.parse_known_args(arguments)
    if rest and ("inputs" not in options or any(word.startswith("-") for word in rest)):
        top.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        options.inputs += rest
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    try:
        options.command(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # the reader has had enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except Exception as error:
        if debugging():
            raise
        print(f"sdfg: error: {_one_line(_describe(error))}", file=sys.stderr)
        return UNSUPPORTED if isinstance(error, UnsupportedError) else FAILED
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if (isinstance(error, _EXPECTED) or type(error) in ERRORS.values()) and str(error):
        return str(error)
    return f"{error!r}. Set SDFG_DEBUG=time to see where it came from"


def _one_line(message: str) -> str:
    """Messages quote files, whose text must not reach the terminal as control codes."""
    line = " ".join(part.strip() for part in message.splitlines())
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)

"""Lists of transformations as JSON: `[{"kind": "tile", "map": 0, "axis": "i", "size": 32}, ...]`."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from sdfg.errors import GraphError
from sdfg.serializers.codecs import INTEGER, TEXT, Context, Fault, record, sequence, tagged
from sdfg.serializers.json_file import parse
from sdfg.transforms.base import Transform
from sdfg.transforms.fuse import Fuse
from sdfg.transforms.loops import Interchange, Parallelize, Tile, Vectorize

_KINDS = {
    "fuse": (Fuse, record(Fuse, first=INTEGER, second=INTEGER)),
    "interchange": (Interchange, record(Interchange, map=INTEGER, order=sequence(TEXT))),
    "tile": (Tile, record(Tile, map=INTEGER, axis=TEXT, size=INTEGER)),
    "vectorize": (Vectorize, record(Vectorize, map=INTEGER, axis=TEXT)),
    "parallelize": (Parallelize, record(Parallelize, map=INTEGER, axis=TEXT)),
}
_STEPS = sequence(tagged("transformation", _KINDS))


def dumps(steps: Iterable[Transform]) -> str:
    """The steps as JSON, one on a line."""
    try:
        return "[" + ",".join(f"\n  {json.dumps(step)}" for step in _STEPS.write(steps, Context())) + "\n]\n"
    except Fault as fault:
        raise fault.error() from None


def loads(text: str | bytes) -> list[Transform]:
    try:
        return list(_STEPS.read(parse(text), Context()))
    except Fault as fault:
        raise fault.error() from None


def save(steps: Iterable[Transform], path: str | os.PathLike[str]) -> None:
    Path(path).write_text(dumps(steps), "ascii")


def load(path: str | os.PathLike[str]) -> list[Transform]:
    try:
        return loads(Path(path).read_bytes())
    except GraphError as error:
        raise GraphError(f"{os.fspath(path)}: {error}") from None

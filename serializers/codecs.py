"""The parts from which the file format is put together. Each writes a value, reads it back, and gives its schema."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from sdfg.errors import GraphError
from sdfg.ir.expr import Expr

Json: TypeAlias = Any
Schema: TypeAlias = dict[str, Any]

MAX_NESTING = 64  # of statements, and apart from those of an index or an attribute
LONGEST_QUOTE = 60  # characters of the file in a message


class Fault(Exception):
    """Gathers its path from the inside out, as it passes through the codecs."""

    def __init__(self, message: object, *path: str | int) -> None:
        self.message, self.path = str(message), list(path)

    def error(self) -> GraphError:
        steps = (f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]" for key in self.path)
        return GraphError(f"${''.join(steps)}: {self.message}")


def quote(data: Json) -> str:
    if isinstance(data, dict | list):
        return "an object" if isinstance(data, dict) else "a list"
    text = json.dumps(data[:LONGEST_QUOTE] if isinstance(data, str) else data)
    return text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + "..."


def expect(data: Json, kind: type, what: str) -> Any:
    if type(data) is not kind:  # a bool is not an integer
        raise Fault(f"expected {what}; got {quote(data)}")
    return data


@dataclass
class Context:
    """The state of one reading or writing."""

    sources: bool = True
    depths: dict[str, int] = field(default_factory=dict)
    steps: list[Expr] = field(default_factory=list)  # those of the statement that is being read
    numbers: dict[Expr, int] = field(default_factory=dict)  # the same, of the one that is being written

    @contextmanager
    def deeper(self, what: str) -> Iterator[None]:
        self.depths[what] = self.depths.get(what, 0) + 1
        if self.depths[what] > MAX_NESTING:
            raise Fault(f"{what} may nest at most {MAX_NESTING} deep")
        yield
        self.depths[what] -= 1


Convert: TypeAlias = Callable[[Any, Context], Any]


class Codec(NamedTuple):
    write: Convert
    read: Convert
    schema: Schema


def at(key: str | int, convert: Convert, value: Any, context: Context) -> Any:
    """Convert a part, so that a fault names its key."""
    try:
        return convert(value, context)
    except Fault as fault:
        fault.path.insert(0, key)
        raise
    except GraphError as error:
        raise Fault(error, key) from error.__cause__


def plain(kind: type, what: str, schema: Schema) -> Codec:
    def check(value: Any, context: Context) -> Any:
        return expect(value, kind, what)

    return Codec(check, check, schema)


TEXT = plain(str, "a string", {"type": "string"})
BOOLEAN = plain(bool, "true or false", {"type": "boolean"})
INTEGER = plain(int, "an integer", {"type": "integer"})


def one_of(names: Collection[str]) -> Codec:
    def check(value: Any, context: Context) -> Any:
        if not isinstance(value, str) or value not in names:
            raise Fault(f"expected one of {', '.join(names)}; got {quote(value)}")
        return value

    return Codec(check, check, {"enum": list(names)})


def converted(codec: Codec, to_saved: Callable[[Any], Any], from_saved: Callable[[Any], Any]) -> Codec:
    return Codec(
        lambda value, context: codec.write(to_saved(value), context),
        lambda data, context: from_saved(codec.read(data, context)),
        codec.schema,
    )


def sequence(item: Codec) -> Codec:
    """A tuple, as a list."""

    def write(values: Any, context: Context) -> Json:
        return [at(position, item.write, value, context) for position, value in enumerate(values)]

    def read(data: Json, context: Context) -> Any:
        return tuple([at(key, item.read, part, context) for key, part in enumerate(expect(data, list, "a list"))])

    return Codec(write, read, {"type": "array", "items": item.schema})


class Optional(NamedTuple):
    """A field that is left out when it has its default."""

    codec: Codec
    default: Any


def record(
    make: Callable[..., Any], take: Callable[[Any], Mapping[str, Any]] | None = None, /, **fields: Codec | Optional
) -> Codec:
    """An object, read and written in the order of `fields`. They are a value's attributes, unless `take` gives them."""
    codecs = {key: part.codec if isinstance(part, Optional) else part for key, part in fields.items()}
    defaults = {key: part.default for key, part in fields.items() if isinstance(part, Optional)}

    def write(value: Any, context: Context) -> Json:
        parts = take(value) if take else {key: getattr(value, key) for key in fields}
        written = {}
        for key, codec in codecs.items():
            is_default = key in defaults and parts[key] == defaults[key]
            if not is_default and (context.sources or key not in ("source", "inlined")):
                written[key] = at(key, codec.write, parts[key], context)
        return written

    def read(data: Json, context: Context) -> Any:
        for key in sorted(expect(data, dict, "an object").keys() - codecs.keys()):
            raise Fault(f"unknown key {quote(key)}; expected {', '.join(codecs) or 'none'}")
        parts = dict(defaults)
        for key, codec in codecs.items():
            if key in data:
                parts[key] = at(key, codec.read, data[key], context)
            elif key not in defaults:
                raise Fault(f"the key {quote(key)} is missing")
        return make(**parts)

    properties = {key: codec.schema for key, codec in codecs.items()}
    required = [key for key in fields if key not in defaults]
    return Codec(
        write, read, {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    )


def tagged(what: str, kinds: Mapping[str, tuple[type, Codec]]) -> Codec:
    """One of several records, told apart by the key "kind"."""
    names = {cls: name for name, (cls, _) in kinds.items()}

    def write(value: Any, context: Context) -> Json:
        if type(value) not in names:
            raise Fault(f"a {type(value).__name__} is no {what} that can be saved")
        name = names[type(value)]
        return {"kind": name, **kinds[name][1].write(value, context)}

    def read(data: Json, context: Context) -> Any:
        parts = dict(expect(data, dict, f"an object for a {what}"))
        name = parts.pop("kind", None)
        if not isinstance(name, str) or name not in kinds:
            raise Fault(f"unknown kind of {what} {quote(name)}; expected one of {', '.join(kinds)}", "kind")
        return kinds[name][1].read(parts, context)

    def case(name: str, schema: Schema) -> Schema:
        then = schema | {"properties": {"kind": True, **schema["properties"]}}
        return {"if": {"properties": {"kind": {"const": name}}}, "then": then}

    cases = [case(name, codec.schema) for name, (_, codec) in kinds.items()]
    schema = {"type": "object", "properties": {"kind": {"enum": list(kinds)}}, "required": ["kind"], "allOf": cases}
    return Codec(write, read, schema)


DEFINITIONS: dict[str, Schema] = {}


def reference(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def named(name: str, description: str, codec: Codec) -> Codec:
    """The same codec, with its schema among the `DEFINITIONS`."""
    DEFINITIONS[name] = {"description": description, **codec.schema}
    return codec._replace(schema=reference(name))

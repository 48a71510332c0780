"""The arguments of a call from files, numbers and random values, and its results to files."""

import argparse
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sdfg.cli.options import Options, at_least
from sdfg.codegen.signature import measure
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import Index, substitute, symbols_of
from sdfg.ir.types import Pointer, kind


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="FILE.npz, whose arrays go by name; NAME=FILE.npy; or NAME=NUMBER, for a size or a scalar",
    )
    parser.add_argument(
        "--random",
        action="store_true",
        help="fill the arguments that are not given: floats from a normal distribution, all else with 0 and 1. "
        "A pointer needs its length, as NAME=LENGTH",
    )
    parser.add_argument("--seed", type=at_least(0), default=0, help="of the random values (default: 0)")


def read_inputs(graph: Graph, options: Options, random: bool) -> dict[str, Any]:
    """The arguments and symbols of a call, by name."""
    given: dict[str, Any] = {}
    for word in options.inputs:
        for name, value in _read(word).items():
            if name in given:
                raise ValueError(f"{name!r} is given twice")
            given[name] = _as_declared(value, graph.containers.get(name))
    for name in sorted(given.keys() - {*graph.arguments, *graph.symbol_names}):
        raise ValueError(f"the graph takes no {name!r}; it takes {', '.join((*graph.arguments, *graph.symbol_names))}")
    if not random:
        if missing := [name for name in graph.arguments if name not in given]:
            raise ValueError(f"no value for {', '.join(map(repr, missing))}. Give NAME=FILE.npy, FILE.npz or --random")
        return given
    pointers = (name for name in graph.arguments if isinstance(graph.containers[name].type, Pointer))
    lengths = {name: given.pop(name) for name in pointers if type(given.get(name)) is int}
    sizes, generator = measure(graph, given).values, np.random.default_rng(options.seed)
    missing_containers = (graph.containers[name] for name in graph.arguments if name not in given)
    return given | {each.name: _random(each, sizes, lengths.get(each.name), generator) for each in missing_containers}


def _read(word: str) -> dict[str, Any]:
    name, named, value = word.partition("=")
    if word.lower().endswith(".npz"):
        return _load(word, None)
    if named and value.lower().endswith(".npy"):
        return _load(value, name)
    if not named:
        raise ValueError(f"expected FILE.npz, NAME=FILE.npy or NAME=NUMBER; got {word!r}")
    name, _, value = word.rpartition("=")
    try:
        if value in ("True", "False"):
            return {name: value == "True"}
        return {name: int(value) if value.lstrip("+-").isdigit() else float(value)}
    except ValueError:
        raise ValueError(f"expected a number or a .npy file for {name!r}; got {value!r}") from None


def _load(path: str, name: str | None) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            if name is not None:
                return {name: np.lib.format.read_array(file, allow_pickle=False)}
            return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
    except (ValueError, EOFError, zipfile.BadZipFile) as fault:
        raise ValueError(f"{path}: cannot be read as arrays of numbers ({fault})") from None


def _as_declared(value: Any, container: Container | None) -> Any:
    """NumPy's files hold bfloat16 as two raw bytes, and a size as an array without axes."""
    if not isinstance(value, np.ndarray):
        return value
    if container is None:
        return value[()]
    is_raw = value.dtype.kind == container.dtype.kind == "V" and value.itemsize == container.dtype.itemsize
    return value.view(container.dtype) if is_raw else value


def _random(container: Container, sizes: Mapping[str, int], length: int | None, generator: np.random.Generator) -> Any:
    name, dtype, view = container.name, container.dtype, container.view
    if isinstance(container.type, Pointer) and length is None:
        raise ValueError(f"{name!r} is a pointer, which has no shape. Give its length, as {name}=LENGTH")
    shape: list[Index] = [substitute(size, sizes) for size in view.shape] if length is None else [length]
    if unknown := sorted(symbols_of(*shape)):
        example = " ".join(f"{symbol}=64" for symbol in unknown)
        raise ValueError(f"a random {name!r} needs its sizes. Give them, as in {example}")
    numbers = [size for size in shape if isinstance(size, int)]
    drawn = generator.standard_normal(numbers, np.float32) if kind(dtype) == "f" else generator.integers(0, 2, numbers)
    return np.asarray(drawn, dtype)


def outputs_of(graph: Graph, inputs: Mapping[str, Any], returned: Any) -> dict[str, Any]:
    """The results of a call, and the arguments that it wrote."""
    results = (returned,) if len(graph.results) == 1 else returned or ()
    written = {name: inputs[name] for name in graph.arguments if name in graph.writes}
    return {name: np.asarray(value) for name, value in (*zip(graph.results, results, strict=True), *written.items())}


def output_file(text: str) -> Path:
    if Path(text).suffix not in (".npy", ".npz"):
        raise argparse.ArgumentTypeError(f"expected a name that ends in .npy or .npz; got {text!r}")
    return Path(text)


def write_outputs(outputs: Mapping[str, Any], path: Path) -> None:
    if path.suffix == ".npy":
        if len(outputs) != 1:
            raise ValueError(f"a .npy file holds one array, and the graph gives {len(outputs)}. Write a .npz file")
        np.save(path, *outputs.values())
        return
    with zipfile.ZipFile(path, "w") as archive:  # np.savez cannot take an array that is called "file"
        for name, array in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array)

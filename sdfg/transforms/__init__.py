"""Transformations to apply by hand. Each is a value with `check(graph)` and `apply(graph)`, and lists of them save."""

from sdfg.ir.steering import unsteered
from sdfg.transforms.base import Transform, TransformError, apply
from sdfg.transforms.files import dumps, load, loads, save
from sdfg.transforms.fuse import Fuse
from sdfg.transforms.loops import Interchange, Parallelize, Tile, Vectorize
from sdfg.transforms.sites import maps, outline

__all__ = [
    "Fuse",
    "Interchange",
    "Parallelize",
    "Tile",
    "Transform",
    "TransformError",
    "Vectorize",
    "apply",
    "dumps",
    "load",
    "loads",
    "maps",
    "outline",
    "save",
    "unsteered",
]

"""Graphs to and from files."""

from sdfg.serializers.json_file import dumps, load, loads, save

__all__ = ["dumps", "load", "loads", "save"]

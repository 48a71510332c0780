"""Graphs to and from files."""

"""Scalar functions, written as expressions over the few primitives that a CPU has at every vector width."""

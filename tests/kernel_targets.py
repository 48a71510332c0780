"""Runs a work-item kernel on each target."""

import numpy as np

import sdfg


def run(kernel, target, *arguments, **keywords):
    return sdfg.jit(lambda *given: kernel(*given, **keywords), target=target)(*arguments)


def numbers(*shape, dtype="float32"):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(len(shape)).integers(0, 50, shape).astype(dtype)

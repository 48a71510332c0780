"""Build a graph, save it, load it, expand it, run it, and compare with NumPy. Then the same with one decorator."""

import tempfile
from pathlib import Path

import numpy as np

import sdfg


def layer(x, w):
    return np.tanh(x @ w).sum(axis=-1)


# Sizes are symbols, so one program serves every shape.
M, K, N = sdfg.symbols("M K N")
builder = sdfg.Builder("layer")
builder.output("y", layer(builder.input("x", "float32", (M, K)), builder.input("w", "float32", (K, N))))
graph = builder.finish()
print(f"The graph:\n{graph}\n")

with tempfile.TemporaryDirectory() as folder:
    sdfg.save(graph, Path(folder) / "layer.json")
    loaded = sdfg.load(Path(folder) / "layer.json")
assert loaded == graph

expanded = sdfg.expand(loaded)
print(f"Loaded from JSON, and expanded into maps:\n{expanded}\n")

program = sdfg.compile(expanded)
jitted = sdfg.jit(layer)
generator = np.random.default_rng(0)
for m, k, n in [(4, 3, 2), (300, 200, 100)]:
    x = generator.standard_normal((m, k), np.float32)
    w = generator.standard_normal((k, n), np.float32)
    np.testing.assert_allclose(program(x, w), layer(x, w), atol=1e-3)
    np.testing.assert_allclose(jitted(x, w), layer(x, w), atol=1e-3)
    print(f"M={m}, K={k}, N={n}: the compiled graph and sdfg.jit both match NumPy")

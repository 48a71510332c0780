"""Short ways to write the graphs that tests of the optimiser need."""

import inspect

import sdfg


def traced(function, *shapes, dtype="float32"):
    """The graph of a NumPy function. A shape is a tuple, or a string with a symbol in each letter."""
    builder, names = sdfg.Builder("f"), inspect.signature(function).parameters
    results = function(*(builder.input(name, dtype, tuple(shape)) for name, shape in zip(names, shapes, strict=True)))
    for number, result in enumerate(results if isinstance(results, tuple) else () if results is None else (results,)):
        builder.output(f"y{number or ''}", result)
    return builder.finish()


def assign(builder, output, function, *inputs, combine=None):
    """One tasklet. The output and each input is a container's name and then its indices."""
    block = builder.add_block()
    tasklet = builder.add_tasklet(block, function)
    for connector, (name, *index) in zip(inspect.signature(function).parameters, inputs, strict=True):
        builder.add_memlet(block, builder.add_access(block, name), tasklet[connector], index=index)
    builder.add_memlet(block, tasklet["out"], builder.add_access(block, output[0]), index=output[1:], combine=combine)

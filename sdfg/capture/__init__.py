"""Captures a Python function as a graph, with guards on everything that it read from outside.

source, syntax, hooks find a function's syntax tree, and route it through the tracer
calls, origins        what each call does: traced, compiled, run at once or refused
operations, values    subscripts and tests; what kind of thing a value is
functions, builtins   the traced twins of the user's functions, and of some of Python's
outside, standins     what the function sees in place of the values that it did not make
changes               its assignments to those values' attributes and items
inputs, history       arrays and numbers as arguments, and which sizes are symbols
control/              loops and branches, and the lists that they change
numbers, integers     the math module; complex_numbers has cmath
overflow/             the checks on Python's integers, which have 64 bits at run time
tracer, builder       one run of the function
results, structures   what it returned; raising has what it raised
paths, wrapper        the guards, and the generated function that checks them
"""

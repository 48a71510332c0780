"""Captures a Python function as a graph, with guards on everything that it read from outside.

source, syntax        find a function's syntax tree, and route it through the tracer
calls, builtins       what each call does: traced, compiled, run at once or refused
outside, standins     what the function sees in place of the values that it did not make
history               which sizes and numbers are symbols
control/, numbers     loops and branches, and the math module
tracer, results       one run of the function, and what it returned
paths, wrapper        the guards, and the generated function that checks them
"""

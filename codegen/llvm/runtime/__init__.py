"""The native runtime of the CPU target: memory, threads, signals and the way in from Python.

It is generated like any other code, once, and stays loaded until the process ends, since results and sleeping workers
outlive programs. Compiled programs call the functions that `process.py` exports.
"""

"""Turns Python's control flow into the graph's loops and branches.

liveness, blocks    at the syntax level: which variables matter where, and bodies as functions
flow, loops         run those bodies, once for each path or once for all iterations
state, merging      what Python's variables hold on a path, and where paths meet
aliases             proves that copying arrays where paths meet changes nothing
ranges, folds       what can be looped over without unrolling
"""

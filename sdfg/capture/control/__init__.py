"""Turns Python's control flow into the graph's loops and branches.

liveness, blocks    at the syntax level: which variables matter where, and bodies as functions
bindings, patterns  likewise: flags for variables that may be unbound, and `match` as branches
flow, loops         run those bodies, once for each path or once for all iterations
plans               how each loop is to be traced: once, with its first iteration apart, or unrolled
conditions          the truth of a value
state, merging      what Python's variables hold on a path, and where paths meet
choices, extents    values that are None on some paths, and sizes that differ between them
aliases, mirrors    find the writes that miss an array's copy from where paths met, and repeat them there
ranges              what can be looped over without unrolling
folds, equivalents  `sum`, `max`, `sorted` and their like, and the plain Python that they are traced as
lists               decides which lists lie in arrays; stored, items and appends make up such a list
"""

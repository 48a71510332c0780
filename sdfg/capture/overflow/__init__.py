"""Raises where one of Python's integers needs more than the 64 bits that it has at run time. Most need no check:

widths    proves that a number is small. Counters are, since no run lasts long enough
checks    checks the others, unless only their low bits are ever used, as in a hash
totals    checks a running total where it is used, so that the loop which adds to it stays a reduction
"""

"""Turns maps into kernels: which thread does what, and where its data is held."""

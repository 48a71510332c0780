"""Prints the loop IR: kernels as OpenCL C, and what is around them as Python."""

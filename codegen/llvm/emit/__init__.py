"""Prints the loop IR as LLVM IR."""

"""The graph: types, index arithmetic, scalar expressions, statements and their analyses."""

"""Library nodes: operations on whole arrays that expand into maps."""

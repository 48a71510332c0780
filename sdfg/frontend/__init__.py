"""Ways to make a graph: the builder, symbolic tensors and captured Python."""

"""A plan to a graph: pre-processing, the learned layers, a family's head, and the outputs."""

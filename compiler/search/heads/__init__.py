"""Composes the heads that could read a network's tensors, and names their families."""

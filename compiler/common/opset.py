"""The opset that detc works in. A last pass converts a model to the one that its spec asks for."""

OPSET = 18
"""Ops are written, and networks arrive, as it defines them. It is where torch's exporter starts."""
BF16_OPSET = 22
"""The first in which a convolution takes bfloat16."""
DEFAULT_OPSET = 17
"""The highest that TensorRT 8.6 takes, and so that of a `portable` file."""

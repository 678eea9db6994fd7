"""Finds the spec of an ONNX file: from what it says, what its graph shows, and what it does."""

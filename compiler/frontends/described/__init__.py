"""Any network, from an ONNX file or a factory, whose outputs a `head` block describes."""

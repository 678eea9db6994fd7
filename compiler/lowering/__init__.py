"""A `Program` to an fp32 model that calls one onnxscript function for each step."""

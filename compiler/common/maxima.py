"""The largest pictures, tensors and files that detc takes."""

MAX_SIDE = 16_384
MAX_SIDE_OF_ANY_SIZE = 8192
"""Of a frame of any size, with a filter that gives a library's very bytes."""
MAX_CANVAS = 1 << 26
MAX_ELEMENTS = 2**31 - 1
MAX_FILE_BYTES = 2**31 - (16 << 20)
"""Protobuf's limit, less room for the nodes."""

"""The largest pictures and tensors that detc takes."""

MAX_SIDE = 16_384
MAX_CANVAS = 1 << 26
MAX_ELEMENTS = 2**31 - 1

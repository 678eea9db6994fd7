"""A compiled model to the files that a server needs. Each server has one module."""

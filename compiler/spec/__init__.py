"""Syntax tree to `Spec`. Nothing here imports torch or runs a user's code."""

"""Holds a compiled model to a `Reference`. It shares no code with the lowering or the passes."""

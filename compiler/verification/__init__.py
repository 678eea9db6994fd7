"""Compares a compiled model with torchvision's own `forward`. Shares no code with the lowering."""

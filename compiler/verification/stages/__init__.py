"""Checks each stage on the compiled model's own boxes, apart from the check of those boxes."""

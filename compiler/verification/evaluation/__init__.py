"""Holds both sides to the user's own files: annotations, and saved predictions."""

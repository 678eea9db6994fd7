"""Looks at a finished model: what is in it, and how fast it runs."""

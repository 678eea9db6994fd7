"""Compares the two sides' results for one picture."""

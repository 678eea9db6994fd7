"""Tells the user more than the verdict: where a failure begins, and what the bounds need."""

"""Proves that a difference is a tie, or says what is wrong."""

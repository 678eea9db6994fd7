"""int8: watch the learned layers on the user's pictures, ready them for rounding, and quantise."""

"""`export`: from a model in memory to a verified file, in one call."""

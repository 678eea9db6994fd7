"""The compiled model under test: whether it is the spec's, and how it is run."""

"""One folder for each source of models: a `Spec` to its `Program`, and to its `Reference`."""

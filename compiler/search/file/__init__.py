"""What is certain: all that a file, its graph and a config beside it tell."""

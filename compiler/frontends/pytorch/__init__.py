"""What any frontend needs to load a torch module."""

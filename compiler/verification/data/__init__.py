"""What a verification runs on: the user's pictures, annotations and saved predictions."""

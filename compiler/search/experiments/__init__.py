"""What only pictures show."""

"""Finds where a user's code takes the place of torchvision's, and makes a model without it."""

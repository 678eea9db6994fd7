"""A spec's `model` block to a torchvision detector with its weights in place."""

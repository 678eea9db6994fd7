"""The model, weights and pictures behind `demo.det`."""

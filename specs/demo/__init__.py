"""The model, weights and pictures behind `demo.det`."""

from pathlib import Path

from safetensors.torch import load_file
from torch import nn

from detc.specs.demo.model import build


def trained_model() -> nn.Module:
    """The demo's Mask R-CNN, as a user's own code would hold it."""
    model = build()
    model.load_state_dict(load_file(Path(__file__).with_name("weights.safetensors")))
    return model.eval()

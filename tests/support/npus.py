"""The settings for each NPU, and its simulator if that is installed."""

import os
from importlib.util import find_spec

import pytest

from support.hosts import installed

CHIPS = {"qnn": "SM8650", "rknn": "rk3588"}


def settings_for(target, precision="fp16"):
    return [
        f"export.target={target}",
        f"export.chip={CHIPS[target]}",
        f"export.precision={precision}",
    ]


def simulated(target, precision="fp16"):
    """The same, but the test is skipped without the simulator."""
    if target == "rknn":
        os.environ["DETC_RKNN_PYTHON"] = str(installed("rknn/bin/python"))
    elif find_spec("onnxruntime_qnn") is None:
        pytest.skip("install the extra `qnn`")
    return settings_for(target, precision)

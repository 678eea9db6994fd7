"""Brings the metadata that an earlier release stored up to today's fields, a format at a time."""

import re
from collections.abc import Callable
from typing import Any

from detc.runtime.model.carried import carried_by
from detc.runtime.model.contract import KEYPOINTS, is_background

Fields = dict[str, Any]


def migrated(stored: Fields) -> Fields:
    fields = stored
    while migration := _FROM_FORMAT.get(fields["format"]):
        fields = migration(fields) | {"format": fields["format"] + 1}
    return fields


def _from_format_1(stored: Fields) -> Fields:
    """Three releases wrote it, each with more fields. One that a file lacks gets what held then."""
    lacking = {"traits": {}, "prequantised": False, "controls": {}, "allows_tf32": False}
    from_its_spec = _kept_in_the_spec(stored["spec"], stored["class_names"])
    return lacking | from_its_spec | stored | _new_in_format_2(stored)


def _new_in_format_2(stored: Fields) -> Fields:
    fit = re.search(r"^  resize\(\s*fit = \[(\d+), (\d+)\]", stored["spec"], re.MULTILINE)
    filter_of_bytes = re.search(r"^  resize\([^)]*filter = (?!linear)", stored["spec"], re.M)
    has_places_only = re.search(r"^  keypoints\([^)]*values = 2", stored["spec"], re.MULTILINE)
    has_keypoints = any(tensor["name"] == KEYPOINTS for tensor in stored["output_tensors"])
    return {
        "first_format": 1,
        "has_keypoint_scores": has_keypoints and not has_places_only,
        "fits_within": fit.groups() if fit else None,
        "rounds_to_bytes": stored["input"]["dtype"] == "uint8" or bool(filter_of_bytes),
    }


def _kept_in_the_spec(spec: str, class_names: list[str]) -> Fields:
    """The first release always laid out that text in one way."""
    stretches = "\n  resize(height = " in spec
    threshold = re.search(r"^postprocess {\n  threshold\(([\d.e-]+)\)", spec, re.MULTILINE)
    # With no builder's name, an SSD is known only by stretching.
    is_ssd = "architecture = ssd" in spec or (stretches and "architecture = " not in spec)
    is_rcnn = "\nproposals {" in spec
    return {
        "fit": "stretch" if stretches else "letterbox",
        "threshold": threshold[1] if threshold else 0,
        "first_label": int(is_ssd or is_rcnn or is_background(class_names[0])),
    }


def _from_format_2(stored: Fields) -> Fields:
    shapes = {tensor["name"]: tensor["shape"] for tensor in stored["output_tensors"]}
    backend = None if stored["target"] == "portable" else stored["target"]
    lacking: Fields = {"stages": [], "chip": None, "parts": None}
    return stored | lacking | {"carried": carried_by(shapes), "backend": backend}


_FROM_FORMAT: dict[int, Callable[[Fields], Fields]] = {1: _from_format_1, 2: _from_format_2}

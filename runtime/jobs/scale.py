"""Keeps a picture of another shape than the frame's from being shrunk twice.

A tall picture fills little of a wide frame, and the model then shrinks that whole frame to fit its
canvas. The network would have seen the picture much larger, as it does in tiles of that scale.
"""

from dataclasses import replace

import numpy as np

from detc.runtime.jobs.tiles import Detect, detect_in_tiles
from detc.runtime.model.metadata import Metadata
from detc.runtime.pictures.inputs import Fitted
from detc.runtime.results.detections import Detections, restore

_LEAST_GAIN = 1.1
_OVERLAP = 0.5


def size_at_the_networks_scale(fitted: Fitted, about: Metadata) -> tuple[int, int] | None:
    """In the frame's pixels. None where a letterbox comes near enough."""
    if about.fits_within is None or about.crop or not fitted.changed:
        return None
    of_the_frame = min(np.divide(about.fits_within, fitted.size))
    gain = min(np.divide(about.fits_within, fitted.content)) / of_the_frame
    if gain < _LEAST_GAIN:
        return None
    return round(fitted.content[0] * gain), round(fitted.content[1] * gain)


def detect_closer(fitted: Fitted, about: Metadata, detect: Detect) -> Detections:
    """With as many rows at most, and with masks in the same form, as for any other picture."""
    assert fitted.closer is not None
    # A stage gives nothing for a box that is joined from pieces, and those are the largest.
    overview = replace(fitted, original=fitted.closer.shape[:2]) if about.stages else None
    found = detect_in_tiles(fitted.closer, about.input, _OVERLAP, detect, overview)
    rows = next(tensor.shape[1] for tensor in about.output_tensors if len(tensor.shape) == 3)
    found = restore(found[:rows], Fitted(fitted.closer, fitted.original, found._size))
    if found.masks is None or not about.pastes_masks:
        return found
    pasted = np.reshape([found.image_mask(row) for row in range(len(found))], (-1, *found._size))
    masks = pasted if found.masks.dtype.kind == "f" else pasted > 0.5
    return replace(found, masks=masks.astype(found.masks.dtype), _paste_in=None)

"""Marks the pictures and videos that detc draws, so that it can tell them from other people's."""

import io
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from detc.runtime.system.libraries import require
from detc.runtime.system.listing import is_video

_KEY, _SIGNATURE = "comment", "drawn by detc"
VIDEO_TAGS = {_KEY: _SIGNATURE}


def signed_png(image: Image.Image) -> bytes:
    (tags := PngInfo()).add_text(_KEY, _SIGNATURE)
    image.save(encoded := io.BytesIO(), "PNG", compress_level=3, pnginfo=tags)
    return encoded.getvalue()


def is_signed(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            if not is_video(path):
                return Image.open(file).info.get(_KEY) == _SIGNATURE
            with require("av").open(file, "r") as container:
                return bool(container.metadata.get(_KEY) == _SIGNATURE)
    except Exception:  # decoders raise all sorts
        return False

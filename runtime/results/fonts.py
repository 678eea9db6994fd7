"""Finds a font on this machine that has every letter of a class's name."""

from contextlib import suppress
from functools import cache, lru_cache

from PIL import ImageFont

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

# Pillow's own covers little beyond Latin.
_OF_LINUX = ("NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "wqy-zenhei.ttc", "unifont.otf")
_OF_WINDOWS = ("arial.ttf", "msyh.ttc", "YuGothR.ttc", "malgun.ttf", "Nirmala.ttf", "tahoma.ttf")
_OF_MACOS = ("Arial Unicode.ttf", "Hiragino Sans GB.ttc", "AppleSDGothicNeo.ttc")
_FILES = ("DejaVuSans.ttf", *_OF_MACOS, *_OF_WINDOWS, *_OF_LINUX, None)
_NO_LETTER = "\U0010ffff"
_POINTS_TO_TRY = 16


def can_draw(text: str) -> bool:
    return bool(_files_with_all(text))


def for_text(text: str, points: int) -> Font:
    return _font(next(iter(_files_with_all(text)), None), points)


def _files_with_all(text: str) -> list[str | None]:
    return [file for file in _installed() if all(file in _files_with(letter) for letter in text)]


@cache
def _files_with(letter: str) -> list[str | None]:
    """A font draws every letter that it lacks as the same box."""
    if letter.isascii():
        return _installed()
    fonts = {file: _font(file, _POINTS_TO_TRY) for file in _installed()}
    return [
        file
        for file, font in fonts.items()
        if bytes(font.getmask(letter)) != bytes(font.getmask(_NO_LETTER))
    ]


@cache
def _installed() -> list[str | None]:
    """None is Pillow's own."""
    found = []
    for file in _FILES:
        with suppress(OSError):
            _font(file, _POINTS_TO_TRY)
            found.append(file)
    return found


@lru_cache(maxsize=256)
def _font(file: str | None, points: int) -> Font:
    return ImageFont.truetype(file, points) if file else ImageFont.load_default(points)

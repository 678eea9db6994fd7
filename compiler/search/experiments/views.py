"""A picture as the network is shown it: whole, or shifted, zoomed and mirrored."""

from dataclasses import dataclass, field, replace

import numpy as np

from detc.compiler.program import Size
from detc.compiler.reference import Array
from detc.runtime.pictures.loading import Pixels, resize_planes

_GREY = 114


@dataclass(frozen=True)
class View:
    """It has the picture's own size, so that it is fed as the picture is."""

    picture: int
    source: Pixels = field(compare=False, repr=False)
    region: tuple[int, int, int, int]
    """Its corners in the picture. What lies beyond that is grey."""
    is_mirrored: bool = False

    @classmethod
    def whole(cls, picture: int, source: Pixels) -> "View":
        return cls(picture, source, (0, 0, source.shape[1], source.shape[0]))

    @property
    def size(self) -> Size:
        return self.source.shape[0], self.source.shape[1]

    def part(self, shares: tuple[float, ...] | Array, *, is_mirrored: bool = False) -> "View":
        """With these corners, as shares of this view's region."""
        first, second = np.reshape(self.region, (2, 2))
        corners = first + np.reshape(shares, (2, 2)) * (second - first)
        (left, top), (right, bottom) = np.floor(corners[0]), np.ceil(corners[1])
        region = int(left), int(top), int(right), int(bottom)
        return replace(self, region=region, is_mirrored=is_mirrored)

    @property
    def shown(self) -> Array:
        """The corners of what it shows of the picture."""
        return np.asarray(np.clip(self.region, 0, np.tile(self.size[::-1], 2)))

    @property
    def scale(self) -> Array:
        """The picture's pixels for each of its own, as x, y. A mirror makes x negative."""
        first, second = np.reshape(self.region, (2, 2))
        return np.asarray((second - first) / self.size[::-1] * (-1 if self.is_mirrored else 1, 1))

    @property
    def origin(self) -> Array:
        """Where its first pixel's corner lies in the picture."""
        left, top, right, _ = self.region
        return np.array([right if self.is_mirrored else left, top], float)

    def boxes_in_picture(self, corners: Array) -> Array:
        both = corners.reshape(-1, 2, 2) * self.scale + self.origin
        return np.hstack([both.min(1), both.max(1)])

    def pixels(self) -> Pixels:
        if self == View.whole(self.picture, self.source):
            return self.source
        (left, top, right, bottom), corner = self.shown, self.region[:2]
        at = np.round((self.shown.reshape(2, 2) - corner) / abs(self.scale)).astype(int)
        grey = _GREY if self.source.dtype == np.uint8 else np.median(self.source)
        pixels = np.full_like(self.source, grey)
        if (at[1] > at[0]).all():
            part = resize_planes(self.source[top:bottom, left:right], *(at[1] - at[0])[::-1])
            pixels[at[0, 1] : at[1, 1], at[0, 0] : at[1, 0]] = part
        return np.ascontiguousarray(pixels[:, ::-1]) if self.is_mirrored else pixels

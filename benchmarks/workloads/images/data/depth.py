"""From floats or 16 bits to 8, by one rule for a whole data set, so that brightness still tells."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from benchmarks.errors import InputError

_FEWEST_LEVELS = 64
_ODD_IMAGES = 0.01


class Extent(NamedTuple):
    """The values in one image."""

    peak: float
    low: float
    high: float
    """`low` and `high` pass over lone pixels, which a sensor may have hot or dead."""
    is_float: bool
    has_8_bits: bool
    """Whether it is an 8-bit image on another scale."""


def extents(images: NDArray[Any], origin: str) -> list[Extent]:
    """Of each of these (N, H, W, C) images."""
    values = images[..., :3].reshape(len(images), -1, min(images.shape[3], 3))
    low, peak = values.min(), values.max()
    if not 0 <= low <= peak < np.inf:
        raise InputError(
            f"{origin}: pixels run from {low:g} to {peak:g}. "
            "Give them from 0 upward, before any normalising"
        )
    pairs = values, np.roll(values, 1, axis=1)
    is_float = images.dtype.kind in "bf"
    levels = values * np.float32(255 if peak <= 1 else 1 if peak <= 255 else 1 / 257)
    has_8_bits = bool(np.abs(levels - np.rint(levels)).max() < 1e-3)
    ends = values.max((1, 2)), np.maximum(*pairs).min((1, 2)), np.minimum(*pairs).max((1, 2))
    rows = np.array(ends, float).T.tolist()
    return [Extent(peak, low, high, is_float, has_8_bits) for peak, low, high in rows]


class Depth(NamedTuple):
    white: int = 255
    """The top of the data's scale: 1, 255 or 65,535."""
    stretch: tuple[float, float] | None = None
    """The values that become black and white, where that scale would leave few levels."""

    @classmethod
    def of(cls, images: list[Extent]) -> Self:
        if not images:
            return cls()
        peaks, lows, highs, floats, have_8_bits = zip(*images, strict=True)
        white = 1 if max(peaks) <= 1 and any(floats) else 255 if max(peaks) <= 255 else 65_535
        low = float(np.quantile(lows, _ODD_IMAGES, method="higher"))
        high = float(np.quantile(highs, 1 - _ODD_IMAGES, method="lower"))
        if high <= low:
            low, high = min(lows), max(peaks)
        is_flat = (high - low) * 256 / white < _FEWEST_LEVELS and not (
            all(have_8_bits) and high > white / 256
        )
        return cls(white, (low, high) if high > low and (is_flat or max(peaks) > white) else None)

    def to_bytes(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """Channels come last, and a fourth, for opacity, is never stretched."""
        if values.dtype == np.uint8:
            return values
        if self.white > 255:
            levels = np.minimum(values // 256, 255).astype(np.uint8)
        else:
            levels = np.rint(values * np.float32(255 / self.white)).clip(0, 255).astype(np.uint8)
        if self.stretch:
            low, high = self.stretch
            levels[..., :3] = np.rint((values[..., :3] - low) * (255 / (high - low))).clip(0, 255)
        return levels


def common_depth(splits: dict[str, list[Extent]]) -> Depth:
    peaks = {name: max(image.peak for image in images) for name, images in splits.items() if images}
    if peaks and 0 < min(peaks.values()) <= 1 and max(peaks.values()) > _FEWEST_LEVELS:
        found = ", ".join(f"{peak:g} in {name}" for name, peak in peaks.items())
        raise InputError(f"the brightest pixel is {found}. Give all splits on one scale")
    return Depth.of([image for images in splits.values() for image in images])

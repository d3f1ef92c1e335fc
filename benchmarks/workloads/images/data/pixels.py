"""Pictures of any kind and size as uint8 arrays of one shape."""

import io
import os
import statistics
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from benchmarks.errors import InputError
from benchmarks.workloads.images.data.shards import Picture, Shard, reading

_LARGEST_KEPT_SIDE = 256
_COMMON_SIDE = 64
_LEAST_BYTES_FOR_A_THREAD = 4096  # A smaller file's time goes to Python, which threads only share.
_SIDEWAYS = (5, 6, 7, 8)
# Not all that Pillow knows: for PostScript, whatever the file's name, it runs Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000", "PPM", "TGA", "AVIF")


class Shape(NamedTuple):
    channels: int
    height: int
    width: int


def as_images(values: Any, origin: str) -> NDArray[np.uint8]:
    """An (N, H, W, C) uint8 array, from (N, H, W), (N, H, W, C) or (N, C, H, W) numbers."""
    images = np.asarray(values)
    if images.ndim == 3:
        images = images[..., None]
    elif images.ndim == 4 and images.shape[3] not in (1, 3, 4):
        images = images.transpose(0, 2, 3, 1)
    if images.ndim != 4 or images.shape[3] not in (1, 3, 4) or 0 in images.shape[1:]:
        raise InputError(
            f"{origin}: images of shape {np.shape(values)}. "
            "Give (N, H, W), (N, H, W, C) or (N, C, H, W), with 1, 3 or 4 channels"
        )
    return images if images.dtype == np.uint8 else _as_bytes(images, origin)


def _as_bytes(images: NDArray[Any], origin: str) -> NDArray[np.uint8]:
    low, high = images.min(initial=0), images.max(initial=0)
    if not 0 <= low <= high <= 255:
        raise InputError(
            f"{origin}: pixels run from {low:g} to {high:g}. "
            "Give them from 0 to 255 or from 0 to 1, before any normalising"
        )
    if images.dtype.kind in "bf":
        images = np.rint(images * np.float32(255 if high <= 1 else 1))
    return images.astype(np.uint8)


def common_shape(shards: Iterable[Shard], size: tuple[int, int] | None) -> Shape:
    """Grey only if every image is. Without `size`, that of the images if they share a small one."""
    shapes: list[Shape] = []
    for shard in shards:
        if isinstance(shard.images, np.ndarray):
            _, height, width, channels = shard.images.shape
            shapes.append(Shape(min(channels, 3), height, width))
        else:
            shapes.extend(map(_shape, shard.images()))
    channels = max(shape.channels for shape in shapes)
    sizes = {shape[1:] for shape in shapes}
    if size is None and len(sizes) == 1 and max(*sizes) <= _LARGEST_KEPT_SIDE:
        size = sizes.pop()
    side = min(_COMMON_SIDE, statistics.median_low(min(shape[1:]) for shape in shapes))
    return Shape(channels, *(size or (side, side)))


def _shape(picture: Picture) -> Shape:
    with reading(picture.name), _open(picture) as image:
        width, height = image.size
        if "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS:
            width, height = height, width
        return Shape(1 if Image.getmodebase(image.mode) == "L" else 3, height, width)


def decode_all(pictures: Iterable[Picture], shape: Shape) -> list[NDArray[np.uint8]]:
    """Files are decoded on all cores. An array or image is taken at once, lest it be reused."""
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        results = [
            threads.submit(decode, picture, shape)
            if _file_size(picture) >= _LEAST_BYTES_FOR_A_THREAD
            else decode(picture, shape)
            for picture in pictures
        ]
    return [result.result() if isinstance(result, Future) else result for result in results]


def _file_size(picture: Picture) -> int:
    if isinstance(picture.content, str | PathLike):
        with reading(picture.name):
            return Path(picture.content).stat().st_size
    return len(picture.content) if isinstance(picture.content, bytes) else 0


def decode(picture: Picture, shape: Shape) -> NDArray[np.uint8]:
    """The (H, W, C) pixels: upright, on white, scaled to cover `shape` and cut to its centre."""
    with reading(picture.name), _open(picture) as opened:
        image = opened
        # A JPEG decodes several times faster at a fraction of its size.
        image.draft(None, (3 * max(shape[1:]),) * 2)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I;16"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        elif image.mode in ("I", "F"):
            image = Image.fromarray(_as_bytes(np.asarray(image), picture.name))
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        image = image.convert("L" if shape.channels == 1 else "RGB")
        if image.size != (shape.width, shape.height):
            image = ImageOps.fit(image, (shape.width, shape.height), Image.Resampling.BICUBIC)
        return np.asarray(image).reshape(shape.height, shape.width, shape.channels)


def _open(picture: Picture) -> Image.Image:
    content = picture.content
    if isinstance(content, Image.Image):
        return content.copy()
    if not isinstance(content, bytes | str | PathLike):
        pixels = as_images(np.asarray(content)[None], picture.name)[0]
        return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    try:
        file = io.BytesIO(content) if isinstance(content, bytes) else content
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        raise ValueError("it is damaged, or in an unsupported format") from None

"""Pictures of any kind and size as uint8 arrays of one shape."""

import io
import os
import statistics
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from benchmarks.errors import InputError
from benchmarks.workloads.images.data.depth import Depth, Extent, common_depth, extents
from benchmarks.workloads.images.data.shards import Picture, Shard, reading

_LARGEST_KEPT_SIDE = 256
_COMMON_SIDE = 64
_LEAST_BYTES_FOR_A_THREAD = 4096  # A smaller file's time goes to Python, which threads only share.
_SIDEWAYS = (5, 6, 7, 8)
# Not all that Pillow knows: for PostScript, whatever the file's name, it runs Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000", "PPM", "TGA", "AVIF")
_LOW_BYTES = {"LA;16B": "RGBA"} | {
    f"{channels};16{order}": f"{channels};16{other}"
    for channels in ("RGB", "RGBA", "RGBX")
    for order, other in ("BL", "LB", "NB")
}
_VALUES_AT_ONCE = 1 << 20


class Shape(NamedTuple):
    channels: int
    height: int
    width: int


def as_images(values: Any, origin: str) -> NDArray[Any]:
    """An (N, H, W, C) array, from (N, H, W), (N, H, W, C) or (N, C, H, W) numbers."""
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
    if images.dtype.kind not in "biuf":
        raise InputError(f"{origin}: pixels of type {images.dtype}. Give them as numbers")
    return images


def survey(shards: Iterable[Shard], size: tuple[int, int] | None) -> tuple[Shape, Depth]:
    """Grey only if every image is. Without `size`, that of the images if they share a small one."""
    shapes: list[Shape] = []
    deep: dict[str, list[Extent]] = {}
    for shard in shards:
        for shape, found in _measures(shard):
            shapes.append(shape)
            deep.setdefault(shard.split, []).extend(found)
    channels = max(shape.channels for shape in shapes)
    sizes = {shape[1:] for shape in shapes}
    if size is None and len(sizes) == 1 and max(*sizes) <= _LARGEST_KEPT_SIDE:
        size = sizes.pop()
    side = min(_COMMON_SIDE, statistics.median_low(min(shape[1:]) for shape in shapes))
    return Shape(channels, *(size or (side, side))), common_depth(deep)


def _measures(shard: Shard) -> Iterator[tuple[Shape, list[Extent]]]:
    if isinstance(shard.images, np.ndarray):
        yield _measure_array(shard.images, shard.origin)
        return
    for picture in shard.images():
        with reading(picture.name), _opened(picture) as image:
            if isinstance(image, np.ndarray):
                yield _measure_array(image[None], picture.name)
                continue
            width, height = image.size
            if "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS:
                width, height = height, width
            yield Shape(1 if Image.getmodebase(image.mode) == "L" else 3, height, width), []


def _measure_array(images: NDArray[Any], origin: str) -> tuple[Shape, list[Extent]]:
    _, height, width, channels = images.shape
    count = max(1, _VALUES_AT_ONCE // images[0].size)
    starts = range(0, 0 if images.dtype == np.uint8 else len(images), count)
    found = [extent for at in starts for extent in extents(images[at : at + count], origin)]
    return Shape(min(channels, 3), height, width), found


def decode_all(pictures: Iterable[Picture], shape: Shape, depth: Depth) -> list[NDArray[np.uint8]]:
    """Files are decoded on all cores. An array or image is taken at once, lest it be reused."""
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        results = [
            threads.submit(decode, picture, shape, depth)
            if _file_size(picture) >= _LEAST_BYTES_FOR_A_THREAD
            else decode(picture, shape, depth)
            for picture in pictures
        ]
    return [result.result() if isinstance(result, Future) else result for result in results]


def _file_size(picture: Picture) -> int:
    if isinstance(picture.content, str | PathLike):
        with reading(picture.name):
            return Path(picture.content).stat().st_size
    return len(picture.content) if isinstance(picture.content, bytes) else 0


def decode(picture: Picture, shape: Shape, depth: Depth) -> NDArray[np.uint8]:
    """The (H, W, C) pixels: upright, on white, scaled to cover `shape` and cut to its centre."""
    with reading(picture.name), _opened(picture) as opened:
        if isinstance(opened, np.ndarray):
            pixels = depth.to_bytes(opened)
            image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        else:
            image = opened
            # A JPEG decodes several times faster at a fraction of its size.
            image.draft(None, (3 * max(shape[1:]),) * 2)
            ImageOps.exif_transpose(image, in_place=True)
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        if image.mode != (mode := "L" if shape.channels == 1 else "RGB"):  # Or it would copy.
            image = image.convert(mode)
        if image.size != (shape.width, shape.height):
            image = ImageOps.fit(image, (shape.width, shape.height), Image.Resampling.BICUBIC)
        return np.asarray(image).reshape(shape.height, shape.width, shape.channels)


@contextmanager
def _opened(picture: Picture) -> Iterator[Image.Image | NDArray[Any]]:
    """An 8-bit image, not yet decoded, or else the upright (H, W, C) values."""
    content = picture.content
    if not isinstance(content, Image.Image | bytes | str | PathLike):
        yield as_images(np.asarray(content)[None], picture.name)[0]
        return
    with content.copy() if isinstance(content, Image.Image) else _open(content) as image:
        if image.mode.startswith(("I", "F")):
            yield _upright(image)[..., None]
        elif any(_LOW_BYTES.keys() & _arguments(tile)[:1] for tile in getattr(image, "tile", ())):
            yield _upright(image).astype(np.uint16) << 8 | _low_bytes(content)
        else:
            yield image


def _low_bytes(file: Any) -> NDArray[np.uint8]:
    """Of 16-bit colour Pillow keeps the high bytes. Told the other byte order, it keeps these."""
    with _open(file) as image:
        stored = _arguments(image.tile[0])[0]
        for index, tile in enumerate(image.tile):
            arguments = _LOW_BYTES[stored], *_arguments(tile)[1:]
            image.tile[index] = tile._replace(args=arguments if arguments[1:] else arguments[0])
        values = _upright(image)
    return values[..., [1, 1, 1, 3]] if stored == "LA;16B" else values


def _arguments(tile: Any) -> tuple[Any, ...]:
    return tile.args if isinstance(tile.args, tuple) else (tile.args,)


def _upright(image: Image.Image) -> NDArray[Any]:
    ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(image)


def _open(file: Any) -> ImageFile.ImageFile:
    try:
        return Image.open(io.BytesIO(file) if isinstance(file, bytes) else file, formats=_FORMATS)
    except UnidentifiedImageError:
        raise ValueError("it is damaged, or in an unsupported format") from None

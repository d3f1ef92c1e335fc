"""Operations on pixel values from 0 to 255. Each image has its own parameters."""

import numpy as np
import torch

from benchmarks.workloads.images.augment.transfer import Floats, Integers, per_image, upload

BRIGHTNESS, CONTRAST, SATURATION = range(3)


def adjust_(images: torch.Tensor, kinds: Integers, factors: Floats) -> torch.Tensor:
    """Scale one of brightness, contrast and saturation in each float image, in place.

    The three blend an image with black, with its mean grey and with its own greys, so one pass
    serves a batch in which they are mixed.
    """
    rest = 1 - factors
    shares = np.stack([factors, rest * (kinds == CONTRAST), rest * (kinds == SATURATION)])
    own, of_mean, of_grey = upload(shares, images.device).view(3, -1, 1, 1, 1)
    grey = _grey(images)
    mean = grey.mean(dim=(2, 3), keepdim=True)
    return images.mul_(own).add_(grey.mul_(of_grey).add_(mean * of_mean)).clamp_(0, 255)


def _grey(images: torch.Tensor) -> torch.Tensor:
    if images.shape[1] == 1:
        return images.clone()
    red, green, blue = images.split(1, dim=1)
    return (red * 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)  # ITU-R BT.601


def sharpen(images: torch.Tensor, factors: Floats) -> torch.Tensor:
    """Blend uint8 images with a 3x3 blur of themselves, leaving the border."""
    pixels = images.float()
    inner = pixels[..., 1:-1, 1:-1]
    rows = pixels[..., :-2, :] + pixels[..., 1:-1, :] + pixels[..., 2:, :]
    blur = (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]).add_(inner, alpha=4).div_(13).round_()
    inner.add_(blur.sub_(inner).mul_(per_image(1 - factors, images)))
    return pixels.clamp_(0, 255).byte()


def posterize(images: torch.Tensor, bits: Floats) -> torch.Tensor:
    """Keep the highest bits of uint8 images."""
    return images & per_image((256 - 2 ** (8 - bits)).astype(np.uint8), images)


def solarize(images: torch.Tensor, thresholds: Floats) -> torch.Tensor:
    """Invert the uint8 values at or above the threshold."""
    above = images >= per_image(np.ceil(thresholds.round(6)).astype(np.uint8), images)
    return images ^ above.view(torch.uint8).mul_(255)


def autocontrast(images: torch.Tensor) -> torch.Tensor:
    """Stretch each uint8 channel that is not flat to the full range."""
    pixels = images.float()
    low, high = pixels.amin(dim=(2, 3), keepdim=True), pixels.amax(dim=(2, 3), keepdim=True)
    flat = low == high
    span = (high - low).masked_fill_(flat, 255)
    return pixels.sub_(low.masked_fill_(flat, 0)).mul_(255).div_(span).byte()


def equalize(images: torch.Tensor) -> torch.Tensor:
    """Flatten the histogram of each uint8 channel, by Pillow's rule."""
    values = images.flatten(2).long()
    counts = images.new_zeros((*images.shape[:2], 256), dtype=torch.int32)
    counts.scatter_add_(2, values, counts.new_ones(()).expand(values.shape))
    darker = counts.cumsum(2, dtype=torch.int32).sub_(counts).float()
    brightest = images.flatten(2).amax(2, keepdim=True).long()
    step = darker.gather(2, brightest).div_(255).floor_()
    table = darker.add_((step / 2).floor_()).div_(step.clamp(min=1)).clamp_(max=255).byte()
    unchanged = torch.arange(256, device=images.device).byte()
    return torch.where(step > 0, table, unchanged).gather(2, values).view(images.shape)

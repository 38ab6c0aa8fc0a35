"""Random crops, flips and colour jitter for a whole batch at once, on whichever device holds it."""

import math

import torch
from torch import Tensor
from torch.nn import functional

_SMALLEST_AREA = 0.35
_LOG_ASPECT = math.log(4 / 3)
_JITTER = 0.3


def augment(pixels: Tensor) -> Tensor:
    """uint8 (batch, size, size, 3) to float (batch, 3, size, size), from 0 to 255."""
    images = pixels.permute(0, 3, 1, 2).float()
    area, aspect, across, down, flip, *colour = torch.rand(8, len(images), device=images.device) * 2 - 1
    side = (_SMALLEST_AREA + (1 - _SMALLEST_AREA) * area.abs()).sqrt()
    stretch = (aspect * _LOG_ASPECT / 2).exp()
    width, height = (side * stretch).clamp(max=1), (side / stretch).clamp(max=1)
    zero = torch.zeros_like(side)
    rows = [width.copysign(flip), zero, across * (1 - width), zero, height, down * (1 - height)]
    grid = functional.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(images.shape), align_corners=False)
    images = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)

    brightness, contrast, saturation = (1 + _JITTER * each.view(-1, 1, 1, 1) for each in colour)
    grey = images.mean(1, keepdim=True)
    level = grey.mean((2, 3), keepdim=True)
    return (brightness * level.lerp(grey.lerp(images, saturation), contrast)).clamp(0, 255)

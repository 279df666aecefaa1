"""The rows of docs/migrating.md for image libraries, against those libraries."""

import math

import cv2
import kornia
import numpy as np
import skimage
import torch
from numpy.testing import assert_allclose, assert_array_equal

from torch_pool import ndimage

PHOTO = skimage.data.astronaut()[100:160, 180:250].copy()
KERNEL = np.array([[0, 1, 1], [1, 1, 0], [0, 1, 0]], np.uint8)


def test_scikit_image():
    grey, disc = PHOTO[..., 0], skimage.morphology.disk(3)
    median = ndimage.median_filter(grey, footprint=disc, mode="nearest")
    assert_array_equal(median, skimage.filters.median(grey, disc))
    for name in ("erosion", "dilation", "opening", "closing", "white_tophat", "black_tophat"):
        ours = getattr(ndimage, name if "tophat" in name else f"grey_{name}")
        assert_array_equal(
            ours(grey, footprint=disc), getattr(skimage.morphology, name)(grey, disc)
        )


def test_opencv():
    axes, floats = (0, 1), PHOTO / 255
    median = ndimage.median_filter(PHOTO, 5, mode="nearest", axes=axes)
    assert_array_equal(median, cv2.medianBlur(PHOTO, 5))
    assert_allclose(
        ndimage.uniform_filter(floats, 4, mode="mirror", axes=axes), cv2.blur(floats, (4, 4))
    )
    for kernel in (KERNEL, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (6, 4))):
        window = {"footprint": kernel, "mode": "constant", "axes": axes}
        eroded = ndimage.minimum_filter(PHOTO, cval=255, **window)
        assert_array_equal(eroded, cv2.erode(PHOTO, kernel))
        assert_array_equal(ndimage.maximum_filter(PHOTO, **window), cv2.dilate(PHOTO, kernel))


def test_kornia():
    batch, kernel = torch.tensor(PHOTO).permute(2, 0, 1)[None] / 255, torch.tensor(KERNEL).float()
    constant = {"mode": "constant", "axes": (2, 3)}
    pairs = [
        (
            ndimage.median_filter(batch, 5, mode="mirror", axes=(2, 3)),
            kornia.filters.median_blur(batch, 5),
        ),
        (
            ndimage.uniform_filter(batch, 5, mode="mirror", axes=(2, 3)),
            kornia.filters.box_blur(batch, 5),
        ),
        (
            ndimage.grey_erosion(batch, footprint=kernel, cval=math.inf, **constant),
            kornia.morphology.erosion(batch, kernel),
        ),
        (
            ndimage.grey_dilation(batch, footprint=kernel, cval=-math.inf, **constant),
            kornia.morphology.dilation(batch, kernel),
        ),
    ]
    for ours, theirs in pairs:
        torch.testing.assert_close(ours, theirs)

"""Augmentation on the device: the paper's resized crops, flips and colours, and tight crops."""

import dm_pix
import jax
import jax.numpy as jnp

from age_datasets import Framing
from age_datasets.photos.warping import GREY
from ordcon_jax.training.config import Augmentation
from ordcon_jax.trunks.pixels import resampling_matrix


def augment(
    key: jax.Array,
    image: jax.Array,
    size: tuple[int, ...],
    how: Augmentation,
    framing: Framing | None = None,
) -> jax.Array:
    """One random view of a uint8 image, from 0 to 1 and of this height and width."""
    window_key, colour_key = jax.random.split(key)
    if how.tight_probability and framing and framing.landmarks != "none":
        image = _random_tight_crop(jax.random.fold_in(window_key, 2), image, how, framing)
    view = _random_window(window_key, image.astype(jnp.float32) / 255, size, how)
    has_colours = image.shape[-1] == 3 and (how.colour_jitter or how.grey_probability)
    return _random_colours(colour_key, view, how) if has_colours else view


def _random_tight_crop(
    key: jax.Array, image: jax.Array, how: Augmentation, framing: Framing
) -> jax.Array:
    """Grey all round about the standard crop, as a photo that had been cut to it would give."""
    draws, standard = jax.random.uniform(key, (5,)), Framing()
    side = framing.eye_distance / standard.eye_distance
    centre = jnp.array([framing.eye_height + side * (0.5 - standard.eye_height), 0.5])
    first, last = side * (0.44 + 0.2 * draws[:4].reshape(2, 2, 1))
    offsets = ((jnp.arange(framing.size) + 0.5) / framing.size)[None] - centre[:, None]
    down, across = (-first < offsets) & (offsets < last) | (draws[4] >= how.tight_probability)
    return jnp.where(down[:, None, None] & across[None, :, None], image, GREY)


def _random_window(
    key: jax.Array, image: jax.Array, size: tuple[int, ...], how: Augmentation
) -> jax.Array:
    """Windows are as often larger than the crop as smaller, so faces keep their size on average."""
    zoom, stretch, across, down, flip = jax.random.uniform(key, (5,), minval=-1)
    jitter = how.crop_jitter
    # Stretching stays slight, because a face's proportions tell its age.
    height, width = jnp.exp(jitter * (zoom + jnp.array([0.2, -0.2]) * stretch))
    width = jnp.where(how.mirror & (flip < 0), -width, width)
    rows = resampling_matrix(image.shape[0], size[0], height, 0.5 + jitter * down / 2)
    columns = resampling_matrix(image.shape[1], size[1], width, 0.5 + jitter * across / 2)
    return jnp.einsum("yh,hwc,xw->yxc", rows, image, columns)


def _random_colours(key: jax.Array, image: jax.Array, how: Augmentation) -> jax.Array:
    factors_key, grey_key = jax.random.split(key)
    changes = how.colour_jitter * jax.random.uniform(factors_key, (4,), minval=-1)
    brightness, contrast, saturation = 1 + changes[:3]
    saturation *= jax.random.uniform(grey_key) >= how.grey_probability
    image = jnp.clip(dm_pix.adjust_contrast(image * brightness, contrast), 0, 1)
    image = dm_pix.adjust_hue(image, changes[3] / 10)
    # Towards luminance, as a grey photo has it; HSV's saturation goes to the brightest channel.
    grey = dm_pix.rgb_to_grayscale(image, keep_dims=True)
    return jnp.clip(grey + saturation * (image - grey), 0, 1)

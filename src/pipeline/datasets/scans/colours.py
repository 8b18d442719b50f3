"""Colours as files keep them, turned into 8-bit sRGB."""

from collections.abc import Iterator, Mapping

import numpy as np

from pipeline.records import Array

GREY = 128  # stands in where only a part of a scan has colour
CHANNEL_NAMES = (
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
    ("scalar_red", "scalar_green", "scalar_blue"),
    ("scalar_r", "scalar_g", "scalar_b"),
)
PACKED_NAMES = ("rgb", "rgba")
SPLAT_NAMES = ("f_dc_0", "f_dc_1", "f_dc_2")
CONSTANT_HARMONIC = 0.5 / np.sqrt(np.pi)  # the spherical harmonic of degree 0, of which a splat stores the factor

BRIGHT_QUANTILE = 0.99  # of the values above 0; the few that are brighter may overshoot the range
BRIGHTEST_FRACTION = 16  # fractions up to here overshoot 1, since out of 255 they would all be black
OVERSHOOT = 1.25  # how far the bright values may pass any other range
DEEP_RANGES = (1023, 4095, 65535)  # 10, 12 and 16 bits
SAMPLE_SIZE = 300_000


def named_colours(properties: Mapping[str, Array]) -> Array | None:
    """(n, 3) uint8. Exporters fill unused channels with one colour, so a set of channels that varies comes first."""
    plain = None
    for rgb in _colour_sets(properties):
        if varies(rgb):
            return rgb
        plain = rgb if plain is None else plain
    return plain


def varies(values: Array | None) -> bool:
    return values is not None and bool((values != values[:1]).any())


def eight_bit(rgb: Array, stated_range: float | None = None) -> Array:
    """From the range that the file states, or else the one that the values plainly use. NaN becomes grey."""
    if rgb.dtype.kind == "i" and rgb.itemsize <= 2:  # a signed type was declared for unsigned values
        rgb = rgb.astype(f"u{rgb.itemsize}")
    if rgb.dtype == np.uint8 and stated_range is None:
        return rgb
    return _rounded(rgb * np.float32(255 / _range_of(rgb, stated_range)))


def from_fractions(rgb: Array) -> Array:
    """From colours that are known to run from 0 to 1."""
    return _rounded(rgb * 255)


def linear_to_srgb(linear: Array) -> Array:
    """uint8, from linear light that runs from 0 to 1, by the curve of IEC 61966-2-1."""
    linear = linear.clip(0, 1)
    return from_fractions(np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055))


def srgb_to_linear(rgb: Array) -> Array:
    encoded = rgb / 255
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def _colour_sets(properties: Mapping[str, Array]) -> Iterator[Array]:
    for names in CHANNEL_NAMES:
        if all(name in properties for name in names):
            yield eight_bit(np.stack([properties[name] for name in names], 1))
    for name in PACKED_NAMES:
        if name in properties and properties[name].itemsize == 4:
            packed = properties[name]  # blue, green, red and alpha bytes, whatever type the header gives them
            yield packed.astype(packed.dtype.newbyteorder("<")).view(np.uint8).reshape(-1, 4)[:, [2, 1, 0]]
    if all(name in properties for name in SPLAT_NAMES):
        yield from_fractions(0.5 + CONSTANT_HARMONIC * np.stack([properties[name] for name in SPLAT_NAMES], 1))


def _range_of(rgb: Array, stated: float | None) -> float:
    """The value that stands for full brightness."""
    lit = rgb[(rgb > 0) & np.isfinite(rgb)]
    if not len(lit):
        return 255
    sample = lit[:: len(lit) // SAMPLE_SIZE + 1].astype(np.float64)
    bright = np.quantile(sample, BRIGHT_QUANTILE)
    brightest = lit.max()
    if stated and brightest > stated / 255 and bright <= OVERSHOOT * stated:  # neither all black nor all white
        return stated
    if rgb.dtype.kind == "f" and bright <= (BRIGHTEST_FRACTION if (sample % 1).any() else 1):
        return 1
    if bright <= OVERSHOOT * 255:
        return 255
    is_widened = not (sample % 256).any() or not (sample % 257).any()  # 8 bits made into 16, however dark
    return 65535 if is_widened else next((full for full in DEEP_RANGES if brightest <= full), 65535)


def _rounded(values: Array) -> Array:
    return np.nan_to_num(values, nan=GREY).round().clip(0, 255).astype(np.uint8)

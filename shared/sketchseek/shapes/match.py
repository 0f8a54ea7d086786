"""The results of inspecting and comparing meshes. This module imports no NumPy."""

import msgspec


class Match(msgspec.Struct, frozen=True, array_like=True):
    """The simplest transformation that aligns a first model with a second, ignoring translation."""

    scale: float = 1.0
    """The second model's size divided by the first's, in real units if both have one. Exactly 1 within rounding."""
    rotated: bool = False
    """Alignment needs a rotation. Together with `mirrored`, it means that negating one axis is not enough."""
    mirrored: bool = False
    """No rotation aligns the models, but a reflection does."""
    retriangulated: bool = False
    """The aligned surfaces coincide, but their triangles do not."""


class ColorSummary(msgspec.Struct, frozen=True, array_like=True):
    has_colors: bool
    format_name: str
    """Empty if the mesh has no colors, settings or unit, which are compared more strictly within one format."""
    features: tuple[float, ...]
    """Values of about 0 to 1, which are nearly equal for copies, and usually differ between variants of one shape."""

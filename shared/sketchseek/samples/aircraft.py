"""Generator of airplane models."""

from typing import NamedTuple

import numpy as np

from sketchseek.samples.rng import choose_option, jitter_value
from sketchseek.samples.solids import (
    Parts,
    Solid,
    X,
    Y,
    Z,
    assemble_parts,
    join_solids,
    loft_sections,
    make_box,
    make_ellipsoid,
    revolve_profile,
    sample_arc,
    sample_spline,
    skin_rings,
)


class _Airframe(NamedTuple):
    """An airplane's proportions. Lengths are in half lengths of the fuselage, and `sweep` is in degrees."""

    design: str
    radius: float
    span: float
    chord: float
    taper: float
    sweep: float
    leading_edge: float
    """The x coordinate of the leading edge at the wing root."""
    wing_height: float
    """The wing's height above the fuselage axis, in fuselage radii."""


_AIRFRAMES = (
    _Airframe("airliner", 0.105, 0.98, 0.42, 0.25, 30, 0.28, -0.45),
    _Airframe("light", 0.16, 1.25, 0.4, 0.7, 3, 0.58, -0.55),
    _Airframe("fighter", 0.1, 0.68, 0.8, 0.16, 46, 0.22, 0.0),
    _Airframe("transport", 0.125, 1.2, 0.32, 0.5, 6, 0.3, 0.7),
)


def generate_airplane(rng: np.random.Generator) -> Parts:
    """Generate an airliner, a light airplane, a jet fighter or a high-wing propeller transport."""
    airframe = choose_option(rng, _AIRFRAMES)
    radius = jitter_value(rng, airframe.radius)
    span = jitter_value(rng, airframe.span)
    chord = jitter_value(rng, airframe.chord)
    sweep = airframe.sweep + rng.uniform(-3, 5)
    dihedral = rng.uniform(1, 6)
    wing_root = np.array([airframe.leading_edge + rng.uniform(-0.05, 0.05), airframe.wing_height * radius, 0])
    wing = (
        _make_airfoil(span, chord, jitter_value(rng, airframe.taper), sweep)
        .rotate_about(X, -dihedral)
        .translate_by(wing_root)
    )

    if airframe.design == "light":
        fuselage_sections = [
            (-1, 0.1, 0.4, 0.08),
            (-0.4, -0.45, 0.6, 0.45),
            (0.3, -1, 0.9, 0.85),
            (0.75, -0.9, 0.8, 0.8),
        ]
        fuselage_sections += [(0.9, -0.55, 0.55, 0.55)]
    elif airframe.design == "fighter":
        fuselage_sections = [(-0.92, -0.7, 0.7, 1), (-0.5, -0.9, 0.9, 1.4), (0.1, -1, 1, 1.3), (0.65, -0.7, 0.6, 0.65)]
        fuselage_sections += [(1.1, -0.23, -0.17, 0.03)]
    else:
        fuselage_sections = [
            (-1, 0.45, 0.75, 0.14),
            (-0.75, -0.25, 0.92, 0.6),
            (-0.4, -1, 1, 1),
            (0.1, -1, 1, 1),
            (0.66, -1, 1, 1),
        ]
        fuselage_sections += [(0.84, -0.88, 0.72, 0.8), (0.95, -0.62, 0.12, 0.42), (1, -0.36, -0.2, 0.08)]
    body = [loft_sections(sample_spline(fuselage_sections) * (1, radius, radius, radius))]
    if airframe.design in ("light", "fighter"):
        body.append(make_ellipsoid((0.25, 0.7 * radius, 0.58 * radius), (0.42, 0.7 * radius, 0), 14))

    if airframe.design == "light":
        engines = [_make_propeller(rng, 0.6 * radius, jitter_value(rng, 0.33)).translate_by((0.95, 0, 0))]
    elif airframe.design == "fighter":
        engines = [_make_nacelle(0.62 * radius, 0.4).translate_by((-0.62, 0, 0.6 * radius)).add_mirror(Z)]
    else:
        is_jet = airframe.design == "airliner"
        pod = _make_nacelle(0.055, 0.22).translate_by((0, -0.055, 0)) if is_jet else _make_propeller(rng, 0.05, 0.14)
        if is_jet:
            pod = join_solids([pod, make_box((0.16, 0.04, 0.014), (-0.14, -0.012, 0))])
        span_vector = np.array([-np.tan(np.radians(sweep)), np.tan(np.radians(dihedral)), 1]) * span
        span_fractions = choose_option(rng, ((0.34,), (0.3, 0.58)))
        engines = [
            pod.translate_by(wing_root + fraction * span_vector + (0.11, 0, 0)).add_mirror(Z)
            for fraction in span_fractions
        ]

    fin_height = jitter_value(rng, 0.36)
    fin_sweep = max(sweep, 18) + 8
    fin = _make_airfoil(fin_height, 0.33, 0.42, fin_sweep)
    has_twin_fins = airframe.design == "fighter" and rng.random() < 0.6
    fin = (
        fin.rotate_about(X, -68).translate_by((0, 0, 0.6 * radius)).add_mirror(Z)
        if has_twin_fins
        else fin.rotate_about(X, -90)
    )
    tailplane = _make_airfoil(jitter_value(rng, 0.38), 0.23, 0.45, fin_sweep - 8).add_mirror(Z)
    has_t_tail = airframe.design in ("airliner", "transport") and rng.random() < 0.3
    tailplane_offset = (
        (-0.9 * fin_height * np.tan(np.radians(fin_sweep)), 0.9 * fin_height, 0) if has_t_tail else (-0.1, 0, 0)
    )
    tail = join_solids([fin, tailplane.translate_by(tailplane_offset)]).translate_by((-0.62, 0.3 * radius, 0))
    return assemble_parts({"body": body, "wing": [wing.add_mirror(Z)], "stabilizer": [tail], "engine": engines})


def _make_airfoil(span: float, chord: float, taper: float, sweep: float) -> Solid:
    """Return a wing along +Z, with the leading edge of its root at the origin."""
    cos, sin = sample_arc(14).T
    section = np.column_stack([(cos - 1) / 2, 0.045 * sin * (1 + 0.45 * cos), np.zeros(len(cos))])
    tip = np.array([-np.tan(np.radians(sweep)), 0, 1]) * span
    rings = [section * chord * (1 + fraction * (taper - 1)) + fraction * tip for fraction in (0, 0.5, 0.97)]
    return skin_rings([*rings, 0.65 * taper * chord * section + tip - (0.2 * taper * chord, 0, 0)])


def _make_nacelle(radius: float, length: float) -> Solid:
    """Return a jet engine with its intake at the origin."""
    cowl = [(0.05, -0.05), (0.3, -0.2), (0.8, -0.2), (0.85, 0), (1, -0.1), (1, -0.5), (0.75, -1), (0.55, -0.9)]
    return revolve_profile(np.array(cowl) * (radius, length), 16).rotate_about(Z, -90)


def _make_propeller(rng: np.random.Generator, radius: float, blade_length: float) -> Solid:
    """Return a piston engine with its propeller hub at the origin."""
    cowl = sample_spline([(0.05, 1.1), (0.45, 0.3), (0.5, -0.2), (1, -0.9), (0.9, -3.5), (0.2, -6)], 2) * radius
    blade = make_ellipsoid(
        (0.03 * blade_length, blade_length / 2, 0.1 * blade_length), (0, blade_length / 2, 0), 6
    ).rotate_about(Y, 30)
    return join_solids(
        [
            revolve_profile(cowl, 12).rotate_about(Z, -90),
            blade.repeat_about(choose_option(rng, (2, 3, 4)), X).rotate_about(X, rng.uniform(0, 90)),
        ]
    )

"""Generator of four-legged animal models."""

from typing import NamedTuple

import numpy as np

from sketchseek.samples.rng import choose_option, jitter_value
from sketchseek.samples.solids import (
    Parts,
    Solid,
    X,
    Z,
    assemble_parts,
    compute_direction,
    join_solids,
    loft_sections,
    make_ellipsoid,
    make_rod,
    make_tube,
    revolve_profile,
    sample_spline,
)


class _Proportions(NamedTuple):
    """An animal's proportions. Lengths are in trunk lengths, and angles in degrees."""

    species: str
    trunk_radius: float
    belly_rise: float
    """How far the belly rises toward the hips, in trunk radii."""
    leg_length: float
    leg_radius: float
    neck_length: float
    neck_angle: float
    """The neck's angle above the horizontal."""
    head_length: float
    muzzle_ratio: float
    """The muzzle's depth as a fraction of the skull's."""
    head_angle: float
    """The head's angle below the horizontal."""


_SPECIES_PROPORTIONS = (
    _Proportions("horse", 0.21, 0.25, 0.78, 0.033, 0.5, 52, 0.42, 0.6, 48),
    _Proportions("dog", 0.2, 0.6, 0.62, 0.04, 0.33, 52, 0.35, 0.45, 8),
    _Proportions("cow", 0.25, 0.0, 0.58, 0.038, 0.28, 25, 0.38, 0.68, 35),
    _Proportions("giraffe", 0.23, 0.3, 1.1, 0.031, 1.15, 64, 0.38, 0.5, 18),
)


def generate_quadruped(rng: np.random.Generator) -> Parts:
    """Generate a horse, a dog, a cow or a giraffe, standing or walking."""
    proportions = choose_option(rng, _SPECIES_PROPORTIONS)
    trunk_radius = jitter_value(rng, proportions.trunk_radius)
    leg_length = jitter_value(rng, proportions.leg_length)
    leg_radius = jitter_value(rng, proportions.leg_radius)
    trunk_sections = [
        (-0.54, 0.05, 0.45, 0.15),
        (-0.5, -0.35, 0.8, 0.52),
        (-0.35, proportions.belly_rise - 0.9, 1, 0.8),
        (-0.12, proportions.belly_rise - 1.05, 0.9, 0.82),
        (0.15, -1.05, 0.92, 0.86),
        (0.37, -0.9, 1.05, 0.75),
        (0.5, -0.5, 0.65, 0.48),
        (0.54, -0.1, 0.25, 0.15),
    ]
    body = [loft_sections(sample_spline(trunk_sections, 2) * (1, trunk_radius, trunk_radius, trunk_radius))]

    head_length = jitter_value(rng, proportions.head_length)
    skull_radius = head_length * {"dog": 0.34, "cow": 0.29}.get(proportions.species, 0.22)
    neck_start = np.array([0.34, 0.2 * trunk_radius, 0])
    neck_angle = proportions.neck_angle + rng.uniform(-12, 8)
    neck_end = neck_start + jitter_value(rng, proportions.neck_length) * compute_direction(neck_angle)
    neck_middle = (neck_start + neck_end) / 2
    neck = make_tube(
        [neck_start, neck_middle, neck_end],
        [0.8 * trunk_radius, 0.3 * trunk_radius + 0.45 * skull_radius, 0.85 * skull_radius],
        14,
        4,
    )
    body.append(neck.scale_by((1, 1, 0.8)))
    if proportions.species == "horse":
        mane_direction = compute_direction(neck_angle + 90)
        mane = make_tube(
            [
                neck_start + 0.7 * trunk_radius * mane_direction,
                neck_middle + 0.11 * mane_direction,
                neck_end + 0.07 * mane_direction,
            ],
            [0.03, 0.055, 0.04],
        )
        body.append(mane.scale_by((1, 1, 0.45)))
    if proportions.species == "cow":
        body.append(make_ellipsoid((0.11, 0.09, 0.09), (-0.2, -trunk_radius, 0)))

    stride = choose_option(rng, (0.0, 1.0)) * rng.uniform(0.08, 0.18)
    legs = [
        _make_leg(
            is_hind,
            trunk_radius,
            leg_length,
            leg_radius,
            stride * side * (-1 if is_hind else 1),
            proportions.species == "dog",
        ).translate_by((-0.35 if is_hind else 0.34, 0, side * 0.4 * trunk_radius))
        for is_hind in (False, True)
        for side in (-1, 1)
    ]
    head, ears = _make_head(rng, proportions, head_length, skull_radius)
    head_angle = proportions.head_angle + rng.uniform(-8, 8)
    return assemble_parts(
        {
            "body": body,
            "head": [head.rotate_about(Z, -head_angle).translate_by(neck_end)],
            "ear": [ears.rotate_about(Z, -head_angle).translate_by(neck_end)],
            "leg": legs,
            "tail": [_make_tail(rng, proportions.species).translate_by((-0.49, 0.6 * trunk_radius, 0))],
        }
    )


def _make_leg(
    is_hind: bool, trunk_radius: float, leg_length: float, leg_radius: float, stride: float, has_paw: bool
) -> Solid:
    """Return a leg from y = 0 down to y = -`leg_length`, with its foot `stride` leg lengths forward."""
    if is_hind:
        joints = [(0, 0.05, 0.6 * trunk_radius), (0.03, -0.28, 0.44 * trunk_radius), (-0.09, -0.58, 1.2 * leg_radius)]
        joints += [(-0.1, -0.75, 0.85 * leg_radius), (-0.08, -0.94, leg_radius)]
    else:
        joints = [(0, 0, 0.46 * trunk_radius), (-0.01, -0.3, 0.3 * trunk_radius), (0.01, -0.6, 1.15 * leg_radius)]
        joints += [(0, -0.75, 0.85 * leg_radius), (0, -0.94, leg_radius)]
    x, heights, radii = np.array(joints).T
    path = np.column_stack([x - stride * leg_length * heights, leg_length * heights, np.zeros(len(x))])
    if has_paw:
        foot = make_ellipsoid(np.array([1.7, 0.9, 1.2]) * leg_radius, (0.6 * leg_radius, 0.9 * leg_radius, 0))
    else:
        foot = revolve_profile([(1.45 * leg_radius, 0), (1.1 * leg_radius, 0.07 * leg_length)], 10).translate_by(
            (0.2 * leg_radius, 0, 0)
        )
    return join_solids(
        [make_tube(path, radii, 12).scale_by((1, 1, 0.85)), foot.translate_by((path[-1, X], -leg_length, 0))]
    )


def _make_head(
    rng: np.random.Generator, proportions: _Proportions, head_length: float, skull_radius: float
) -> tuple[Solid, Solid]:
    """Return the head and the ears. The head points along +X, and the end of the neck is at the origin."""
    muzzle_ratio = jitter_value(rng, proportions.muzzle_ratio)
    muzzle_start = 0.42 if proportions.species == "dog" else 0.6
    sections = [
        (-0.25, -0.2, 0.3, 0.25),
        (-0.13, -0.8, 0.85, 0.72),
        (0.15, -1.1, 1, 0.9),
        (muzzle_start, -0.35 - muzzle_ratio, muzzle_ratio - 0.05, 1.05 * muzzle_ratio),
        (0.78, -0.3 - muzzle_ratio, muzzle_ratio - 0.25, 0.9 * muzzle_ratio),
        (0.86, -0.5, -0.05, 0.4 * muzzle_ratio),
    ]
    head = [
        loft_sections(sample_spline(sections) * (head_length, skull_radius, skull_radius, skull_radius), 2.3, 14),
        make_ellipsoid(
            0.15 * skull_radius, (0.26 * head_length, 0.42 * skull_radius, 0.66 * skull_radius), 6
        ).add_mirror(Z),
    ]
    if proportions.species == "dog":
        head.append(make_ellipsoid(0.24 * skull_radius, (0.84 * head_length, -0.05 * skull_radius, 0), 8))
    if proportions.species == "cow":
        horn_path = np.array([(0, 0.7, 0.4), (-0.1, 1, 1.2), (0, 1.8, jitter_value(rng, 1.5, 0.2))]) * skull_radius
        head.append(make_tube(horn_path, np.array([0.22, 0.16, 0.04]) * skull_radius, 8).add_mirror(Z))
    if proportions.species == "giraffe":
        head.append(
            make_rod(
                (0, 0.6 * skull_radius, 0.3 * skull_radius),
                (-0.03, 2.1 * skull_radius, 0.45 * skull_radius),
                0.18 * skull_radius,
                8,
            ).add_mirror(Z)
        )

    ear_size = jitter_value(rng, 0.065 if proportions.species == "horse" else 0.08, 0.18)
    ear_angle = choose_option(
        rng, {"horse": (15,), "dog": (18, 155), "cow": (88,), "giraffe": (62,)}[proportions.species]
    )
    ear = revolve_profile(sample_spline([(0.25, -0.2), (0.5, 0.55), (0.35, 1.3), (0.05, 1.9)], 2), 8).scale_by(ear_size)
    ear = ear.scale_by((1, 1, 0.5)).rotate_about(X, ear_angle).rotate_about(Z, 0.6 * proportions.head_angle)
    ear_position = (-0.04 * head_length, 0.62 * skull_radius, (0.72 if ear_angle > 90 else 0.48) * skull_radius)
    return join_solids(head), ear.translate_by(ear_position).add_mirror(Z)


def _make_tail(rng: np.random.Generator, species: str) -> Solid:
    if species == "dog":
        path = [(0, 0, 0), (-0.13, 0.04, 0), (-0.23, 0.15, 0), (-0.25, 0.3, 0)]
        radii = [0.035, 0.035, 0.027, 0.01]
    elif species == "horse":
        path = [(0, 0, 0), (-0.13, -0.02, 0), (-0.2, -0.27, 0), (-0.21, -0.58, 0)]
        radii = [0.03, 0.04, 0.06, 0.012]
    else:
        path = [(0, 0, 0), (-0.08, -0.06, 0), (-0.11, -0.36, 0), (-0.115, -0.46, 0), (-0.12, -0.56, 0)]
        radii = [0.025, 0.016, 0.012, 0.03, 0.006]
    return make_tube(path, radii, 8).scale_by(jitter_value(rng, 0.95)).rotate_about(Z, rng.uniform(-20, 5))

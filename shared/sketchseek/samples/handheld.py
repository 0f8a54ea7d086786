"""Generators of rifle and guitar models, in meters."""

import numpy as np

from sketchseek.samples.rng import choose_option, jitter_value
from sketchseek.samples.solids import (
    Array,
    Parts,
    Solid,
    X,
    Z,
    assemble_parts,
    join_solids,
    loft_sections,
    make_box,
    make_ellipsoid,
    make_rod,
    make_tube,
    revolve_profile,
    sample_spline,
    skin_rings,
)

# Half outlines of guitar bodies in centimeters, from tail to neck. Each is star-shaped with respect to the origin.
_ACOUSTIC_OUTLINE = [(0, -31), (13, -29), (19.5, -19), (17, -8), (12.5, 1), (14.5, 11), (10, 18.5), (0, 20)]
_DOUBLE_CUTAWAY_OUTLINE = [
    (0, -22),
    (11, -20.5),
    (16, -12),
    (14, -3),
    (11, 5),
    (13.5, 15),
    (11, 24),
    (5.5, 16),
    (0, 15),
]
_ROUND_SHOULDER_OUTLINE = [(0, -22), (12, -20), (17.5, -11), (15, -1), (10, 7), (12, 15), (8, 21.5), (0, 23)]
_CUTAWAY_OUTLINE = [(0, -22), (12, -20), (17.5, -11), (15, -1), (10, 7), (12, 14), (10.5, 19), (5, 13), (0, 14)]
_V_OUTLINE = [(0, -10), (8, -18), (18, -28), (20.5, -25), (14, -6), (8, 11), (4.5, 19), (0, 20)]
_GUITAR_BODIES = {
    "acoustic": (_ACOUSTIC_OUTLINE, _ACOUSTIC_OUTLINE),
    "double cutaway": (_DOUBLE_CUTAWAY_OUTLINE, _DOUBLE_CUTAWAY_OUTLINE),
    "single cutaway": (_ROUND_SHOULDER_OUTLINE, _CUTAWAY_OUTLINE),
    "vee": (_V_OUTLINE, _V_OUTLINE),
}


def generate_rifle(rng: np.random.Generator) -> Parts:
    """Generate a hunting, assault, marksman or lever-action rifle. The barrel is built along y = 0."""
    design = choose_option(rng, ("hunting", "assault", "marksman", "lever"))
    is_military = design in ("assault", "marksman")
    muzzle_x = jitter_value(rng, 0.56 if design == "assault" else 0.7)
    barrel_radius = jitter_value(rng, 0.011)
    forestock_x = jitter_value(rng, 0.55 * muzzle_x)
    stock_length = jitter_value(rng, 0.3)
    stock_drop = rng.uniform(0.01, 0.04)

    barrel = [make_rod((0.1, 0, 0), (muzzle_x, 0, 0), (1.25 * barrel_radius, barrel_radius), 14)]
    body = [
        make_box((0.24, 0.07 if is_military else 0.058, 0.042), (0.06, -0.012, 0)),
        loft_sections(
            sample_spline(
                [
                    (0.16, -0.045, 0.004, 0.021),
                    (0.8 * forestock_x, -0.04, 0.004, 0.022),
                    (forestock_x, -0.026, 0, 0.015),
                ]
            ),
            3,
        ),
    ]
    if is_military:
        barrel.append(make_rod((muzzle_x - 0.05, 0, 0), (muzzle_x, 0, 0), 1.5 * barrel_radius))
        body.append(make_rod((0.18, 0, 0), (0.9 * forestock_x, 0, 0), 0.023))
        magazine_depth = jitter_value(rng, 0.17 if design == "assault" else 0.08)
        magazine_sections = [
            (u * magazine_depth, 2 * (u * magazine_depth) ** 2 - 0.03, 2 * (u * magazine_depth) ** 2 + 0.03, 0.013)
            for u in (0, 0.3, 0.6, 1)
        ]
        body.append(loft_sections(magazine_sections, 6).rotate_about(Z, -90).translate_by((0.125, -0.03, 0)))
        grip = make_box((0.04, jitter_value(rng, 0.125), 0.032), (0, -0.05, 0), 0.35).rotate_about(
            Z, -rng.uniform(12, 28)
        )
        grip = grip.translate_by((-0.025, -0.04, 0))
        butt_sections = [
            (-0.05, -0.035, 0.018, 0.017),
            (-0.13, -0.04, 0.015, 0.016),
            (-0.7 * stock_length, -0.085, 0.015, 0.019),
        ]
        butt = loft_sections([*butt_sections, (-stock_length, -0.115, 0.015, 0.02)], 4)
    else:
        grip_sections = [(-0.05, -0.04, 0.012, 0.019), (-0.1, -0.056, -0.004, 0.017), (-0.15, -0.092, -0.018, 0.019)]
        grip = loft_sections(sample_spline(grip_sections), 2.6)
        butt_sections = [
            grip_sections[-1],
            (-0.19, -0.09, -0.008, 0.02),
            (-0.08 - stock_length, -0.125 - stock_drop, -stock_drop, 0.022),
        ]
        butt = loft_sections(sample_spline(butt_sections, 4), 2.8)
    if design == "lever":
        barrel.append(make_rod((0.2, -0.021, 0), (0.94 * muzzle_x, -0.021, 0), 0.85 * barrel_radius))
    if design == "hunting":
        body += [
            make_rod((0.02, 0.01, 0), (0.01, -0.01, 0.05), 0.005, 6),
            make_ellipsoid(0.011, (0.01, -0.01, 0.05), 8),
        ]

    guard_path = [(0.07, -0.04, 0), (0.06, -0.074, 0), (0.015, -0.08, 0), (-0.01, -0.04, 0)]
    trigger = [
        make_tube(guard_path, 0.004, 6),
        make_tube([(0.025, -0.035, 0), (0.022, -0.055, 0), (0.034, -0.068, 0)], 0.004, 6),
    ]
    if design == "lever":
        lever_path = [(0.015, -0.08, 0), (-0.04, -0.105, 0), (-0.1, -0.105, 0), (-0.08, -0.066, 0), (-0.01, -0.05, 0)]
        trigger.append(make_tube(lever_path, 0.004, 6))

    if design == "marksman" or (design != "lever" and rng.random() < 0.6):
        sights = [_make_scope(rng)]
    else:
        sight_height = 0.055 if is_military else 0.026
        sights = [make_box((0.016, sight_height, 0.008), (x, sight_height / 2, 0)) for x in (0.2, muzzle_x - 0.06)]
    return assemble_parts(
        {"body": body, "barrel": barrel, "butt": [butt], "handgrip": [grip], "trigger": trigger, "sight": sights}
    )


def generate_guitar(rng: np.random.Generator) -> Parts:
    """Generate an acoustic guitar, or an electric one with two cutaways, one cutaway or a V-shaped body."""
    design = choose_option(rng, list(_GUITAR_BODIES))
    is_acoustic = design == "acoustic"
    scale = (jitter_value(rng, 0.01, 0.1), jitter_value(rng, 0.01, 0.07))
    left, right = (np.array(half) * scale for half in _GUITAR_BODIES[design])
    outline = sample_spline(np.vstack([right[:-1], left[::-1] * (-1, 1)]), 4)[:-1]
    depth = jitter_value(rng, 0.1 if is_acoustic else 0.045)
    hole_radius = jitter_value(rng, 0.048) if is_acoustic else 0.0
    bridge_y, neck_y = (-0.15, hole_radius + 0.01) if is_acoustic else (-0.06, 0.11)
    nut_y = left[-1, 1] + jitter_value(rng, 0.35 if is_acoustic else 0.42, 0.08)
    neck_width = jitter_value(rng, 0.056, 0.08)

    body = [_make_guitar_body(outline, depth, hole_radius)]
    if not is_acoustic:
        body += [
            make_box((0.08, 0.026, 0.016), (0, y, 0.002)) for y in np.linspace(-0.01, 0.07, choose_option(rng, (2, 3)))
        ]
        body += [make_ellipsoid(0.013, (0.085 + 0.018 * index, -0.08 - 0.036 * index, 0.004), 8) for index in range(3)]
    neck = [make_box((neck_width, nut_y - neck_y, 0.03), (0, (nut_y + neck_y) / 2, -0.005), 0.3)]
    # Equal temperament: each fret shortens the string by a semitone.
    fret_heights = bridge_y + (nut_y - bridge_y) * 2 ** (-np.arange(15) / 12)
    neck += [make_rod((-neck_width / 2, y, 0.01), (neck_width / 2, y, 0.01), 0.002, 4) for y in fret_heights]

    head_length = jitter_value(rng, 0.16)
    tuner = join_solids(
        [make_rod((0, 0, 0), (0.052, 0, 0), 0.003, 5), make_ellipsoid((0.009, 0.011, 0.005), (0.056, 0, 0), 6)]
    )
    tuner_heights = np.linspace(0.25, 0.85, 6 if design == "double cutaway" else 3) * head_length
    tuners = join_solids(tuner.translate_by((0, y, 0)) for y in tuner_heights)
    plate = make_box((0.075, head_length, 0.018), (0, head_length / 2 - 0.01, 0), 0.4)
    head = join_solids([plate, tuners if len(tuner_heights) == 6 else tuners.add_mirror(X)])
    strings = [
        make_rod((x, bridge_y, 0.016), (0.75 * x, nut_y, 0.012), 0.0012, 4) for x in np.linspace(-0.026, 0.026, 6)
    ]
    return assemble_parts(
        {
            "body": body,
            "neck": neck,
            "head": [head.rotate_about(X, -rng.uniform(0, 12)).translate_by((0, nut_y, -0.002))],
            "bridge": [make_box((jitter_value(rng, 0.15 if is_acoustic else 0.085), 0.03, 0.02), (0, bridge_y, 0.006))],
            "string": strings,
        }
    )


def _make_scope(rng: np.random.Generator) -> Solid:
    length = jitter_value(rng, 0.28, 0.2)
    objective_radius = jitter_value(rng, 0.024)
    profile = [
        (0.02, -0.5),
        (0.02, -0.34),
        (0.013, -0.26),
        (0.013, 0.2),
        (objective_radius, 0.33),
        (objective_radius, 0.5),
    ]
    mounts = make_box((0.018, 0.045, 0.016), (0.04, -0.025, 0)).add_mirror(X)
    turret = make_rod((0, 0, 0), (0, 0.02, 0), 0.009, 8)
    return join_solids(
        [revolve_profile(np.array(profile) * (1, length), 16).rotate_about(Z, -90), mounts, turret]
    ).translate_by((0.07, 0.058, 0))


def _make_guitar_body(outline: Array, depth: float, hole_radius: float) -> Solid:
    """Extrude `outline` from z = 0 to z = -`depth`, with a sound hole at the origin if `hole_radius` is not 0."""
    directions = outline / np.linalg.norm(outline, axis=1, keepdims=True)
    # Both caps converge on the origin, because a triangle fan about the centroid could extend outside a cutaway.
    inner_ring = 0.005 * directions
    bevel_ring = outline - 0.007 * directions
    rings = [(inner_ring, -depth), (bevel_ring, -depth), (outline, 0.007 - depth), (outline, -0.007), (bevel_ring, 0.0)]
    rings += (
        [(hole_radius * directions, 0.0), (hole_radius * directions, -0.8 * depth)]
        if hole_radius
        else [(inner_ring, 0.0)]
    )
    return skin_rings([np.insert(ring, Z, z, axis=1) for ring, z in rings])

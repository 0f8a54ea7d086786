"""Generators of models built from surfaces of revolution: lamps, candelabra and vases."""

import numpy as np

from sketchseek.samples.rng import choose_option, jitter_value
from sketchseek.samples.solids import (
    Array,
    Parts,
    Solid,
    Z,
    assemble_parts,
    compute_direction,
    join_solids,
    make_ellipsoid,
    make_rod,
    make_torus,
    make_tube,
    revolve_profile,
    sample_spline,
)

# Rows of (radius, y) from foot to mouth, for a vase of height 1.
_VASE_PROFILES = {
    "amphora": [(0.14, 0), (0.09, 0.06), (0.2, 0.28), (0.27, 0.56), (0.11, 0.76), (0.09, 0.9), (0.14, 1)],
    "bottle": [(0.13, 0), (0.23, 0.1), (0.27, 0.27), (0.19, 0.47), (0.07, 0.64), (0.06, 0.86), (0.11, 1)],
    "urn": [(0.2, 0), (0.07, 0.1), (0.1, 0.2), (0.29, 0.42), (0.28, 0.64), (0.21, 0.84), (0.31, 1)],
    "baluster": [(0.15, 0), (0.14, 0.1), (0.19, 0.35), (0.26, 0.62), (0.2, 0.78), (0.11, 0.87), (0.15, 1)],
}


def generate_lamp(rng: np.random.Generator) -> Parts:
    """Generate a table lamp, a jointed desk lamp, a floor lamp or a gooseneck lamp."""
    design = choose_option(rng, ("table", "jointed", "floor", "gooseneck"))
    if design in ("jointed", "gooseneck"):
        return _generate_desk_lamp(rng, is_jointed=design == "jointed")

    shade_radius = jitter_value(rng, 0.22, 0.18)
    shade_height = jitter_value(rng, 0.27, 0.18)
    taper = rng.uniform(0.42, 0.8)
    middle_ratio = (1 + taper) / 2 - choose_option(rng, (0, 0, 0.08))
    shade_profile = sample_spline(
        [(shade_radius, 0), (middle_ratio * shade_radius, shade_height / 2), (taper * shade_radius, shade_height)]
    )
    if design == "floor":
        height = jitter_value(rng, 1.05, 0.2)
        base = _make_base(jitter_value(rng, 0.16), jitter_value(rng, 0.06, 0.4))
    else:
        height = jitter_value(rng, 0.38)
        base_profile = sample_spline([*choose_option(rng, list(_VASE_PROFILES.values()))[:5], (0.04, 0.85)])
        base = revolve_profile(base_profile * (jitter_value(rng, 1.1), 1) * height)
    shade_struts = make_rod(
        (0, shade_height - 0.01, 0), (taper * shade_radius, shade_height - 0.01, 0), 0.004, 6
    ).repeat_about(3)
    collar = make_ellipsoid((0.025, 0.035, 0.025), (0, height * rng.uniform(0.8, 0.9), 0))
    return assemble_parts(
        {
            "base": [base],
            "tube": [make_rod((0, 0.02, 0), (0, height + shade_height, 0), jitter_value(rng, 0.013, 0.2)), collar],
            "shade": [join_solids([_make_shell(shade_profile, 0.005), shade_struts]).translate_by((0, height, 0))],
        }
    )


def generate_candelabrum(rng: np.random.Generator) -> Parts:
    """Generate a candelabrum with three, five or seven candles in a row, or four around a central one."""
    tier_count, arms_per_tier = choose_option(rng, ((1, 2), (2, 2), (1, 4), (3, 2)))
    height = jitter_value(rng, 0.36)
    arm_span = jitter_value(rng, 0.12 + 0.04 * tier_count)
    tier_drop = choose_option(rng, (0.0, 0.025, 0.045))
    arm_radius = jitter_value(rng, 0.007, 0.2)
    has_scrolled_arms = tier_count == 1 or (tier_count == 2 and rng.random() < 0.5)

    candle_height = jitter_value(rng, 0.13, 0.3)
    candle_radius = jitter_value(rng, 0.011)
    cup = revolve_profile([(0.007, -0.012), (0.028, 0), (0.013, 0.003), (0.018, 0.03)], 12)
    candle = revolve_profile(
        [(candle_radius, 0.02), (0.9 * candle_radius, candle_height), (0.002, candle_height + 0.004)], 12
    )
    flame = revolve_profile(
        sample_spline([(0.002, 0), (0.009, 0.014), (0.005, 0.032), (0.0006, 0.052)], 2), 8
    ).translate_by((0, candle_height, 0))

    arms = []
    sockets = []
    for tier in range(1, tier_count + 1):
        x, y = arm_span * tier / tier_count, height - tier_drop * tier
        arm_depth = 0.04 + 0.6 * x
        if has_scrolled_arms:
            path = [(0, -0.8), (0.25, -0.6), (0.6, -0.95), (0.92, -0.7), (1, 0)]
        else:
            path = [(0, -1), (0.4, -0.92), (0.75, -0.66), (0.95, -0.3), (1, 0)]
        arm = make_tube([(u * x, y + max(v * arm_depth, 0.07 - y), 0) for u, v in path], arm_radius, 8)
        arms.append(join_solids([arm, cup.translate_by((x, y, 0))]).repeat_about(arms_per_tier))
        sockets.append((x, y, 0))

    def copy_to_sockets(solid: Solid) -> list[Solid]:
        return [
            solid.translate_by((0, height, 0)),
            *(solid.translate_by(socket).repeat_about(arms_per_tier) for socket in sockets),
        ]

    bulge_count = choose_option(rng, (2, 3, 4))
    radii = [jitter_value(rng, 0.02 if index % 2 else 0.009, 0.25) for index in range(2 * bulge_count + 1)]
    shaft = revolve_profile(sample_spline(np.column_stack([radii, np.linspace(0.02, height, len(radii))])), 12)
    return assemble_parts(
        {
            "base": [_make_base(jitter_value(rng, 0.08, 0.2), jitter_value(rng, 0.05, 0.3))],
            "shaft": [shaft, cup.translate_by((0, height, 0))],
            "arm": arms,
            "candle": copy_to_sockets(candle),
            "flame": copy_to_sockets(flame),
        }
    )


def generate_vase(rng: np.random.Generator) -> Parts:
    """Generate an amphora, a bottle vase, an urn or a baluster vase, with up to two handles."""
    design = choose_option(rng, list(_VASE_PROFILES))
    knots = np.array(_VASE_PROFILES[design]) * (jitter_value(rng, 1, 0.18), 1)
    knots[:, 0] *= rng.uniform(0.92, 1.08, len(knots))
    knots[1:-1, 1] += rng.uniform(-0.02, 0.02, len(knots) - 2)
    outer_profile = sample_spline(knots, 4)
    inner_profile = outer_profile[:3:-1] - (0.014, 0)

    handles = []
    handle_count = choose_option(
        rng, {"amphora": (2,), "urn": (2, 2, 0), "bottle": (0, 0, 1), "baluster": (0,)}[design]
    )
    if handle_count:
        # The profile has four samples per knot: the handle spans from just above knot 3 to knot 5, the neck.
        start = outer_profile[13]
        end = outer_profile[20]
        handle_x = max(start[0], end[0]) + rng.uniform(0.07, 0.11)
        path = [
            end,
            ((end[0] + handle_x) / 2, end[1] + 0.025),
            (handle_x, end[1] - 0.03),
            (handle_x - 0.01, start[1] + 0.08),
            start,
        ]
        handle = make_tube(np.pad(path, ((0, 0), (0, 1))), jitter_value(rng, 0.017, 0.2), step_count=4).scale_by(
            (1, 1, 1.4)
        )
        handles.append(handle.repeat_about(handle_count))
    lip = make_torus(knots[-1, 0] - 0.004, jitter_value(rng, 0.018, 0.25)).translate_by((0, 1, 0))
    return assemble_parts(
        {"body": [revolve_profile(np.vstack([outer_profile, inner_profile]), 32)], "lip": [lip], "handle": handles}
    )


def _generate_desk_lamp(rng: np.random.Generator, is_jointed: bool) -> Parts:
    root = np.array([0, 0.03, 0])
    tilt = rng.uniform(15, 50)
    if is_jointed:
        elbow = root + jitter_value(rng, 0.3) * compute_direction(rng.uniform(98, 122))
        shade_position = elbow + jitter_value(rng, 0.3) * compute_direction(rng.uniform(15, 45))
        strut = make_tube([root, elbow, shade_position], 0.007, step_count=1).translate_by((0, 0, 0.014)).add_mirror(Z)
        neck = [strut, *(make_ellipsoid(0.022, joint) for joint in (root, elbow, shade_position))]
    else:
        height = jitter_value(rng, 0.45)
        shade_x = jitter_value(rng, 0.16, 0.25)
        shade_position = np.array([shade_x, 0.93 * height, 0])
        control_points = [(-0.03, 0.45 * height, 0), (-0.02, 0.85 * height, 0), (0.45 * shade_x, 1.03 * height, 0)]
        neck = [make_tube(np.vstack([root, control_points, shade_position]), jitter_value(rng, 0.01), step_count=5)]

    shade_radius = jitter_value(rng, 0.1, 0.18)
    middle_ratio = choose_option(rng, (0.65, 0.85))
    shade_profile = (
        sample_spline([(0.03, 0.1), (0.27, 0), (0.33, -0.4), (middle_ratio, -0.9), (1, -1.5)]) * shade_radius
    )
    bulb = [
        make_ellipsoid(0.38 * shade_radius, (0, -1.1 * shade_radius, 0)),
        make_rod((0, 0, 0), (0, -shade_radius, 0), 0.015),
    ]
    shade = join_solids([_make_shell(shade_profile, 0.003), *bulb])
    return assemble_parts(
        {
            "base": [_make_base(jitter_value(rng, 0.11), 0.045)],
            "tube": neck,
            "shade": [shade.rotate_about(Z, tilt).translate_by(shade_position)],
        }
    )


def _make_base(radius: float, height: float) -> Solid:
    profile = [(1, 0), (1, 0.25), (0.85, 0.42), (0.4, 0.62), (0.12, 1)]
    return revolve_profile(sample_spline(profile, 2) * (radius, height), 28)


def _make_shell(profile: Array, thickness: float) -> Solid:
    """Revolve `profile` into a thin wall that is open at both ends."""
    return revolve_profile(np.vstack([profile, np.add(profile[::-1], (thickness, 0))]), 28, is_closed=True)

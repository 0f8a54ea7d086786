"""Generators of chair and table models, in meters."""

import numpy as np

from sketchseek.samples.rng import choose_option, jitter_value
from sketchseek.samples.solids import (
    Parts,
    Solid,
    X,
    Y,
    Z,
    assemble_parts,
    make_box,
    make_rod,
    make_tube,
    revolve_profile,
    sample_spline,
)

_LEG_STYLES = ("square", "tapered", "turned")


def generate_chair(rng: np.random.Generator) -> Parts:
    """Generate a ladder-back, spindle-back or panel-back chair, or an upholstered armchair."""
    design = choose_option(rng, ("ladder", "spindle", "padded", "panel"))
    is_padded = design == "padded"
    width = jitter_value(rng, 0.56 if is_padded else 0.45)
    depth = jitter_value(rng, 0.46)
    height = jitter_value(rng, 0.44)
    back_height = jitter_value(rng, 0.52, 0.18)
    back_angle = rng.uniform(4, 14)
    post_radius = jitter_value(rng, 0.02, 0.2)
    thickness = jitter_value(rng, 0.1 if is_padded else 0.035, 0.25)
    x, z = width / 2 - 1.5 * post_radius, depth / 2 - 1.5 * post_radius
    splay = rng.uniform(0.06, 0.15) if design == "spindle" else choose_option(rng, (0.0, 0.0, 0.06))

    leg = _make_leg(choose_option(rng, _LEG_STYLES), height, post_radius, splay).translate_by((x, height, z))
    stretchers = []
    if design == "ladder" or rng.random() < (0.2 if is_padded else 0.6):
        stretcher_depth = height * rng.uniform(0.5, 0.7)
        corner = np.array([x + splay * stretcher_depth, height - stretcher_depth, z + splay * stretcher_depth])
        stretchers.append(make_rod(corner, corner * (1, 1, -1), 0.55 * post_radius).add_mirror(X))
        corner[Z] *= choose_option(rng, (0, 1))
        cross_stretcher = make_rod(corner, corner * (-1, 1, 1), 0.55 * post_radius)
        stretchers.append(cross_stretcher.add_mirror(Z) if corner[Z] else cross_stretcher)

    armrests = []
    if is_padded or rng.random() < 0.25:
        armrest_height = jitter_value(rng, 0.22)
        rear_z = -z - armrest_height * np.tan(np.radians(back_angle))
        if rng.random() < 0.5:
            arm = make_tube(
                [
                    (x, armrest_height, rear_z),
                    (x, armrest_height, 0),
                    (x, 0.88 * armrest_height, 0.8 * z),
                    (x, 0, 0.9 * z),
                ],
                0.9 * post_radius,
            )
            armrests.append(arm.add_mirror(X).translate_by((0, height, 0)))
        else:
            arm_pad = make_box(
                (3 * post_radius, 1.5 * post_radius, z - rear_z), (x, height + armrest_height, (z + rear_z) / 2), 0.4
            )
            post = make_rod(
                (x, height, 0.75 * z), (x, height + armrest_height - post_radius / 2, 0.75 * z), 0.8 * post_radius
            )
            armrests += [arm_pad.add_mirror(X), post.add_mirror(X)]

    def position_on_seat(solid: Solid) -> Solid:
        return solid.rotate_about(X, -back_angle).translate_by((0, height, -z))

    has_round_stiles = design == "spindle" or rng.random() < 0.3
    stile = (
        make_rod((0, 0, 0), (0, back_height, 0), 0.85 * post_radius)
        if has_round_stiles
        else _make_leg("square", back_height, post_radius).scale_by(-1)
    )
    return assemble_parts(
        {
            "seat": [make_box((width, thickness, depth), (0, height, 0), 0.4)],
            "back": [position_on_seat(solid) for solid in _make_chair_back(rng, design, x, back_height)],
            "stile": [position_on_seat(stile.translate_by((x, 0, 0)).add_mirror(X))],
            "leg": [leg.add_mirror(X).add_mirror(Z)],
            "stretcher": stretchers,
            "armrest": armrests,
        }
    )


def generate_table(rng: np.random.Generator) -> Parts:
    """Generate a dining, pedestal, coffee or trestle table."""
    design = choose_option(rng, ("dining", "pedestal", "coffee", "trestle"))
    height = jitter_value(rng, 0.45 if design == "coffee" else 0.74)
    thickness = jitter_value(rng, 0.045, 0.3)
    length = jitter_value(rng, 1.4, 0.25)
    depth = jitter_value(rng, 0.8)
    post_radius = jitter_value(rng, 0.04, 0.2)
    top = [make_box((length, thickness, depth), rounding=0.3)]

    if design == "pedestal":
        top = [_make_round_top(jitter_value(rng, 0.52, 0.2), thickness)]
        legs = _make_pedestal(rng, height, 1.4 * post_radius)
    elif design == "coffee":
        if rng.random() < 0.6:
            top = [_make_round_top(length / 2, thickness).scale_by((1, 1, depth / length))]
        leg = _make_leg("tapered", height, 0.8 * post_radius, rng.uniform(0.05, 0.2))
        legs = [leg.translate_by((0.3 * length, 0, 0.25 * depth)).add_mirror(X).add_mirror(Z)]
    elif design == "trestle":
        legs = _make_trestles(rng, length, depth, height, post_radius)
    else:
        inset = rng.uniform(0.06, 0.12)
        x, z = length / 2 - inset, depth / 2 - inset
        legs = [
            _make_leg(choose_option(rng, _LEG_STYLES), height, post_radius)
            .translate_by((x, 0, z))
            .add_mirror(X)
            .add_mirror(Z)
        ]
        top += [
            make_box((2 * x, 0.1, 0.025), (0, -0.05, z)).add_mirror(Z),
            make_box((0.025, 0.1, 2 * z), (x, -0.05, 0)).add_mirror(X),
        ]
    return assemble_parts({"top": top, "leg": legs})


def _make_leg(style: str, height: float, post_radius: float, splay: float = 0) -> Solid:
    """Return a leg with its top at the origin, and its foot offset by `splay` times `height` along X and Z."""
    if style == "square":
        leg = make_box((1.9 * post_radius, height, 1.9 * post_radius), (0, -height / 2, 0))
    elif style == "tapered":
        leg = revolve_profile(np.array([(1.2, 0), (1.15, -0.25), (0.65, -0.99), (0.5, -1)]) * (post_radius, height), 28)
    else:
        profile = [(1.1, 0), (1.1, -0.16), (0.7, -0.21), (1.3, -0.32), (0.8, -0.75), (0.95, -0.86), (0.55, -1)]
        leg = revolve_profile(sample_spline(profile) * (post_radius, height), 12)
    # A shear, unlike a rotation, keeps the foot flat on the ground plane.
    return Solid(leg.vertices - splay * leg.vertices[:, [Y]] * (1, 0, 1), leg.faces)


def _make_chair_back(rng: np.random.Generator, design: str, half_width: float, back_height: float) -> list[Solid]:
    """Return the rails, spindles or panel between two vertical stiles at x = ±`half_width`."""
    curve_depth = rng.uniform(0.01, 0.04)

    def make_rail(top: float, panel_height: float) -> Solid:
        bar = make_tube([(-half_width, 0, 0), (0, 0, -curve_depth), (half_width, 0, 0)], 0.011, 8, 4)
        return bar.scale_by((1, panel_height / 0.022, 1)).translate_by((0, top - panel_height / 2, 0))

    if design == "ladder":
        panel_height = jitter_value(rng, 0.06, 0.25)
        return [
            make_rail(top, panel_height)
            for top in np.linspace(0.97, 0.4, choose_option(rng, (2, 3, 3, 4))) * back_height
        ]
    if design == "spindle":
        x_fractions = np.linspace(-1, 1, choose_option(rng, (5, 6, 7, 8)))[1:-1]
        radius = jitter_value(rng, 0.009, 0.25)
        spindles = [
            make_rod(
                (fraction * half_width, 0, 0),
                (fraction * half_width, back_height, curve_depth * (fraction * fraction - 1)),
                radius,
                8,
            )
            for fraction in x_fractions
        ]
        return [make_rail(back_height + 0.04, jitter_value(rng, 0.09)), *spindles]
    panel_height = back_height * (rng.uniform(0.8, 0.95) if design == "padded" else rng.uniform(0.35, 0.8))
    thickness = jitter_value(rng, 0.09 if design == "padded" else 0.03)
    return [
        make_box(
            (2 * half_width + 0.06, panel_height, thickness), (0, back_height + 0.02 - panel_height / 2, 0.015), 0.45
        )
    ]


def _make_round_top(radius: float, thickness: float) -> Solid:
    return revolve_profile(np.array([(-0.5, -0.5), (0, -0.2), (0, 0.25), (-0.25, 0.5)]) * thickness + (radius, 0), 56)


def _make_pedestal(rng: np.random.Generator, height: float, post_radius: float) -> list[Solid]:
    base_radius = jitter_value(rng, 0.33)
    if rng.random() < 0.35:
        profile = [
            (2 * post_radius, 0),
            (post_radius, -0.15),
            (0.8 * post_radius, -0.6),
            (1.6 * post_radius, -0.88),
            (base_radius, -0.97),
            (base_radius, -1),
        ]
        return [revolve_profile(sample_spline(profile) * (1, height))]
    profile = [(1.6, 0), (0.8, -0.12), (0.9, -0.3), (1.5, -0.52), (0.9, -0.64), (1.3, -0.72), (0.8, -0.82)]
    foot_path = np.array([(0, -0.72, 0), (0.45, -0.76, 0), (0.8, -0.94, 0), (1.1, -1, 0)]) * (base_radius, height, 1)
    foot = make_tube(foot_path, np.array([0.7, 0.65, 0.5, 0.4]) * post_radius)
    return [
        revolve_profile(sample_spline(profile) * (post_radius, height), 16),
        foot.repeat_about(choose_option(rng, (3, 4))),
    ]


def _make_trestles(
    rng: np.random.Generator, length: float, depth: float, height: float, post_radius: float
) -> list[Solid]:
    x = length * rng.uniform(0.32, 0.4)
    beam = make_box((2 * x, 1.8 * post_radius, post_radius), (0, -height / 2, 0))
    cleat = make_box((2.2 * post_radius, 0.06, 0.85 * depth), (x, -0.03, 0)).add_mirror(X)
    if rng.random() < 0.5:
        plank = make_box((1.5 * post_radius, height - 0.04, 2 * post_radius))
        sheared_plank = Solid(plank.vertices + plank.vertices[:, [Y]] * (0, 0, 0.72 * depth / height), plank.faces)
        return [beam, cleat, sheared_plank.add_mirror(Z).translate_by((x, -height / 2, 0)).add_mirror(X)]
    post = make_box((1.4 * post_radius, height, jitter_value(rng, 0.2, 0.4)), (x, -height / 2, 0))
    foot = make_box((2.2 * post_radius, 0.07, 0.8 * depth), (x, 0.02 - height, 0), 0.35)
    return [beam, cleat, post.add_mirror(X), foot.add_mirror(X)]

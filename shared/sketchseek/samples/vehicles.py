"""Generators of bicycle and car models, in meters."""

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
    make_box,
    make_ellipsoid,
    make_rod,
    make_torus,
    make_tube,
    revolve_profile,
    sample_arc,
    sample_spline,
    skin_rings,
)


class _BodyStyle(NamedTuple):
    """A car's proportions, in meters."""

    name: str
    length: float
    beltline_height: float
    """The height of the windows' lower edge."""
    cabin_height: float
    wheel_radius: float
    window_positions: tuple[float, float, float, float]
    """In half lengths along X: the rear window's lower and upper edge, then the windshield's upper and lower edge."""


_BODY_STYLES = (
    _BodyStyle("sedan", 4.5, 0.92, 0.5, 0.34, (-0.66, -0.42, 0.14, 0.44)),
    _BodyStyle("hatchback", 3.7, 0.95, 0.58, 0.33, (-0.92, -0.72, 0.14, 0.5)),
    _BodyStyle("coupe", 4.3, 0.84, 0.4, 0.34, (-0.84, -0.36, 0.02, 0.36)),
    _BodyStyle("wagon", 4.5, 1.15, 0.62, 0.42, (-0.94, -0.86, 0.22, 0.42)),
)


def generate_bicycle(rng: np.random.Generator) -> Parts:
    """Generate a road, mountain, step-through or small-wheeled bicycle."""
    design = choose_option(rng, ("road", "mountain", "step-through", "small"))
    wheel_radius = jitter_value(rng, 0.23 if design == "small" else 0.33, 0.06)
    tire_radius = jitter_value(rng, {"road": 0.016, "mountain": 0.033}.get(design, 0.024))
    tube_radius = jitter_value(rng, 0.023 if design == "mountain" else 0.017)
    rear_hub = np.array([-jitter_value(rng, 0.45, 0.05), wheel_radius, 0])
    front_hub = np.array([jitter_value(rng, 0.62, 0.06), wheel_radius, 0])
    crank = np.array([0, 0.85 * wheel_radius, 0])
    seat_axis = compute_direction(rng.uniform(104, 110))
    fork_axis = compute_direction(rng.uniform(106, 112))
    seat_joint = crank + jitter_value(rng, 0.54 if design == "road" else 0.44, 0.07) * seat_axis
    saddle_position = seat_joint + jitter_value(rng, 0.17, 0.25) * seat_axis
    crown = front_hub + (wheel_radius + 0.08) * fork_axis
    head_tube_top = crown + jitter_value(rng, 0.14) * fork_axis
    stem = head_tube_top + jitter_value(rng, {"step-through": 0.17, "small": 0.26}.get(design, 0.07)) * fork_axis
    side_offset = np.array([0, 0, 0.055])

    frame = [
        make_rod(crank, saddle_position, 0.9 * tube_radius),
        make_rod(crank, crown, tube_radius),
        make_rod(crown, head_tube_top, 1.25 * tube_radius),
    ]
    frame += [
        make_rod(joint, rear_hub + side_offset, 0.6 * tube_radius, 8).add_mirror(Z) for joint in (crank, seat_joint)
    ]
    if design == "step-through":
        frame.append(
            make_tube(
                [head_tube_top, 0.45 * head_tube_top + 0.55 * crank + (0, 0.03, 0), crank + 0.17 * seat_axis],
                tube_radius,
            )
        )
    else:
        frame.append(make_rod(seat_joint, head_tube_top, tube_radius))
    fork = make_tube(
        [front_hub + side_offset, crown - 0.08 * fork_axis + side_offset, crown], 0.75 * tube_radius, 8
    ).add_mirror(Z)

    if design == "road":
        handlebar_path = [(0, 0, 0), (0.02, 0, 0.17), (0.11, -0.02, 0.21), (0.12, -0.11, 0.21), (0, -0.15, 0.21)]
    elif design == "mountain":
        handlebar_path = [(0, 0, 0), (0, 0.02, 0.14), (-0.03, 0.03, 0.33)]
    else:
        handlebar_path = [(0, 0, 0), (0.02, 0.02, 0.1), (-0.02, 0.07, 0.22), (-0.14, 0.07, 0.28)]
    handlebar = make_tube(handlebar_path, 0.014, 8).scale_by(jitter_value(rng, 1)).add_mirror(Z).translate_by(stem)
    saddle_sections = [
        (-0.12, 0, 0.03, 0.05),
        (-0.07, -0.02, 0.04, jitter_value(rng, 0.085)),
        (0.04, -0.015, 0.03, 0.04),
    ]

    chainring_radius = jitter_value(rng, 0.09)
    sprocket_radius = 0.045
    crank_arm = 0.16 * compute_direction(rng.uniform(0, 360))
    chain_points = np.vstack(
        [sample_arc(7, -90, 90) * chainring_radius + crank[:2], sample_arc(5, 90, 270) * sprocket_radius + rear_hub[:2]]
    )
    chain_path = np.pad([*chain_points, chain_points[0]], ((0, 0), (0, 1))) + side_offset
    chain = [make_tube(chain_path, 0.007, 6, 1), make_rod(crank - side_offset, crank + side_offset, 0.02)]
    chain += [
        revolve_profile([(radius, 0.05), (radius, 0.06)], 16).rotate_about(X, 90).translate_by(hub)
        for radius, hub in ((chainring_radius, crank), (sprocket_radius, rear_hub))
    ]
    pedal = join_solids(
        [
            make_rod(1.2 * side_offset, 1.4 * side_offset + crank_arm, 0.011, 6),
            make_box((0.08, 0.02, 0.09), 2.2 * side_offset + crank_arm),
        ]
    )
    wheel = _make_spoked_wheel(wheel_radius, tire_radius, choose_option(rng, (12, 16, 18)))
    return assemble_parts(
        {
            "frame": frame,
            "fork": [fork],
            "wheel": [wheel.translate_by(rear_hub), wheel.translate_by(front_hub)],
            "handle": [make_rod(head_tube_top, stem, 0.014), handlebar],
            "saddle": [
                loft_sections(sample_spline([*saddle_sections, (0.15, 0, 0.022, 0.016)]), 2.5, 12).translate_by(
                    saddle_position
                )
            ],
            "chain": [*chain, pedal.translate_by(crank), pedal.scale_by(-1).translate_by(crank)],
        }
    )


def generate_car(rng: np.random.Generator) -> Parts:
    """Generate a sedan, a hatchback, a coupe or a tall wagon."""
    style = choose_option(rng, _BODY_STYLES)
    half_length = jitter_value(rng, style.length / 2, 0.07)
    half_width = jitter_value(rng, 0.88, 0.06)
    wheel_radius = jitter_value(rng, style.wheel_radius, 0.06)
    beltline_height = jitter_value(rng, style.beltline_height, 0.04)
    sill_height = 0.65 * wheel_radius
    axle_x = half_length * rng.uniform(0.58, 0.64)
    roof_height = beltline_height + jitter_value(rng, style.cabin_height)
    hood_ratio = rng.uniform(0.78, 0.9)

    # The underside profile rises over each wheel, which forms the wheel arches without a Boolean subtraction.
    arch = sample_arc(9, 180, 0) * 1.15 * wheel_radius + (0, wheel_radius)
    arch = np.vstack([(arch[0, 0] - 0.01, sill_height), arch, (arch[-1, 0] + 0.01, sill_height)])
    overhang = np.array(
        [(0.91 * half_length, sill_height), (0.97 * half_length, sill_height + 0.03), (half_length, sill_height + 0.1)]
    )
    front_underside = np.vstack([(0.1 * half_length, sill_height), np.add(arch, (axle_x, 0)), overhang])
    x, bottom = np.vstack([front_underside[::-1] * (-1, 1), front_underside]).T
    top = beltline_height * np.interp(
        x / half_length, (-1, -0.96, -0.7, 0.4, 0.75, 0.95, 1), (0.85, 0.96, 1, 1, 0.96, hood_ratio, hood_ratio - 0.1)
    )
    half_widths = half_width * np.interp(np.abs(x) / half_length, (0.75, 0.91, 0.97, 1), (1, 0.96, 0.9, 0.8))
    shell = loft_sections(np.column_stack([x, bottom, np.maximum(top, bottom + 0.06), half_widths]), 7, 24)
    chassis = make_box(
        (1.7 * half_length, beltline_height - sill_height - 0.15, 1.4 * half_width),
        (0, (beltline_height + sill_height - 0.15) / 2, 0),
    )
    bumpers = make_box((0.2, 0.14, 1.75 * half_width), (half_length - 0.04, sill_height + 0.13, 0), 0.4).add_mirror(X)

    window_xs = (np.array(style.window_positions) + rng.uniform(-0.025, 0.025, 4)) * half_length
    lower_corners = np.array([(window_xs[index], beltline_height - 0.06, 0.86 * half_width) for index in (0, 3)])
    upper_corners = np.array([(window_xs[index], roof_height, 0.7 * half_width) for index in (1, 2)])
    glass = skin_rings([np.vstack([edge, edge[::-1] * (1, 1, -1)]) for edge in (lower_corners, upper_corners)])
    pillar_fractions = {"wagon": (0, 0.3, 0.62, 1), "coupe": (0, 0.35, 1)}.get(style.name, (0, 0.48, 1))
    pillars = [
        make_rod((1 - u, u) @ lower_corners, (1 - u, u) @ upper_corners, 0.055, 8).add_mirror(Z)
        for u in pillar_fractions
    ]
    roof = make_box(
        (window_xs[2] - window_xs[1] + 0.16, 0.1, 1.4 * half_width + 0.12),
        (window_xs[1:3].mean(), roof_height + 0.01, 0),
        0.45,
    )

    tire_profile = [(0.2, 0.3), (0.25, 0.15), (0.6, 0.12), (0.66, 0.33), (0.9, 0.33), (1, 0.2), (1, -0.3)]
    spokes = make_rod((0, 0.2, 0), (0.62, 0.22, 0), 0.08, 5).repeat_about(choose_option(rng, (4, 5, 6)))
    wheel = (
        join_solids([revolve_profile(tire_profile, 20), spokes])
        .scale_by(wheel_radius)
        .rotate_about(X, 90)
        .translate_by((axle_x, wheel_radius, half_width - 0.1))
    )
    shaft = make_rod((axle_x, wheel_radius, 0.1 - half_width), (axle_x, wheel_radius, half_width - 0.1), 0.05, 6)
    headlight = make_ellipsoid(
        (0.09, 0.08, jitter_value(rng, 0.14, 0.3)),
        (half_length - 0.03, (hood_ratio - 0.17) * beltline_height, 0.56 * half_width),
    )
    return assemble_parts(
        {
            "body": [shell, chassis, *pillars],
            "roof": [roof],
            "window": [glass],
            "wheel": [wheel.add_mirror(X).add_mirror(Z), shaft.add_mirror(X)],
            "bumper": [bumpers],
            "headlight": [headlight.add_mirror(Z)],
        }
    )


def _make_spoked_wheel(radius: float, tire_radius: float, spoke_count: int) -> Solid:
    spoke = make_rod((0, 0, 0), (radius - tire_radius, 0, 0), 0.0035, 3)
    hub = make_rod((0, -0.05, 0), (0, 0.05, 0), 0.022, 8)
    return join_solids(
        [make_torus(radius - tire_radius, tire_radius, 36), spoke.repeat_about(spoke_count), hub]
    ).rotate_about(X, 90)

"""Generator of human figure models, in meters."""

import numpy as np

from sketchseek.samples.rng import choose_option, jitter_value
from sketchseek.samples.solids import (
    Array,
    Parts,
    Solid,
    X,
    Y,
    Z,
    assemble_parts,
    compute_direction,
    join_solids,
    loft_sections,
    make_ellipsoid,
    make_rod,
    make_tube,
    sample_spline,
)

# For each side, in degrees: upper arm abduction, forearm abduction, arm flexion and leg flexion.
_POSES = {
    "standing": ((14, 10, 0, 0), (14, 10, 0, 0)),
    "walking": ((10, 6, 28, -18), (10, 6, -28, 24)),
    "waving": ((105, 165, 0, 0), (38, -32, 0, 0)),
    "stretching": ((85, 92, 0, 0), (85, 92, 0, 0)),
}


def generate_human(rng: np.random.Generator) -> Parts:
    """Generate a figure standing, walking, waving or with its arms spread. It is built with the hips at the origin."""
    pose = _POSES[choose_option(rng, list(_POSES))]
    girth_scale = jitter_value(rng, 1.05, 0.15)
    torso_length = jitter_value(rng, 0.54, 0.06)
    segment_length = jitter_value(rng, 0.43, 0.08)
    shoulder_radius = jitter_value(rng, 0.19, 0.1)
    waist_radius = jitter_value(rng, 0.135) * girth_scale
    hip_radius = jitter_value(rng, 0.165, 0.06) * girth_scale
    # Rows of (height, back, front, half width): the trunk is lofted along X, then rotated upright.
    sections = [
        (-0.17, -0.04, 0.03, 0.06),
        (0, -0.115, 0.085, hip_radius),
        (0.35, -0.08, 0.09, waist_radius),
        (0.7, -0.11, 0.12, 0.9 * shoulder_radius),
        (0.93, -0.085, 0.07, shoulder_radius),
        (1.05, -0.05, 0.03, 0.05),
    ]
    trunk = (
        loft_sections(sample_spline(sections) * (torso_length, girth_scale, girth_scale, 1), 2.4)
        .rotate_about(Z, 90)
        .rotate_about(Y, 90)
    )
    neck = make_rod((0, torso_length, -0.01), (0, torso_length + 0.12, 0), 0.047)
    head_solids = [
        make_ellipsoid((0.082, 0.1, 0.097), (0, 0.02, 0), 16),
        make_ellipsoid((0.066, 0.085, 0.07), (0, -0.03, 0.022), 14),
        make_rod((0, 0.015, 0.088), (0, -0.02, 0.102), (0.008, 0.014), 6),
        make_ellipsoid((0.01, 0.026, 0.016), (0.08, 0, 0), 6).add_mirror(X),
    ]
    head = (
        join_solids(head_solids)
        .scale_by(jitter_value(rng, 1.05, 0.08))
        .rotate_about(Y, rng.uniform(-25, 25))
        .translate_by((0, torso_length + 0.18, 0.01))
    )

    arms = []
    hands = []
    legs = []
    feet = []
    leg_abduction = rng.uniform(2, 9)
    for side, angles in zip(choose_option(rng, ((1, -1), (-1, 1))), pose, strict=True):
        upper_arm_abduction, forearm_abduction, arm_flexion, leg_flexion = np.array(angles) + rng.uniform(-1, 1, 4) * (
            7,
            10,
            8,
            2,
        )
        shoulder = np.array([shoulder_radius - 0.01, 0.86 * torso_length, -0.005])
        elbow = shoulder + 0.68 * segment_length * _compute_limb_direction(upper_arm_abduction, arm_flexion)
        wrist = elbow + 0.6 * segment_length * _compute_limb_direction(forearm_abduction, arm_flexion + 18)
        hip = np.array([0.48 * hip_radius, 0, -0.012])
        knee = hip + segment_length * _compute_limb_direction(leg_abduction, leg_flexion + 2)
        ankle = knee + segment_length * _compute_limb_direction(
            leg_abduction, leg_flexion - (14 if abs(leg_flexion) > 10 else 4)
        )
        mirror = (side, 1, 1)
        arms.append(
            _make_limb(shoulder, elbow, wrist, np.array([56, 48, 37, 39, 25]) * girth_scale / 1000).scale_by(mirror)
        )
        hands.append(
            _make_hand()
            .rotate_about(Z, forearm_abduction)
            .rotate_about(X, -arm_flexion - 18)
            .translate_by(wrist)
            .scale_by(mirror)
        )
        legs.append(_make_limb(hip, knee, ankle, np.array([84, 78, 53, 58, 33]) * girth_scale / 1000).scale_by(mirror))
        feet.append(_make_foot().rotate_about(Y, leg_abduction - 85).translate_by(ankle).scale_by(mirror))
    return assemble_parts(
        {"body": [trunk, neck], "head": [head], "arm": arms, "hand": hands, "leg": legs, "foot": feet}
    )


def _compute_limb_direction(abduction: float, flexion: float) -> Array:
    """Return the unit vector from straight down, rotated sideways by `abduction` and then forward by `flexion`."""
    (down, side), (cos, sin) = compute_direction(abduction)[:2], compute_direction(flexion)[:2]
    return np.array([side, -down * cos, down * sin])


def _make_limb(root: Array, joint: Array, end: Array, radii: Array) -> Solid:
    """Return a limb of two segments. The five `radii` are at the root, mid-segment, joint, mid-segment and end."""
    return make_tube([root, 0.6 * root + 0.4 * joint, joint, 0.65 * joint + 0.35 * end, end], radii, 12)


def _make_hand() -> Solid:
    """Return a hand that points down from the origin, with the palm facing +Z."""
    fingers = [
        make_rod((x, -0.07, 0), (1.4 * x, abs(x) - 0.185, 0.01), 0.01, 5) for x in (-0.027, -0.009, 0.009, 0.027)
    ]
    thumb = make_rod((0.02, -0.03, 0), (0.068, -0.09, 0.012), (0.014, 0.01), 5)
    return join_solids([make_ellipsoid((0.042, 0.06, 0.02), (0, -0.05, 0), 8), thumb, *fingers])


def _make_foot() -> Solid:
    """Return a foot that points along +X, with the ankle at the origin."""
    sections = [(-0.06, -0.06, -0.02, 0.02), (-0.01, -0.07, 0.02, 0.04), (0.11, -0.07, -0.015, 0.048)]
    return loft_sections(sample_spline([*sections, (0.19, -0.066, -0.04, 0.026)]), 2.8, 12)

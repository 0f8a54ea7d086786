"""Compact shape fingerprints, which select the pairs of models that are worth an exact comparison.

numba is imported inside a function, because a server only decodes fingerprints.
"""

import msgspec
import numpy as np

from sketchseek.meshes.mesh import Mesh


class Fingerprint(msgspec.Struct, frozen=True, array_like=True):
    """A summary of a mesh, about 90 bytes as msgpack.

    It is stored as an array, so the order of the fields belongs to the store format. Further elements are ignored.
    """

    invariants: tuple[float, ...]
    """Six values that are invariant to scale, rotation, reflection and triangulation.

    They are the standard deviations along the three principal axes, and the logarithms of the area, the fourth moment
    and the maximum distance from the centroid. The unit of length is the RMS distance from the centroid.
    """
    face_count: int
    extents: tuple[float, float, float]
    """The side lengths of the bounding box, in the file's units."""


def compute_fingerprint(mesh: Mesh) -> Fingerprint:
    """Return the fingerprint of `mesh`, in time linear in its size."""
    from sketchseek.shapes.moments import compute_moments

    moments = compute_moments(mesh)
    variance = max(moments.covariance.trace(), 1e-30)
    deviations = np.sqrt(np.linalg.eigvalsh(moments.covariance).clip(0) / variance)
    ratios = np.array(
        [moments.area / variance, moments.fourth_moment / variance**2, moments.max_distance / np.sqrt(variance)]
    )
    return Fingerprint(
        invariants=(*deviations.tolist(), *np.log(ratios.clip(1e-6)).tolist()),
        face_count=len(mesh.faces),
        extents=mesh.extents,
    )

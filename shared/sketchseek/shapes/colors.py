"""Whether two aligned meshes have the same colors: base colors, vertex colors, textures and their mapping."""

import zlib

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from sketchseek.meshes.detailed_mesh import CHANNEL_COUNT, RGB_CHANNELS, DetailedMesh, SurfaceColors
from sketchseek.shapes.match import ColorSummary
from sketchseek.shapes.proximity import FloatArray
from sketchseek.shapes.registration import Transform
from sketchseek.shapes.surfaces import Surface

type _Corners = NDArray[np.float32]
"""As `SurfaceColors.corners`."""

# Per channel. Exporters round or truncate a color to 8 bits, and print a UV with at least four decimal places.
_TOLERANCES = np.array([1.1 / 255] * 4 + [3e-4] * 2 + [0.5], np.float32)
_MIN_DEFAULT_GRAY = 0.35  # Exporters give a model without a material a gray of 0.4 to 1.
_SAMPLE_WEIGHTS = (np.eye(3) + 1 / 3) / 2  # Three points in a face, which determine its interpolated colors.


def summarize_colors(mesh: DetailedMesh) -> ColorSummary:
    texture_ids = mesh.colors.texture_ids if mesh.colors else [""]
    digest = zlib.crc32("".join([mesh.attachments, *texture_ids]).encode(errors="backslashreplace")) / 2**32
    means = mesh.colors.corners.mean(axis=(0, 1), dtype=np.float64) if mesh.colors else np.zeros(CHANNEL_COUNT)
    format_name = mesh.format_name if mesh.colors or mesh.settings or mesh.unit_millimeters else ""
    return ColorSummary(mesh.colors is not None, format_name, (*np.tanh(means).tolist(), digest))


class ColorComparison:
    """A mesh without colors is a copy of one in a default gray, and an export of a colored one in another format."""

    def __init__(self, first: DetailedMesh, second: DetailedMesh) -> None:
        self._pairs: list[tuple[_Corners, _Corners]] = []
        is_converted = first.format_name != second.format_name
        if first.colors is None or second.colors is None:
            colors = first.colors or second.colors
            self._is_unconstrained = colors is None or is_converted or _is_default_gray(colors)
            return
        if first.colors.texture_ids == second.colors.texture_ids:
            a, b = first.colors.corners, second.colors.corners
            # Formats and their exporters disagree on whether colors are linear or sRGB.
            pairs = [(a, b), (_decode_srgb(a), b), (a, _decode_srgb(b))] if is_converted else [(a, b)]
            self._pairs = [pair for pair in pairs if _is_close(*map(_compute_range, pair))]
        self._is_unconstrained = any(_is_close(*_compute_range(corners)) for corners, _ in self._pairs)

    @property
    def is_possible(self) -> bool:
        """Whether `is_match` can be true for any transform."""
        return self._is_unconstrained or bool(self._pairs)

    def is_match(
        self, first: Surface, second: Surface, transform: Transform, tolerance: float, has_same_vertices: bool
    ) -> bool:
        """Return whether the colors agree under `transform`, which maps `first` to within `tolerance` of `second`."""

        def is_covered(source: Surface, colors: _Corners, target: Surface, target_colors: _Corners) -> bool:
            triangles = transform.map_points(source.vertices, inverse=source is second)[source.faces]
            if has_same_vertices:
                return _has_same_corners(triangles, colors, target, target_colors, tolerance)
            return _has_same_samples(triangles, colors, target, target_colors)

        return self._is_unconstrained or any(
            is_covered(first, a, second, b) and is_covered(second, b, first, a) for a, b in self._pairs
        )


def _has_same_corners(
    triangles: FloatArray, colors: _Corners, target: Surface, target_colors: _Corners, tolerance: float
) -> bool:
    """Return whether `target` has each corner of `triangles` in its color, and likewise each face that it has at all.

    Unlike interpolated colors, corners do not depend on a quad's diagonal, and may belong to coincident faces.
    """

    def has_neighbors(points: FloatArray, values: _Corners, target_points: FloatArray, target_values: _Corners) -> bool:
        source_rows, target_rows = (
            np.hstack([positions.reshape(-1, 3) / tolerance, channels.reshape(-1, CHANNEL_COUNT) / _TOLERANCES])
            for positions, channels in ((points, values), (target_points, target_values))
        )
        distances, _ = KDTree(target_rows, balanced_tree=False).query(source_rows, p=np.inf, distance_upper_bound=1)
        return bool(np.isfinite(distances).all())

    centroids = triangles.mean(axis=1)
    is_shared = target.centroid_cloud.compute_distances(centroids, tolerance) < tolerance
    return has_neighbors(triangles, colors, target.vertices[target.faces], target_colors) and has_neighbors(
        centroids[is_shared], colors[is_shared].mean(axis=1), target.centroids, target_colors.mean(axis=1)
    )


def _has_same_samples(triangles: FloatArray, colors: _Corners, target: Surface, target_colors: _Corners) -> bool:
    """Return whether points inside `triangles` have the color of the nearest point of `target`."""
    points, face_indices = target.find_closest_points((_SAMPLE_WEIGHTS @ triangles).reshape(-1, 3))
    weights = target.compute_barycentric_coordinates(points, face_indices)
    target_samples = np.einsum("nc,ncx->nx", weights, target_colors[face_indices])
    return _is_close((_SAMPLE_WEIGHTS @ colors).reshape(-1, CHANNEL_COUNT), target_samples)


def _is_default_gray(colors: SurfaceColors) -> bool:
    minimum, maximum = _compute_range(colors.corners)
    gray = np.array([minimum[0]] * 3 + [1, 0, 0, 0], np.float32)
    return bool(minimum[0] >= _MIN_DEFAULT_GRAY) and _is_close(minimum, gray) and _is_close(maximum, gray)


def _compute_range(corners: _Corners) -> NDArray[np.float32]:
    """Return the minimum and the maximum of each channel."""
    return np.array([corners.min(axis=(0, 1)), corners.max(axis=(0, 1))])


def _is_close(first: NDArray[np.floating], second: NDArray[np.floating]) -> bool:
    return bool((np.abs(first - second) <= _TOLERANCES).all())


def _decode_srgb(corners: _Corners) -> _Corners:
    linear = corners.copy()
    rgb = corners[..., RGB_CHANNELS].clip(0)
    linear[..., RGB_CHANNELS] = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    return linear

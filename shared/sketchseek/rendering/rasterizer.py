"""The default backend: a z-buffer rasterizer in numba.

Branch mispredictions cost more than arithmetic here, so the inner loops are branchless. Each pixel is a uint64 with the
depth's bits above the face index, which makes the depth test an integer minimum. A sample outside its face is all ones.
"""

import numpy as np
from numba import njit
from numpy import float32, uint32, uint64
from numpy.typing import NDArray

_compile_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"nnan", "nsz", "contract"})

_EMPTY_PIXEL = uint64(2**64 - 1)
_INFINITY_BITS = uint64(float32(np.inf).view(uint32))
# Python float literals would promote the arithmetic to float64.
_ZERO, _HALF, _ONE, _TWO, _UNBOUNDED = np.array([0, 0.5, 1, 2, 1e9], float32)
_EDGE_TOLERANCE = float32(1e-5)  # Faces are enlarged by this fraction, so that rounding leaves no cracks between them.
# In pixels. Below this width, testing a face's whole bounding box is faster than computing each scanline's span.
_MIN_SCANLINE_WIDTH = float32(8)


@_compile_kernel
def rasterize_faces(
    points: NDArray[float32], faces: NDArray[np.int32], size: int
) -> tuple[NDArray[float32], NDArray[np.int32]]:
    """Return the depth and the index of the nearest face at each pixel center, both with shape (`size`, `size`).

    `points` (V, 3) holds column, row and depth, in pixels. Faces are two-sided. The background has infinite depth and
    the index -1.
    """
    # The extra row and column receive the overhang of 2 x 2 blocks.
    pixels = np.full((size + 1) * (size + 1), _EMPTY_PIXEL)
    stride = float32(size + 1)
    max_coordinate = float32(size - 1)
    candidate_faces, depth_offset = _cull_faces(points, faces)
    for face in candidate_faces:
        a, b, c = uint32(faces[face, 0]), uint32(faces[face, 1]), uint32(faces[face, 2])
        ax, ay, az = points[a, 0], points[a, 1], points[a, 2]
        ux, uy, uz = points[b, 0] - ax, points[b, 1] - ay, points[b, 2] - az
        vx, vy, vz = points[c, 0] - ax, points[c, 1] - ay, points[c, 2] - az
        area = ux * vy - uy * vx
        if abs(area) < float32(1e-9):
            continue
        # From here on, pixel centers have integer coordinates, and a point on the face is a + s u + t v.
        ax, ay, az = ax - _HALF, ay - _HALF, az + depth_offset
        inverse_area = _ONE / area
        sx, sy, tx, ty = vy * inverse_area, -vx * inverse_area, -uy * inverse_area, ux * inverse_area
        left = max(np.ceil(ax + min(ux, vx, _ZERO)), _ZERO)
        right = min(ax + max(ux, vx, _ZERO), max_coordinate)
        y = max(np.ceil(ay + min(uy, vy, _ZERO)), _ZERO)
        bottom = min(ay + max(uy, vy, _ZERO), max_coordinate)

        if right - left < _MIN_SCANLINE_WIDTH:
            while y <= bottom:
                x = left
                while x <= right:
                    s, t = sx * (x - ax) + sy * (y - ay), tx * (x - ax) + ty * (y - ay)
                    upper_index = _get_pixel_index(x, y, stride)
                    lower_index = _get_pixel_index(x, y + _ONE, stride)
                    _write_sample(pixels, upper_index, s, t, az, uz, vz, face)
                    _write_sample(pixels, upper_index + uint64(1), s + sx, t + tx, az, uz, vz, face)
                    _write_sample(pixels, lower_index, s + sy, t + ty, az, uz, vz, face)
                    _write_sample(pixels, lower_index + uint64(1), s + sx + sy, t + tx + ty, az, uz, vz, face)
                    x += _TWO
                y += _TWO
        else:
            zx, zy = sx * uz + tx * vz, sy * uz + ty * vz
            while y <= bottom:
                s, t = sy * (y - ay), ty * (y - ay)
                s_start, s_end = _compute_span(s, sx)
                t_start, t_end = _compute_span(t, tx)
                w_start, w_end = _compute_span(_ONE - s - t, -sx - tx)
                x = max(np.ceil(ax + max(s_start, t_start, w_start)), left)
                end = min(ax + min(s_end, t_end, w_end), right)
                index = _get_pixel_index(min(x, max_coordinate), y, stride)
                z = az + zy * (y - ay)
                while x <= end:
                    pixels[index] = min(pixels[index], _pack_pixel(z + zx * (x - ax), face))
                    index += uint64(1)
                    x += _ONE
                y += _ONE
    return _unpack_pixels(pixels.reshape(size + 1, size + 1), depth_offset)


@_compile_kernel
def _cull_faces(points: NDArray[float32], faces: NDArray[np.int32]) -> tuple[NDArray[uint32], float32]:
    """Return the faces whose bounding boxes contain a pixel center, and an offset that makes every depth positive.

    In a dense mesh, most faces lie between pixel centers.
    """
    cells = np.empty(len(points), uint32)
    depth_offset = _ZERO
    for i in range(len(points)):
        column, row = np.int32(np.ceil(points[i, 0] - _HALF)), np.int32(np.ceil(points[i, 1] - _HALF))
        cells[i] = (row << 16) | (column & 0xFFFF)
        depth_offset = max(depth_offset, -points[i, 2])
    candidate_faces = np.empty(len(faces), uint32)
    candidate_count = uint64(0)
    for face in range(len(faces)):
        first_cell = cells[uint32(faces[face, 0])]
        differing_bits = (first_cell ^ cells[uint32(faces[face, 1])]) | (first_cell ^ cells[uint32(faces[face, 2])])
        candidate_faces[candidate_count] = face
        candidate_count += uint64((differing_bits & 0xFFFF != 0) & (differing_bits > 0xFFFF))
    return candidate_faces[:candidate_count], depth_offset + _ONE


@_compile_kernel
def _write_sample(
    pixels: NDArray[uint64], index: uint64, s: float32, t: float32, az: float32, uz: float32, vz: float32, face: uint32
) -> None:
    """Apply the depth test at `pixels[index]`, if the barycentric coordinates (`s`, `t`) are inside the face."""
    outside_bits = uint64(min(s, t, _ONE - s - t) >= -_EDGE_TOLERANCE) - uint64(1)
    pixels[index] = min(pixels[index], _pack_pixel(az + s * uz + t * vz, face) | outside_bits)


@_compile_kernel
def _compute_span(value: float32, slope: float32) -> tuple[float32, float32]:
    """Return the interval of x in which `value + slope * x` is not negative."""
    root = (value + _EDGE_TOLERANCE) * (-_ONE / (slope if slope else float32(1e-12)))
    return (root, _UNBOUNDED) if slope >= 0 else (-_UNBOUNDED, root)


@_compile_kernel
def _get_pixel_index(x: float32, y: float32, stride: float32) -> uint64:
    return uint64(np.int32(y) * np.int32(stride) + np.int32(x))


@_compile_kernel
def _pack_pixel(depth: float32, face: uint32) -> uint64:
    """Positive floats sort in the same order as their bit patterns."""
    return uint64(float32(depth).view(uint32)) << uint64(32) | uint64(face)


@_compile_kernel
def _unpack_pixels(pixels: NDArray[uint64], depth_offset: float32) -> tuple[NDArray[float32], NDArray[np.int32]]:
    size = len(pixels) - 1
    depth = np.empty((size, size), float32)
    face_indices = np.empty((size, size), np.int32)
    for row in range(size):
        for column in range(size):
            pixel = pixels[row, column]
            face_indices[row, column] = np.int32(pixel & uint64(0xFFFFFFFF))
            depth[row, column] = uint32(min(pixel >> uint64(32), _INFINITY_BITS)).view(float32) - depth_offset
    return depth, face_indices

"""Synthesis of sketch-like line drawings from a segmented mesh, with a part label for every pixel."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt
from skimage.morphology import remove_small_objects, skeletonize

from sketchseek.core.errors import InputError
from sketchseek.meshes.mesh import Mesh
from sketchseek.rendering.buffers import render_buffers
from sketchseek.rendering.projection import make_orbit_camera, project_mesh
from sketchseek.rendering.views import NO_VISIBLE_SURFACE_MESSAGE
from sketchseek.segmentation.drawings import LabeledDrawing
from sketchseek.segmentation.meshes import SegmentedMesh
from sketchseek.sketches.sketch import SKETCH_SIZE, Sketch

type PartMap = NDArray[np.int16]
"""An image of part indices, with -1 for the background."""

_RENDER_SIZE = 320  # Pixels.
_PREVIEW_SIZE = 48  # Size, in pixels, of the renderings that score candidate viewpoints.
_DEPTH_THRESHOLD = 0.025 * _RENDER_SIZE  # A larger depth difference, in pixels, is a discontinuity.


def synthesize_drawing(
    model: SegmentedMesh, class_name: str, rng: np.random.Generator, augmentation_strength: float = 1
) -> LabeledDrawing:
    """Render the Y-up `model` as a line drawing, from a random viewpoint that shows its parts.

    With `augmentation_strength` 0, the drawing consists of the exact contours. With 1, proportions are distorted, parts
    are omitted, thin parts collapse to a single stroke, and lines are warped.
    """
    model = _deform_mesh(model, rng, augmentation_strength)
    camera = _choose_camera(model, rng, augmentation_strength)
    buffers = render_buffers(model.mesh, project_mesh(model.mesh, camera, _RENDER_SIZE, 0.8))
    part_map = np.where(buffers.face_indices < 0, -1, model.part_indices[buffers.face_indices].astype(np.int16))
    crease_cosine = 0.6 if rng.random() > 0.5 * augmentation_strength else -1
    include_part_boundaries = rng.random() < 0.5 * augmentation_strength
    edges = _detect_edges(buffers.depth, buffers.normals, part_map, crease_cosine, include_part_boundaries)
    edges = _simplify_edges(edges, part_map, rng, augmentation_strength)
    edges = _warp_edges(edges, rng, augmentation_strength)

    # Dilation and thinning merge the lines that are closer than the stroke width.
    stroke_width = 3 + int(augmentation_strength * 9 * rng.random() ** 2)
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (stroke_width, stroke_width))
    dilated = cv2.dilate((edges >= 0).view(np.uint8), kernel)
    lines = skeletonize(remove_small_objects(dilated.view(bool), max_size=8 * stroke_width))
    if lines.sum() < 16:
        raise InputError(NO_VISIBLE_SURFACE_MESSAGE)
    nearest_parts = edges[tuple(distance_transform_edt(edges < 0, return_distances=False, return_indices=True))]

    left, top, width, height = cv2.boundingRect(lines.view(np.uint8))
    crop = np.s_[top : top + height, left : left + width]
    output_size = [max(round(side * SKETCH_SIZE / max(width, height)), 1) for side in (width, height)]
    scaled_lines = skeletonize(
        cv2.resize(lines[crop] * np.uint8(255), output_size, interpolation=cv2.INTER_LINEAR) > 40
    )
    scaled_parts = cv2.resize(nearest_parts[crop], output_size, interpolation=cv2.INTER_NEAREST)
    sketch = Sketch(scaled_lines * np.uint8(255))
    return LabeledDrawing(sketch, class_name, model.part_names, scaled_parts[scaled_lines].astype(np.uint8))


def _deform_mesh(model: SegmentedMesh, rng: np.random.Generator, augmentation_strength: float) -> SegmentedMesh:
    """Enlarge some small parts, omit others, and scale each axis of the mesh by a random factor."""
    triangles = model.mesh.vertices[model.mesh.faces]
    edge_vectors = (triangles[:, 1:] - triangles[:, :1]).swapaxes(0, 1)
    areas = np.linalg.norm(np.cross(*edge_vectors), axis=1)
    area_shares = np.bincount(model.part_indices, areas) / areas.sum()

    enlarge_mask = (area_shares > 0) & (rng.random(len(area_shares)) < 0.6 * augmentation_strength)
    for part_index in np.flatnonzero(enlarge_mask):
        face_mask = model.part_indices == part_index
        part_triangles = triangles[face_mask]
        lower = part_triangles.min(axis=(0, 1))
        upper = part_triangles.max(axis=(0, 1))
        if np.linalg.norm(upper - lower) < 0.7:
            center = (lower + upper) / 2
            triangles[face_mask] = (part_triangles - center) * rng.uniform(1, 2.1) + center

    is_large = (area_shares > 0.05) | (area_shares == area_shares.max())
    keep_mask = (is_large | (rng.random(len(area_shares)) > 0.25 * augmentation_strength))[model.part_indices]
    triangles = triangles[keep_mask] * np.exp(augmentation_strength * rng.normal(0, 0.17, 3))
    mesh = Mesh.from_arrays(triangles, np.arange(3 * len(triangles)))
    return SegmentedMesh(mesh, model.part_names, model.part_indices[keep_mask])


def _choose_camera(model: SegmentedMesh, rng: np.random.Generator, augmentation_strength: float) -> NDArray[np.float64]:
    """Return the rotation of the best of three candidate views, with a random roll.

    People draw an object from an axis-aligned view or from a slightly elevated oblique one, unless it is flat. The
    candidates are two such views 90 degrees apart, and a penalized view from above.
    """
    is_axis_aligned = rng.random() < 0.45
    base_azimuth = 90 * int(rng.integers(4))
    # These are drawn for an oblique view too: the shipped model's training set depends on the order of the draws.
    angles = [(base_azimuth + offset + rng.normal(0, 4), abs(rng.normal(0, 4))) for offset in (0, 90)]
    if not is_axis_aligned:
        angles = [(base_azimuth + offset + rng.uniform(-45, 45), rng.uniform(5, 30)) for offset in (0, 90)]
    angles.append((rng.uniform(0, 360), rng.uniform(40, 90)))
    cameras = [make_orbit_camera(azimuth, elevation) for azimuth, elevation in angles]
    best_index = np.argmax([_score_camera(model, camera) for camera in cameras] + rng.normal((0, 0, -0.5), 0.15))
    roll, _ = cv2.Rodrigues(np.radians([0, 0, augmentation_strength * rng.normal(0, 4)]))
    return np.asarray(roll @ cameras[best_index])


def _score_camera(model: SegmentedMesh, camera: NDArray[np.float64]) -> float:
    """Return the mean, over the parts, of the log of the visible area."""
    projection = project_mesh(model.mesh, camera, _PREVIEW_SIZE, 0.9)
    face_indices = render_buffers(model.mesh, projection).face_indices
    pixel_counts = np.bincount(model.part_indices[face_indices[face_indices >= 0]], minlength=len(model.part_names))
    return float(np.log(pixel_counts / projection.scale**2 + 0.004).mean())


def _detect_edges(
    depth: NDArray[np.float32],
    normals: NDArray[np.float32],
    part_map: PartMap,
    crease_cosine: float,
    include_part_boundaries: bool,
) -> PartMap:
    """Return the part of each edge pixel. An occluding edge belongs to the part in front.

    Edges are silhouettes, depth discontinuities, creases where the cosine between normals is below `crease_cosine`,
    and with `include_part_boundaries`, the boundaries between adjacent parts.
    """
    edges = np.full(depth.shape, -1, np.int16)
    depth = np.minimum(depth, 4 * _RENDER_SIZE)
    vertical_slices = (np.s_[:-2,], np.s_[1:-1,], np.s_[2:,])
    horizontal_slices = (np.s_[:, :-2], np.s_[:, 1:-1], np.s_[:, 2:])
    for previous, current, following in (vertical_slices, horizontal_slices):
        is_occluding = depth[previous] + depth[following] - 2 * depth[current] > _DEPTH_THRESHOLD
        is_continuous = (part_map[following] >= 0) & (abs(depth[following] - depth[current]) < _DEPTH_THRESHOLD)
        is_crease = np.einsum("ijk,ijk->ij", normals[current], normals[following]) < crease_cosine
        is_boundary = include_part_boundaries & (part_map[current] != part_map[following])
        is_edge = is_occluding | (is_continuous & (is_crease | is_boundary))
        edges[current][is_edge] = part_map[current][is_edge]
    return edges


def _simplify_edges(
    edges: PartMap, part_map: PartMap, rng: np.random.Generator, augmentation_strength: float
) -> PartMap:
    """Reduce random parts to their outlines, and in some drawings thin parts to their skeletons. Modifies `edges`."""
    max_thin_radius = augmentation_strength * _RENDER_SIZE * rng.choice([0, 0, 0.02, 0.035, 0.06])
    for part_index in np.unique(part_map[part_map >= 0]):
        part_mask = part_map == part_index
        radius = cv2.distanceTransform(part_mask.view(np.uint8), cv2.DIST_L2, 3).max()
        if rng.random() < 0.5 * augmentation_strength:
            filled = cv2.morphologyEx(part_mask.view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
            outlines, _ = cv2.findContours(filled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
            cv2.drawContours(filled, outlines, -1, [1], -1)
            edges[(cv2.distanceTransform(filled, cv2.DIST_L2, 3) > 3) & (edges == part_index)] = -1
        elif radius < max_thin_radius and (skeleton := skeletonize(part_mask)).sum() > 4 * radius:
            edges[edges == part_index] = -1
            edges[skeleton] = part_index
    return edges


def _warp_edges(edges: PartMap, rng: np.random.Generator, augmentation_strength: float) -> PartMap:
    """Warp `edges` by a low-frequency and a high-frequency random displacement field, which imitate hand drawing."""
    source_coordinates = np.indices(edges.shape, np.float32)[::-1].transpose(1, 2, 0).copy()
    for knot_count, amplitude in ((4, 0.025), (12, 0.007)):
        deviation = augmentation_strength * rng.random() * amplitude * _RENDER_SIZE
        noise = rng.normal(0, deviation, (knot_count, knot_count, 2)).astype(np.float32)
        source_coordinates += cv2.resize(noise, edges.shape, interpolation=cv2.INTER_CUBIC)
    return np.asarray(cv2.remap(edges, source_coordinates, np.empty(0), cv2.INTER_NEAREST, borderValue=[-1]), np.int16)

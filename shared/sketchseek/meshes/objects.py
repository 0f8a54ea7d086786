"""Extract the objects that a user might sketch: a model without its ground plane, or each item on a build plate."""

from contextlib import suppress

import numpy as np

from sketchseek.core.errors import InputError
from sketchseek.meshes.formats.polygons import Triangles
from sketchseek.meshes.ground_plane import separate_from_base
from sketchseek.meshes.mesh import Mesh, compute_bounds
from sketchseek.meshes.outliers import find_outlier_faces

MAX_OBJECTS = 8

_MIN_RELATIVE_SIZE = 0.2  # Relative to the largest item. A smaller item is a pin or a clip.
_MIN_PLATE_RADIUS_RATIO = 1.2  # Below this multiple of the radius of its only main item, a plate looks like that item.
# In radii of the rest of the model. A spike of this length shrinks the model in its views, even if it is intentional.
_MIN_SPIKE_LENGTH = 5


def extract_objects(full_mesh: Mesh, items: list[Triangles]) -> list[Mesh]:
    """Return the meshes to index for a file, the primary one first. `full_mesh` is always among them.

    `items` has the separate objects that the parser found. It may be empty if there was only one.
    """
    object_meshes = separate_from_base(full_mesh)
    bounds = compute_bounds(full_mesh.vertices)
    spike_mask = find_outlier_faces(full_mesh.vertices, full_mesh.faces, bounds, _MIN_SPIKE_LENGTH)
    if spike_mask is not None:
        object_meshes.append(full_mesh.select_faces(~spike_mask))
    main_items = _select_main_items(items) if len(items) > 1 else []
    if len(main_items) == 1:
        is_plate_larger = full_mesh.radius > _MIN_PLATE_RADIUS_RATIO * main_items[0].radius
        return main_items + object_meshes if is_plate_larger else object_meshes
    return (object_meshes + main_items)[:MAX_OBJECTS]


def _select_main_items(items: list[Triangles]) -> list[Mesh]:
    """Return the largest `items` in descending order of size, with copies removed."""
    distinct_items: dict[tuple[int, str], tuple[float, Mesh]] = {}
    for item in items:
        with suppress(InputError):
            mesh = Mesh.from_arrays(item.vertices, item.faces)
            # Unlike the bounding box, the standard deviation of the vertices is invariant to rotation.
            size = mesh.radius * float(np.sqrt(mesh.vertices.var(axis=0, dtype=np.float64).sum()))
            distinct_items.setdefault((len(mesh.faces), f"{size:.3g}"), (size, mesh))
    ranked_items = sorted(distinct_items.values(), key=lambda pair: -pair[0])
    return [mesh for size, mesh in ranked_items if size >= _MIN_RELATIVE_SIZE * ranked_items[0][0]]

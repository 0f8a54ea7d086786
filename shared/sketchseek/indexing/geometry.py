"""The render stage and the classic-feature stage. They run in worker processes, through `tasks`."""

from contextlib import suppress

import numpy as np
from scipy.sparse import csr_array

from sketchseek.catalog.artifacts import find_missing_bags
from sketchseek.catalog.model_features import ObjectViews, RenderedViews, write_views
from sketchseek.core.errors import InputError
from sketchseek.core.images import encode_png
from sketchseek.core.settings import Renderer
from sketchseek.core.stage_configs import VIEW_CONFIG, BagType
from sketchseek.features.bags import compute_bf_dsift, compute_bf_galif
from sketchseek.features.galif import normalize_rotation
from sketchseek.features.outlines import compute_outline_descriptors, load_outline_projection, quantize_descriptors
from sketchseek.indexing.bags import write_bag
from sketchseek.meshes.files import MeshFile
from sketchseek.meshes.mesh import Mesh
from sketchseek.meshes.reader import parse_mesh, parse_objects
from sketchseek.meshes.simplify import simplify_mesh
from sketchseek.rendering.classic_views import render_contour_views, render_range_views
from sketchseek.rendering.outlines import render_outline_views
from sketchseek.rendering.thumbnails import encode_thumbnail
from sketchseek.rendering.views import NO_VISIBLE_SURFACE_MESSAGE, render_view, shade_view
from sketchseek.shapes.fingerprint import compute_fingerprint
from sketchseek.storage.store import Store

_TRIANGLE_OBJ = b"v 0 0 0\nv 1 0 0\nv 0 1 1\nf 1 2 3"


def render_and_store_views(store: Store, mesh_file: MeshFile, renderer: Renderer, is_coarse: bool) -> None:
    """Store a model's `RenderedViews`. Coarse views use the first camera and the default up axes, and no outlines."""
    full_mesh, object_meshes = parse_objects(mesh_file)
    write_views(store, mesh_file.content_hash, _render_model(full_mesh, object_meshes, renderer, is_coarse), is_coarse)


def render_main_object(mesh_file: MeshFile) -> ObjectViews:
    _, object_meshes = parse_objects(mesh_file)
    views, _ = _render_object(object_meshes[0], "numba")
    return views


def compute_and_store_bags(store: Store, mesh_file: MeshFile, renderer: Renderer) -> None:
    """Store a model's BF-fGALIF and BF-DSIFT histograms. Its 204 views are cheaper to render again than to store."""
    mesh = parse_mesh(mesh_file)
    for bag_type in find_missing_bags(store, mesh_file.content_hash):
        word_counts = compute_bag(mesh, bag_type, renderer)
        if not word_counts.nnz:
            raise InputError(NO_VISIBLE_SURFACE_MESSAGE)
        write_bag(store, mesh_file.content_hash, bag_type, word_counts)


def compute_bag(mesh: Mesh, bag_type: BagType, renderer: Renderer) -> csr_array:
    if bag_type == "galif":
        return compute_bf_galif(map(normalize_rotation, render_contour_views(mesh, renderer)))
    return compute_bf_dsift(render_range_views(mesh, renderer))


def compile_kernels(renderer: Renderer) -> None:
    """Render one triangle, so that numba compiles the rendering kernels or loads them from its cache."""
    mesh, object_meshes = parse_objects(MeshFile.from_bytes("triangle.obj", _TRIANGLE_OBJ))
    _render_model(simplify_mesh(mesh, 8), object_meshes, renderer, is_coarse=True)
    render_outline_views(mesh)


def _render_model(full_mesh: Mesh, object_meshes: list[Mesh], renderer: Renderer, is_coarse: bool) -> RenderedViews:
    main_views, thumbnails = _render_object(object_meshes[0], renderer, is_coarse, with_thumbnails=True)
    visible_meshes, object_views = [object_meshes[0]], [main_views]
    for mesh in object_meshes[1:]:
        with suppress(InputError):  # An invisible secondary object does not invalidate the file.
            object_views.append(_render_object(mesh, renderer, is_coarse)[0])
            visible_meshes.append(mesh)

    descriptor_size = load_outline_projection().axes.shape[1]
    outlines = np.zeros((len(visible_meshes), VIEW_CONFIG.outline_view_count, descriptor_size), np.int8)
    if not is_coarse:
        for index, mesh in enumerate(visible_meshes):
            outlines[index] = quantize_descriptors(compute_outline_descriptors(render_outline_views(mesh)))
    return RenderedViews(object_views, thumbnails, outlines, compute_fingerprint(full_mesh))


def _render_object(
    mesh: Mesh, renderer: Renderer, is_coarse: bool = False, with_thumbnails: bool = False
) -> tuple[ObjectViews, list[bytes]]:
    """Return the PNG views for each up axis and camera and, if requested, a WebP thumbnail for each up axis."""
    up_axes = VIEW_CONFIG.up_axes[: VIEW_CONFIG.default_axis_count] if is_coarse else VIEW_CONFIG.up_axes
    cameras = VIEW_CONFIG.cameras[:1] if is_coarse else VIEW_CONFIG.cameras
    views: ObjectViews = []
    thumbnails = []
    is_visible = False
    for axis_index, up_axis in enumerate(up_axes):
        buffers = [render_view(mesh, up_axis, camera, renderer) for camera in cameras]
        images = list(map(shade_view, buffers))
        if axis_index < VIEW_CONFIG.default_axis_count and images[0].min() < 255:
            is_visible = True
        views.append(list(map(encode_png, images)))
        if with_thumbnails:
            thumbnails.append(encode_thumbnail(buffers[0]))
    if not is_visible:
        raise InputError(NO_VISIBLE_SURFACE_MESSAGE)
    return views, thumbnails

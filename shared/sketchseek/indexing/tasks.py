"""The tasks that a `ProcessPool` runs. Each raises `InputError` with the reason why a file is unusable.

The parent process imports this module to pickle a reference to a task. Only the worker imports the parsers and the
compiler, when the task runs.
"""

from typing import TYPE_CHECKING

from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.uploads import open_model
from sketchseek.core.errors import InputError
from sketchseek.core.settings import Renderer
from sketchseek.indexing.variants import VariantKey, compute_variant_key
from sketchseek.meshes.files import MeshFile
from sketchseek.shapes.match import ColorSummary, Match
from sketchseek.storage.store import Store

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from sketchseek.catalog.model_features import ObjectViews
    from sketchseek.meshes.detailed_mesh import DetailedMesh
    from sketchseek.meshes.mesh import Mesh


def warm_up_renderer(renderer: Renderer) -> None:
    from sketchseek.indexing.geometry import compile_kernels

    compile_kernels(renderer)


# Indexing stages, which write artifacts to the store.


def render_views(store: Store, mesh_file: MeshFile, renderer: Renderer, is_coarse: bool = False) -> None:
    from sketchseek.indexing.geometry import render_and_store_views

    render_and_store_views(store, mesh_file, renderer, is_coarse)


def render_coarse_views(store: Store, mesh_file: MeshFile, renderer: Renderer) -> None:
    render_views(store, mesh_file, renderer, is_coarse=True)


def compute_bags(store: Store, mesh_file: MeshFile, renderer: Renderer) -> None:
    from sketchseek.indexing.geometry import compute_and_store_bags

    compute_and_store_bags(store, mesh_file, renderer)


# Interactive tasks, which return their result and store nothing.


def render_query_views(store: Store, source: MeshFile | FileRecord) -> ObjectViews:
    """Render the views of the first object in a mesh query."""
    from sketchseek.indexing.geometry import render_main_object

    return render_main_object(_open_mesh_file(store, source))


def compute_query_bag(store: Store, source: MeshFile | FileRecord) -> csr_array:
    """Return the BF-DSIFT histogram of a mesh query."""
    from sketchseek.indexing.geometry import compute_bag

    return compute_bag(_load_mesh(store, source), "dsift", "numba")


def build_preview(store: Store, record: FileRecord, up_axis: str) -> bytes:
    from sketchseek.meshes.preview import encode_preview
    from sketchseek.rendering.views import UPRIGHT_ROTATIONS

    return encode_preview(_load_mesh(store, record), UPRIGHT_ROTATIONS[up_axis])


def summarize_variant(store: Store, source: tuple[FileRecord, VariantKey]) -> ColorSummary:
    from sketchseek.shapes.colors import summarize_colors

    return summarize_colors(_load_detailed_mesh(store, *source))


def compare_variants(
    store: Store, first: tuple[FileRecord, VariantKey], second: tuple[FileRecord, VariantKey], only_exports: bool
) -> Match | None:
    from sketchseek.shapes.congruence import compare_meshes

    return compare_meshes(_load_detailed_mesh(store, *first), _load_detailed_mesh(store, *second), only_exports)


def _load_detailed_mesh(store: Store, record: FileRecord, variant_key: VariantKey) -> DetailedMesh:
    from sketchseek.meshes.reader import parse_detailed_mesh

    mesh_file = open_model(store, record, with_materials=True)
    if compute_variant_key(mesh_file) != variant_key:
        raise InputError("the file or its materials have changed since they were hashed")
    return parse_detailed_mesh(mesh_file)


def _load_mesh(store: Store, source: MeshFile | FileRecord) -> Mesh:
    from sketchseek.meshes.reader import parse_mesh

    return parse_mesh(_open_mesh_file(store, source))


def _open_mesh_file(store: Store, source: MeshFile | FileRecord) -> MeshFile:
    mesh_file = open_model(store, source) if isinstance(source, FileRecord) else source
    if mesh_file.content_hash != source.content_hash:
        raise InputError("the file has changed since it was indexed")
    return mesh_file

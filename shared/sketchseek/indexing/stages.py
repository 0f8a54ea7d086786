"""Running a geometry stage on a model whose files may have changed since they were hashed."""

from collections.abc import Callable, Sequence

from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.uploads import open_model
from sketchseek.core.errors import InputError
from sketchseek.core.memory import is_out_of_memory
from sketchseek.core.settings import Renderer
from sketchseek.indexing.process_pool import ProcessPool
from sketchseek.meshes.files import MeshFile
from sketchseek.storage.errors import CorruptObjectError
from sketchseek.storage.store import Store

type GeometryStage = Callable[[Store, MeshFile, Renderer], None]


def run_geometry_stage(
    pool: ProcessPool, stage: GeometryStage, store: Store, records: Sequence[FileRecord], renderer: Renderer
) -> bool:
    """Run `stage` on the first of `records` whose file still has the recorded hash, and return whether there is one."""
    return any(pool.run(_run_if_unchanged, stage, store, record, renderer) for record in records)


def _run_if_unchanged(stage: GeometryStage, store: Store, record: FileRecord, renderer: Renderer) -> bool:
    try:
        mesh_file = open_model(store, record)
    except (InputError, CorruptObjectError) as error:
        if is_out_of_memory(error):
            raise
        return False
    if mesh_file.content_hash != record.content_hash:
        return False
    stage(store, mesh_file, renderer)
    return True

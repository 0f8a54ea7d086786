"""The duplicate report: the files that contain the same shape in the same colors. No file is modified or deleted."""

from functools import cache

from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.scan import is_unchanged
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.uploads import open_model
from sketchseek.core.errors import InputError
from sketchseek.core.progress import ProgressCallback
from sketchseek.core.results import Duplicate, Duplicates
from sketchseek.indexing.copy_finder import CopyFinder, VariantGroup
from sketchseek.indexing.runtime import Runtime
from sketchseek.meshes.registry import get_mesh_extension
from sketchseek.shapes.match import Match


def find_duplicates(snapshot: Snapshot, runtime: Runtime, progress: ProgressCallback) -> list[Duplicates]:
    """Return the groups of two or more files, largest first.

    A file that was edited or deleted since it was indexed is omitted, because its supposed copy may be the last one.
    """

    @cache
    def has_same_timestamps(disk_location: bytes) -> bool:
        return is_unchanged(snapshot.records_by_disk_location[disk_location])

    def is_current(record: FileRecord) -> bool:
        if record.upload_key or has_same_timestamps(record.disk_location):
            return True
        try:
            return open_model(snapshot.store, record).content_hash == record.content_hash
        except InputError:
            return False

    results = map(_build_result, CopyFinder(snapshot, runtime).find_groups(is_current, progress))
    groups = [result for result in results if len(result.paths) > 1]
    return sorted(groups, key=lambda group: (-len(group.paths), group.paths))


def _build_result(group: VariantGroup) -> Duplicates:
    files = [(record, match) for variant, match in group for record in variant.records]
    reference, _ = files[0]
    first_records: dict[str, FileRecord] = {}
    matches = []
    for record, match in files:
        original = first_records.setdefault(record.content_hash, record)
        kinds = _list_differences(reference, record, match)
        identical_to = "" if original is record else original.path
        matches.append(Duplicate(record.id, record.path, kinds, float(f"{match.scale:.6g}"), identical_to))
    return Duplicates([match.path for match in matches], matches)


def _list_differences(reference: FileRecord, record: FileRecord, match: Match) -> list[str]:
    """Return `Duplicate.kinds`: how `record` differs from `reference`, the first file of its group."""
    if record is reference:
        return []
    if record.content_hash == reference.content_hash:
        return ["identical"]
    differences = {
        "format": get_mesh_extension(record.path) != get_mesh_extension(reference.path),
        "resized": match.scale != 1,
        "rotated": match.rotated,
        "mirrored": match.mirrored,
        "retriangulated": match.retriangulated,
    }
    return [name for name, is_different in differences.items() if is_different] or ["resaved"]

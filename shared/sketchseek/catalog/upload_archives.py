"""The members of an uploaded ZIP archive that belong to each model, and the removal of deleted members."""

import io
import logging
import posixpath
import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import override

from msgspec.structs import replace

from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.manifest import Manifest
from sketchseek.catalog.records import UPLOAD_PATH_PREFIX
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.upload_paths import MEMBER_SEPARATOR, UploadPath
from sketchseek.catalog.writer import SnapshotWriter
from sketchseek.core.errors import InputError
from sketchseek.core.files import sanitize_path
from sketchseek.core.hashing import create_timestamped_id
from sketchseek.core.limits import MAX_COMPRESSION_RATIO
from sketchseek.meshes.archives import Archive
from sketchseek.meshes.files import get_resource_path
from sketchseek.meshes.registry import get_mesh_extension
from sketchseek.storage.errors import CorruptObjectError
from sketchseek.storage.layout import UPLOADS_PREFIX
from sketchseek.storage.store import Store

# Models that share no file are repacked into archives of about this unpacked size, so the next deletion is fast.
REPACKED_ARCHIVE_BYTES = 8 << 20

_REPACKED_KEY_PATTERN = re.compile(r".*\.m(?P<model_count>\d+)")

_logger = logging.getLogger(__name__)


def read_model_members(archive: Archive, model_name: str) -> dict[str, bytes]:
    """Return the member `model_name` and its buffers, materials and textures, by member name."""
    mesh_file = archive.read_model(model_name, with_materials=True)
    files = {
        path: contents
        for path, contents in mesh_file.material_files.items()
        if isinstance(contents, bytes) and not get_mesh_extension(path)
    }
    files |= {get_resource_path(uri): data for uri, data in mesh_file.external_resources.items()}
    directory = posixpath.dirname(model_name)
    members = {sanitize_path(posixpath.normpath(posixpath.join(directory, path))): data for path, data in files.items()}
    missing_paths = [path for path, contents in mesh_file.material_files.items() if isinstance(contents, str)]
    for name in _find_relocated_members(archive, model_name, missing_paths):
        with suppress(InputError):
            members[name] = archive.read_member(name)
    return {model_name: mesh_file.data} | members


def _find_relocated_members(archive: Archive, model_name: str, missing_paths: Collection[str]) -> Iterator[str]:
    """Yield, for each reference that does not resolve, the member with its file name that is nearest to the model.

    Exporters write the author's paths, and archives put the textures in another directory. Importers find them by name.
    """
    file_names = {posixpath.basename(path).casefold() for path in missing_paths if not get_mesh_extension(path)}
    candidates = defaultdict(list)
    for name in archive.list_members() if file_names else ():
        if (file_name := posixpath.basename(name).casefold()) in file_names:
            candidates[file_name].append(name)
    for names in candidates.values():
        yield max(names, key=lambda name: len(posixpath.commonpath([name, model_name])))


def pack_members(members: Iterable[tuple[str, bytes]], compression: int = zipfile.ZIP_DEFLATED) -> bytes:
    """Return a ZIP archive of `members`, which are (name, bytes), that `Archive` accepts."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members:
            archive.writestr(zipfile.ZipInfo(name), data, compression, compresslevel=1)
    if all(member.file_size <= MAX_COMPRESSION_RATIO * member.compress_size for member in archive.infolist()):
        return buffer.getvalue()
    with zipfile.ZipFile(buffer) as archive:  # `Archive` would reject it as a decompression bomb.
        return pack_members(((name, archive.read(name)) for name in archive.namelist()), zipfile.ZIP_STORED)


def find_unpurged_keys(snapshot: Snapshot) -> set[str]:
    """Return the keys of the stored archives that still contain a deleted model."""
    prefix, separator = UPLOAD_PATH_PREFIX.encode(), MEMBER_SEPARATOR.encode()
    records = [
        record
        for record in snapshot.records.values()
        if separator in record.location and record.location.startswith(prefix)
    ]
    present_locations = {record.location for record in records if record.upload_key}
    incomplete_archives = {
        UploadPath.from_record(record).archive_path for record in records if record.location not in present_locations
    }
    model_counts = Counter(record.upload_key for record in records if record.upload_key)
    return {
        key
        for key, record in {record.upload_key: record for record in records if record.upload_key}.items()
        if (
            model_counts[key] < int(match["model_count"])
            if (match := _REPACKED_KEY_PATTERN.fullmatch(key))
            else UploadPath.from_record(record).archive_path in incomplete_archives
        )
    }


def purge_deleted_members(catalog: Catalog) -> None:
    """Replace each archive that contains a deleted model with archives of only the remaining models and their files."""
    while keys := find_unpurged_keys(catalog.get_latest_snapshot()):
        # A concurrent deletion can leave a new archive incomplete, so repeat until nothing changes.
        if not sum(_repack_archive(catalog, key) for key in keys):
            return


def delete_unreferenced_files(catalog: Catalog, keys: Collection[str]) -> None:
    """Delete the uploaded files with `keys` that the latest snapshot does not reference."""
    referenced_keys = {record.upload_key for record in catalog.get_latest_snapshot().records.values()}
    for key in set(keys) - referenced_keys:
        catalog.store.delete_object(key)


def _repack_archive(catalog: Catalog, key: str) -> bool:
    """Return False if the archive is unreadable, which `check` reports."""
    model_names = [
        UploadPath.from_record(record).model_name
        for record in catalog.get_latest_snapshot().present_records
        if record.upload_key == key
    ]
    try:
        new_keys = _write_repacked_archives(catalog.store, key, model_names)
    except (CorruptObjectError, InputError) as error:
        _logger.debug("The archive %s cannot be repacked: %s", key, error)
        return False

    def build_manifest(snapshot: Snapshot) -> Manifest:
        records = [
            replace(record, upload_key=new_keys[UploadPath.from_record(record).model_name])
            for record in snapshot.present_records
            if record.upload_key == key
        ]
        return SnapshotWriter(snapshot).build_updated_manifest(records)

    catalog.publish_snapshot(build_manifest)
    delete_unreferenced_files(catalog, {key, *new_keys.values()})
    return True


def _write_repacked_archives(store: Store, key: str, model_names: Iterable[str]) -> dict[str, str]:
    """Copy `model_names` from the archive `key` to new archives, and return the new key of each model."""
    archive = _CachingArchive(store.read_object(key))
    sizes_by_model = {
        model_name: {name: len(data) for name, data in read_model_members(archive, model_name).items()}
        for model_name in model_names
    }
    new_keys: dict[str, str] = {}
    for batch in _partition_models(sizes_by_model):
        member_names = sorted({name for model_name in batch for name in sizes_by_model[model_name]})
        new_key = f"{UPLOADS_PREFIX}{create_timestamped_id()}.m{len(batch)}"
        store.create_object(new_key, pack_members((name, archive.read_member(name)) for name in member_names))
        new_keys |= dict.fromkeys(batch, new_key)
    return new_keys


def _partition_models(sizes_by_model: Mapping[str, Mapping[str, int]]) -> Iterator[list[str]]:
    """Yield batches of models, given the sizes of each model's members. Models that share a member stay together."""
    models_by_member = defaultdict(list)
    for model_name, sizes in sizes_by_model.items():
        for member_name in sizes:
            models_by_member[member_name].append(model_name)
    unvisited_models = dict(sizes_by_model)
    batch: list[str] = []
    batch_bytes = 0
    while unvisited_models:
        stack = [next(reversed(unvisited_models))]
        while stack:
            if sizes := unvisited_models.pop(model_name := stack.pop(), {}):
                batch.append(model_name)
                for member_name in sizes.keys() & models_by_member.keys():
                    stack += models_by_member.pop(member_name)
                    batch_bytes += sizes[member_name]
        if batch_bytes >= REPACKED_ARCHIVE_BYTES or not unvisited_models:
            yield batch
            batch, batch_bytes = [], 0


class _CachingArchive(Archive):
    """Unpacks a buffer or a texture once, however many models reference it."""

    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data))
        self._resources: dict[str, bytes] = {}

    @override
    def read_member(self, name: str, subject: str = "the file") -> bytes:
        if get_mesh_extension(name):
            return super().read_member(name, subject)
        if name not in self._resources:
            self._resources[name] = super().read_member(name, subject)
        return self._resources[name]

"""Models whose files are in the store. Uploads are user data, so garbage collection never deletes them."""

import io
import os
import posixpath
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from sketchseek.catalog.artifacts import is_rendered
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.manifest import Manifest
from sketchseek.catalog.records import UPLOAD_PATH_PREFIX, FileRecord
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.upload_archives import (
    delete_unreferenced_files,
    pack_members,
    purge_deleted_members,
    read_model_members,
)
from sketchseek.catalog.upload_changes import Upload, UploadChanges
from sketchseek.catalog.upload_paths import MEMBER_SEPARATOR, UploadPath
from sketchseek.core.errors import InputError, NotFoundError
from sketchseek.core.files import prefix_errors, sanitize_path
from sketchseek.core.hashing import compute_short_hash, create_timestamped_id
from sketchseek.core.results import Skipped
from sketchseek.meshes.archives import Archive, is_archive, open_archive, pack_model
from sketchseek.meshes.files import MeshFile
from sketchseek.meshes.registry import get_mesh_extension, get_supported_extensions, get_unsupported_extension
from sketchseek.storage.layout import UPLOADS_PREFIX
from sketchseek.storage.store import Store

UNSUPPORTED_FORMAT_REASON = "the file's format is not supported"


def add_uploads(
    catalog: Catalog, files: Iterable[tuple[str, bytes]], job_id: str = "", sources: Sequence[str] = ()
) -> tuple[list[FileRecord], list[Skipped]]:
    """Store `files`, which are (name, bytes) of meshes or ZIP archives, and record their models as pending.

    Return the models' records, and the files and members that were skipped. A model's path depends only on the file's
    name and bytes, so repeating an upload adds nothing, but it does clear the model's `processing_error`.

    `sources` is empty, or identifies the client's file for each of `files`. A file replaces the earlier upload with its
    source, whose models keep their ids. A file that contains no readable model replaces nothing.
    """
    uploads = []
    skipped = []
    for index, (file_name, data) in enumerate(files):
        key = create_upload_key(job_id, index)
        directory = f"{UPLOAD_PATH_PREFIX}/{compute_short_hash(data, 12)}"
        records = []
        unreadable_names = set()
        for model_name, hash_or_error in _hash_models(sanitize_path(file_name), data).items():
            if isinstance(hash_or_error, InputError):
                skipped.append(Skipped(model_name.replace(MEMBER_SEPARATOR, "/"), str(hash_or_error)))
                unreadable_names.add(model_name.partition(MEMBER_SEPARATOR)[2])
            else:
                records.append(FileRecord("", os.fsencode(f"{directory}/{model_name}"), hash_or_error, upload_key=key))
        if records:
            catalog.store.create_object(key, data)
            uploads.append(Upload(sources[index] if sources else "", records, unreadable_names))

    records_by_id = _publish_changes(
        catalog,
        lambda changes: {record.id: record for upload in uploads for record in changes.add_upload(upload)},
        written_keys=[upload.records[0].upload_key for upload in uploads],
    )
    return list(records_by_id.values()), skipped


def create_upload_key(job_id: str = "", index: int = 0) -> str:
    """Return a new key for file `index` of a job.

    Keys are never reused, so deleting a model cannot delete the file of a concurrent upload of the same model.
    """
    return f"{UPLOADS_PREFIX}{job_id or create_timestamped_id()}.{index}"


def get_latest_job_id(records: Iterable[FileRecord]) -> str:
    """Return the id of the job that uploaded the newest of `records`, for logging."""
    return max(record.upload_key for record in records).removeprefix(UPLOADS_PREFIX).partition(".")[0]


def delete_upload(catalog: Catalog, record: FileRecord) -> None:
    """Delete an uploaded model, and remove its bytes from the store."""
    _publish_changes(catalog, lambda changes: changes.delete_model(record.id))


def open_model(store: Store, record: FileRecord, with_materials: bool = False) -> MeshFile:
    """Read the mesh file of `record` from disk, from an archive or from `store`."""
    if record.archive_member:
        with open_archive(Path(os.fsdecode(record.disk_location))) as archive:
            return archive.read_model(record.archive_member, with_materials)
    if not record.upload_key:
        return MeshFile.from_path(Path(record.path), with_materials)
    archive_path, model_name = UploadPath.from_record(record)
    if not archive_path:
        return MeshFile.from_bytes(model_name, store.read_object(record.upload_key), with_materials)
    with open_archive(store.get_local_path(record.upload_key)) as archive:
        return archive.read_model(model_name, with_materials)


def read_original_file(store: Store, record: FileRecord) -> tuple[str, bytes]:
    """Return the file name and the bytes for downloading a model.

    A file on disk is returned only if these exact bytes were parsed as a mesh, so a symlink with a mesh file's name
    cannot expose another file.
    """
    archive_path, model_name = UploadPath.from_record(record) if record.upload_key else ("", record.path)
    if archive_path:
        with prefix_errors(record.path), open_archive(store.get_local_path(record.upload_key)) as archive:
            return _pack_download(model_name, read_model_members(archive, model_name))
    with prefix_errors(record.path):
        mesh_file = open_model(store, record)
        is_parsed = is_rendered(store, record.content_hash) or is_rendered(store, record.content_hash, is_coarse=True)
        if not record.upload_key and not (mesh_file.content_hash == record.content_hash and is_parsed):
            raise NotFoundError("the file's current contents have not been indexed")
        directory = Path(record.path).parent
        for resource_path in map(os.fsdecode, record.external_resources):
            if not (directory / resource_path).resolve().is_relative_to(directory.resolve()):
                raise InputError(
                    f"the external resource {resource_path} is a link to a file outside the model's directory"
                )
    return pack_model(sanitize_path(model_name).rpartition("/")[2], mesh_file)


def _pack_download(model_name: str, members: dict[str, bytes]) -> tuple[str, bytes]:
    """Return the model's file or, if it references other `members`, a ZIP archive of their common directory."""
    file_name = posixpath.basename(model_name)
    if len(members) == 1:
        return file_name, members[model_name]
    prefix = posixpath.join(posixpath.commonpath(map(posixpath.dirname, members)), "")
    archive_data = pack_members((name.removeprefix(prefix), data) for name, data in members.items())
    return f"{file_name.rpartition('.')[0]}.zip", archive_data


def _publish_changes[T](
    catalog: Catalog, apply_changes: Callable[[UploadChanges], T], written_keys: Iterable[str] = ()
) -> T:
    """Publish the changes that `apply_changes` makes, and return its result. Then delete the bytes that they free."""
    attempts: list[tuple[UploadChanges, T]] = []

    def build_manifest(snapshot: Snapshot) -> Manifest:
        changes = UploadChanges(snapshot)
        attempts.append((changes, apply_changes(changes)))
        return changes.write_manifest()

    catalog.publish_snapshot(build_manifest)
    released_keys = {key for changes, _ in attempts for key in changes.released_keys}
    delete_unreferenced_files(catalog, released_keys.union(written_keys))
    if released_keys:
        purge_deleted_members(catalog)
    return attempts[-1][1]


def _hash_models(file_name: str, data: bytes) -> dict[str, str | InputError]:
    """Return the content hash, or the error, of each model in an uploaded file, by name."""
    extensions = ", ".join(get_supported_extensions())
    try:
        if get_mesh_extension(file_name):
            return {file_name: MeshFile.from_bytes(file_name, data).content_hash}
        if not is_archive(file_name):
            raise InputError(f"the file is neither a ZIP archive nor a mesh file ({extensions})")
        archive = Archive(io.BytesIO(data))
        if not (model_names := archive.list_models()):
            raise InputError(f"the archive contains no mesh file ({extensions})")
    except InputError as error:
        return {file_name: error}

    prefix = file_name + MEMBER_SEPARATOR
    results: dict[str, str | InputError] = {
        prefix + member_name: InputError(UNSUPPORTED_FORMAT_REASON)
        for member_name in archive.list_members()
        if get_unsupported_extension(member_name) or is_archive(member_name)
    }
    for model_name in model_names:
        try:
            results[prefix + model_name] = archive.read_model(model_name).content_hash
        except InputError as error:
            results[prefix + model_name] = error
    return results

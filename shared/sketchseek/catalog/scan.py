"""Directory traversal, file hashing and change detection."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from sketchseek.catalog.mounts import MountTable
from sketchseek.catalog.records import FileRecord
from sketchseek.core.errors import InputError
from sketchseek.core.files import is_ignored_name
from sketchseek.core.memory import is_out_of_memory
from sketchseek.meshes.archives import Archive, is_archive, open_archive
from sketchseek.meshes.files import MeshFile, get_resource_path
from sketchseek.meshes.registry import get_mesh_extension, get_unsupported_extension

# FAT stores timestamps with a resolution of two seconds, so a newer file can change without its timestamps changing.
TIMESTAMP_RESOLUTION_NS = 2_000_000_000


@dataclass
class ScanResult:
    """The result of a directory traversal. All paths are absolute."""

    files: list[bytes] = field(default_factory=list)
    mount_points: list[bytes] = field(default_factory=list)
    """The directories that are symlinks or mount points, or are on a different device than their parent."""
    aliases: set[bytes] = field(default_factory=set)
    """The directories that were skipped because they had been traversed under another path."""
    unreadable: dict[bytes, OSError] = field(default_factory=dict)
    """The error of each directory that could not be listed."""
    mounts: MountTable = field(default_factory=MountTable)


def is_mesh_or_archive(file_name: str) -> bool:
    return bool(get_mesh_extension(file_name)) or is_archive(file_name)


def is_recordable(file_name: str) -> bool:
    """Return whether the file gets a record: it is a mesh, an archive, or a 3D file in an unsupported format."""
    return is_mesh_or_archive(file_name) or bool(get_unsupported_extension(file_name))


def scan_directories(roots: Iterable[bytes], name_filter: Callable[[str], object] = is_recordable) -> ScanResult:
    """Find the files under `roots` whose names pass `name_filter`, following symlinks.

    A directory that is reachable by several paths is traversed once. Symlinks are queued last, so the path without
    symlinks is preferred.
    """
    result = ScanResult()
    visited_paths = set()
    subdirectories = []
    queue: deque[tuple[bytes, int | None]] = deque((root, None) for root in sorted(roots))
    while queue:
        directory, parent_device = queue.popleft()
        try:
            # Compare paths, because some network and cloud file systems give every directory the same inode.
            if (real_path := os.path.realpath(directory)) in visited_paths:
                result.aliases.add(directory)
                continue
            visited_paths.add(real_path)
            device = os.stat(directory).st_dev
            entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
        except OSError as error:
            result.unreadable[directory] = error
            continue
        if parent_device is not None:
            subdirectories.append((directory, real_path, device != parent_device or os.path.islink(directory)))
        for entry in entries:
            if is_ignored_name(name := os.fsdecode(entry.name)):
                continue
            if entry.is_symlink() and os.path.isdir(entry.path):
                queue.append((entry.path, device))
            elif entry.is_dir(follow_symlinks=False):
                queue.appendleft((entry.path, device))
            elif name_filter(name):
                result.files.append(entry.path)
    # The mount table is read last, because the traversal can trigger an automount.
    result.mount_points = [
        directory
        for directory, real_path, is_separate in subdirectories
        if is_separate or result.mounts.is_mount_point(real_path)
    ]
    return result


def list_files(directory: Path, name_filter: Callable[[str], object]) -> list[Path]:
    """Return the sorted paths of the files under `directory` whose names pass `name_filter`."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory")
    locations = scan_directories([os.fsencode(directory.resolve())], name_filter).files
    return sorted(Path(os.fsdecode(location)) for location in locations)


def is_unchanged(records: Sequence[FileRecord]) -> bool:
    """Return whether the file of `records` has the stat signature that it had at hashing, without reading it.

    An archive's signature includes its record count, so an archive that has lost a record counts as changed.
    """
    if any(record.unsupported_extension and get_mesh_extension(record.path) for record in records):
        return False  # The format has been registered since the last scan.
    first_record = records[0]
    if first_record.unsupported_extension and not first_record.archive_member:
        return True
    signature = _compute_stat_signature(first_record.disk_location, first_record.external_resources, time.time_ns())
    if first_record.archive_member:
        signature = _append_member_count(signature, len(records))
    return bool(signature) and all(record.stat_signature == signature for record in records)


def is_being_written(location: bytes) -> bool:
    """Return whether the file was modified so recently that a writer may still be active. This debounces writes.

    The ctime is ignored, so that the scan that finds a renamed file's old path missing also hashes its new path.
    """
    try:
        return abs(time.time_ns() - os.stat(location).st_mtime_ns) < TIMESTAMP_RESOLUTION_NS
    except OSError:
        return False


def scan_file(location: bytes) -> list[FileRecord] | None:
    """Hash a file, or each member of an archive, and return records without ids.

    Return None if the file has just disappeared. Its share may have gone offline, which only the next scan can tell.
    """
    start_time_ns = time.time_ns()
    path = Path(os.fsdecode(location))
    if extension := get_unsupported_extension(path.name):
        return [FileRecord("", location, unsupported_extension=extension)]
    try:
        if is_archive(path.name):
            with open_archive(path) as archive:
                records = list(_scan_archive_members(archive, location))
            signature = _append_member_count(_compute_stat_signature(location, (), start_time_ns), len(records))
            return [replace(record, stat_signature=signature) for record in records]
        mesh_file = MeshFile.from_path(path)
    except InputError as error:
        return [FileRecord("", location, read_error=str(error))] if os.path.lexists(location) else None
    if not mesh_file.data:  # Every file is empty when its writing starts, so these bytes identify no model.
        return [FileRecord("", location, read_error="the file is empty")]
    resource_paths = tuple(os.fsencode(get_resource_path(uri)) for uri in mesh_file.external_resources)
    signature = _compute_stat_signature(location, resource_paths, start_time_ns)
    return [FileRecord("", location, mesh_file.content_hash, resource_paths, signature)]


def _scan_archive_members(archive: Archive, archive_location: bytes) -> Iterator[FileRecord]:
    for name in filter(is_recordable, archive.list_members()):
        location = archive_location + os.fsencode(f"/{name}".replace("/", os.sep))
        record = FileRecord("", location, archive_member=name)
        if extension := "zip" if is_archive(name) else get_unsupported_extension(name):
            yield replace(record, unsupported_extension=extension)
            continue
        try:
            yield replace(record, content_hash=archive.read_model(name).content_hash)
        except InputError as error:
            # These errors may be transient. Failing the whole archive makes the next scan read it again.
            if isinstance(error.__cause__, OSError) or is_out_of_memory(error):
                raise
            yield replace(record, read_error=str(error))


def _compute_stat_signature(location: bytes, resource_paths: Iterable[bytes], start_time_ns: int) -> str:
    """Return the size, mtime and ctime of a file and its external resources as a string.

    Return "" if `stat` fails, or if a timestamp is within `TIMESTAMP_RESOLUTION_NS` of the interval from
    `start_time_ns` to now. The ctime detects replacement by a file of the same size and mtime, as when an archive is
    extracted.
    """
    paths = [location, *(os.path.join(os.path.dirname(location), resource_path) for resource_path in resource_paths)]
    try:
        stats = [os.stat(path) for path in paths]
    except OSError:
        return ""
    unreliable_times = range(start_time_ns - TIMESTAMP_RESOLUTION_NS, time.time_ns() + TIMESTAMP_RESOLUTION_NS)
    if any(stat.st_mtime_ns in unreliable_times or stat.st_ctime_ns in unreliable_times for stat in stats):
        return ""
    return " ".join(f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}" for stat in stats)


def _append_member_count(signature: str, member_count: int) -> str:
    return f"{signature} {member_count}" if signature else ""

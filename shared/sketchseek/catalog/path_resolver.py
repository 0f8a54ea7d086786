"""Conversion of user-supplied paths to locations: the absolute, canonical byte paths that records store."""

import os
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from sketchseek.catalog.mounts import MountTable, get_recorded_mount_ids
from sketchseek.catalog.scan import is_mesh_or_archive
from sketchseek.catalog.snapshot import Snapshot


class PathResolver:
    """Resolves paths against the directories and files that `snapshot` records."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._directories = set(snapshot.manifest.directories)
        self._files = snapshot.records_by_disk_location.keys()

    def resolve_path(self, path: Path) -> bytes:
        """Return the location of `path`. Prefer a recorded location, even if it now passes through a symlink."""
        absolute_path = os.fsencode(os.path.abspath(os.path.expanduser(path)))
        canonical_path = canonicalize_path(path)
        if absolute_path != canonical_path and ".." not in path.parts and self.is_known(absolute_path):
            return absolute_path
        if canonical_path not in self._directories:
            # macOS file systems are case-insensitive, but `realpath` preserves the case that the user typed.
            for directory in self._directories:
                with suppress(OSError):
                    if directory.lower() == canonical_path.lower() and os.path.samefile(directory, canonical_path):
                        return directory
        return canonical_path

    def is_known(self, location: bytes) -> bool:
        """Return whether `location` is a recorded file, an indexed directory, or an ancestor of either."""
        return (
            location in self._files
            or location in self._known_directories
            or self._snapshot.find_record(os.fsdecode(location)) is not None
        )

    def get_scan_roots(self) -> set[bytes]:
        """Return the indexed directories, and each individually added file unless its share may be unmounted."""
        prefixes = tuple(os.path.join(directory, b"") for directory in self._directories)
        single_files = [location for location in self._files if not location.startswith(prefixes)]
        parents = {os.path.dirname(location) for location in single_files}
        mounts, mount_ids = MountTable(), get_recorded_mount_ids(self._snapshot.manifest)
        mounted_parents = {parent for parent in parents if mounts.is_mounted(parent, mount_ids)}
        return self._directories | {
            location
            for location in single_files
            if os.path.dirname(location) in mounted_parents or os.path.lexists(location)
        }

    @cached_property
    def _known_directories(self) -> set[bytes]:
        return self._directories | get_ancestor_directories(self._directories | self._files)


def canonicalize_path(path: Path) -> bytes:
    """Resolve the symlinks in `path`, except a final symlink to a mesh file or archive, which is a separate model."""
    expanded_path = os.path.expanduser(path)
    if is_mesh_or_archive(path.name) and not os.path.isdir(expanded_path):
        return os.fsencode(os.path.join(os.path.realpath(os.path.dirname(expanded_path)), path.name))
    return os.fsencode(os.path.realpath(expanded_path))


def is_within(location: bytes, roots: Container[bytes]) -> bool:
    """Return whether `location` is one of `roots`, or is under one of them."""
    return any(ancestor in roots for ancestor in _iterate_self_and_ancestors(location))


def get_ancestor_directories(locations: Iterable[bytes]) -> set[bytes]:
    parents = {os.path.dirname(location) for location in locations}
    return {ancestor for parent in parents for ancestor in _iterate_self_and_ancestors(parent)}


def _iterate_self_and_ancestors(location: bytes) -> Iterator[bytes]:
    yield location
    while (parent := os.path.dirname(location)) != location:
        yield parent
        location = parent

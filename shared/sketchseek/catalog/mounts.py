"""The identity of the file system that a path is on, which tells an emptied directory from an unmounted share."""

import os
from collections.abc import Container, Mapping
from contextlib import suppress
from functools import cached_property

from sketchseek.catalog.manifest import Manifest


class MountTable:
    """The system's mounts at the time of first use."""

    def get_mount_id(self, location: bytes) -> str:
        """Return the type, device and mount point of the file system on which `location` is, or would be created.

        Device numbers and inodes are not used: the former change at a reboot, and a bind mount has those of its source.
        Return "" if the mount point does not respond, as for a disconnected Windows drive.
        """
        path = _find_nearest_ancestor(os.path.normcase(os.path.realpath(location)), self._mount_ids)
        # The table lacks Windows' UNC shares, and the root of some containers.
        return self._mount_ids.get(path, ascii(path)) if os.path.exists(path) else ""

    def is_mounted(self, directory: bytes, recorded_ids: Mapping[bytes, str | None]) -> bool:
        """Return whether `directory` is on the file system that it was scanned on, or was deleted from that.

        Without a recorded id the evidence is a visible entry, because an unused mount point normally has none.
        """
        if recorded_id := recorded_ids.get(_find_nearest_ancestor(directory, recorded_ids)):
            return self.get_mount_id(directory) == recorded_id
        with suppress(OSError), os.scandir(directory) as entries:
            return any(not entry.name.startswith(b".") for entry in entries)
        return False

    def is_mount_point(self, location: bytes) -> bool:
        return os.path.normcase(location) in self._mount_ids

    @cached_property
    def _mount_ids(self) -> dict[bytes, str]:
        """By mount point. A later entry is mounted over an earlier one."""
        import psutil

        return {
            os.path.normcase(os.fsencode(mount.mountpoint)): ascii((mount.fstype, mount.device, mount.mountpoint))
            for mount in psutil.disk_partitions(all=True)
        }


def get_recorded_mount_ids(manifest: Manifest) -> dict[bytes, str | None]:
    """Return the mount id of each directory that can go offline independently, or None if no scan has recorded it."""
    return {**dict.fromkeys(manifest.directories + manifest.mount_points), **dict(manifest.mount_ids)}


def _find_nearest_ancestor(path: bytes, directories: Container[bytes]) -> bytes:
    """Return the first of `path` and its ancestors that is in `directories`, or else the root."""
    while path not in directories and (parent := os.path.dirname(path)) != path:
        path = parent
    return path

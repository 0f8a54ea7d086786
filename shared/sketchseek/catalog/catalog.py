"""The sequence of a store's snapshots, with optimistic concurrency control.

Writers take no lock. The writer that creates the next manifest version wins, and the others retry from that version.
"""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from sketchseek.catalog.identity import migrate_identity
from sketchseek.catalog.manifest import Manifest, read_msgpack
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.catalog.writer import SnapshotWriter
from sketchseek.storage.errors import CorruptObjectError
from sketchseek.storage.layout import (
    MANIFESTS_PREFIX,
    PART_KEY_PATTERN,
    PARTS_PREFIX,
    get_manifest_key,
    parse_manifest_versions,
    parse_part_version,
)
from sketchseek.storage.marker import FORMAT_VERSION
from sketchseek.storage.store import Store

_EMPTY_MANIFEST = Manifest(format_version=FORMAT_VERSION)


class Catalog:
    """Reads and publishes the snapshots of `store`. Version 0 is the empty library, and has no stored manifest."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._cached_snapshot = Snapshot(store, 0, _EMPTY_MANIFEST)

    def get_latest_version(self) -> int:
        """Raise `CorruptObjectError` if the library has lost every manifest, so that no new one replaces it."""
        versions = self._list_versions()
        version = max(versions, default=0)
        # A commit leaves exactly two manifests. Any other listing may lack the latest, whose replica then remains.
        if versions != {version - 1, version}:
            version = max(versions | parse_manifest_versions(self.store.list_replicated_keys(MANIFESTS_PREFIX)) | {0})
        # The parts of a first commit exist before its manifest. Later ones prove that a manifest has existed.
        if not version and any(parse_part_version(key) > 1 for key in self.store.list_keys(PARTS_PREFIX)):
            version = max(self._list_versions(), default=0)
            if not version:
                raise CorruptObjectError(MANIFESTS_PREFIX, "is missing")
        return version

    def get_latest_snapshot(self) -> Snapshot:
        return self.read_snapshot(lambda snapshot: snapshot)

    def read_snapshot[T](self, function: Callable[[Snapshot], T]) -> T:
        """Call `function` with the latest snapshot. Retry with a newer one if a concurrent writer deletes its parts."""
        return self.read_version(lambda version: function(self._load_snapshot(version)))

    def read_version[T](self, function: Callable[[int], T]) -> T:
        """Like `read_snapshot`, but pass only the version, whose snapshot may be unreadable."""
        while True:
            version = self.get_latest_version()
            try:
                return function(version)
            except FileNotFoundError:
                if self.get_latest_version() == version:
                    raise

    def publish_snapshot(self, build_manifest: Callable[[Snapshot], Manifest]) -> None:
        """Publish the manifest that `build_manifest` derives from the latest snapshot, unless it is unchanged.

        `build_manifest` is called again whenever a concurrent writer publishes first, so it must be idempotent.
        """

        def try_publish(snapshot: Snapshot) -> bool:
            manifest = build_manifest(snapshot)
            return manifest == snapshot.manifest or self.commit_manifest(snapshot.version + 1, manifest)

        while not self.read_snapshot(try_publish):
            pass

    def drop_features(self) -> None:
        """Publish a snapshot without segments or a classic part, even if the latest snapshot's are unreadable."""

        def try_publish(version: int) -> bool:
            manifest = self.read_manifest(version)
            stripped_manifest = replace(manifest, segments=(), classic_part=None)
            return stripped_manifest == manifest or self.commit_manifest(version + 1, stripped_manifest)

        while not self.read_version(try_publish):
            pass

    def read_manifest(self, version: int) -> Manifest:
        return read_msgpack(self.store, get_manifest_key(version), Manifest) if version else _EMPTY_MANIFEST

    def commit_manifest(self, version: int, manifest: Manifest) -> bool:
        """Store `manifest` as `version`, and return whether it became the latest version."""
        if not self.store.create_object(get_manifest_key(version), msgspec.msgpack.encode(manifest)):
            return False
        # A very slow writer can create a version that was already published and deleted. Only the highest is valid.
        stored_versions = self._list_versions()
        if max(stored_versions, default=0) != version:
            return False
        self._delete_obsolete_objects(version, manifest, stored_versions)
        return True

    def _load_snapshot(self, version: int) -> Snapshot:
        snapshot = self._cached_snapshot
        if snapshot.version != version:
            snapshot = Snapshot(self.store, version, self.read_manifest(version), previous=snapshot)
            self._cached_snapshot = snapshot
        if snapshot.manifest.format_version < FORMAT_VERSION and not self.store.is_unmigrated:
            self.commit_manifest(version + 1, _build_migrated_manifest(snapshot))
            return self.get_latest_snapshot()
        return snapshot

    def _list_versions(self) -> set[int]:
        return parse_manifest_versions(self.store.list_keys(MANIFESTS_PREFIX))

    def _delete_obsolete_objects(self, version: int, manifest: Manifest, stored_versions: set[int]) -> None:
        """Delete old manifests, and the parts that neither `version` nor any later version can reference.

        A part is written for one version, and a later version can only inherit it from its predecessor.
        """
        parts = (*manifest.record_parts, *manifest.row_index_parts, manifest.annotations_part)
        referenced_names = {part.name for part in parts if part}
        # A replica outlives its object if that is lost, or is deleted while a slower writer is creating the replica.
        replicated_keys = self.store.list_replicated_keys()
        for key in {*self.store.list_keys(PARTS_PREFIX), *replicated_keys}:
            match = PART_KEY_PATTERN.match(key)
            if match and match["name"] not in referenced_names and int(match["version"]) <= version:
                self.store.delete_object(key)
        for stored_version in stored_versions | parse_manifest_versions(replicated_keys):
            # Keep the preceding manifest: a listing that runs during a commit can miss the new one.
            if stored_version < version - 1:
                self.store.delete_object(get_manifest_key(stored_version))


def _build_migrated_manifest(snapshot: Snapshot) -> Manifest:
    """Apply the rules of the current format to the records and annotations of a snapshot of format 1."""
    records, annotations = migrate_identity(snapshot.records, snapshot.annotations)
    writer = SnapshotWriter(snapshot)
    changed_records = [record for record in records.values() if record != snapshot.records.get(record.id)]
    manifest = replace(writer.build_updated_manifest(changed_records), format_version=FORMAT_VERSION)
    if annotations == snapshot.annotations:
        return manifest
    return replace(manifest, annotations_part=writer.write_annotations(annotations))

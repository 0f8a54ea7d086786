"""The stored structure of a snapshot: a versioned manifest that references immutable parts.

Record parts and the annotations part cannot be recomputed. Segments, which contain features and graph edges, can. Each
list of parts is a base followed by deltas of decreasing size.

Every `name=` argument and every key in this module belongs to the store format.
"""

from collections.abc import Iterable
from typing import Self

import msgspec
from msgspec.structs import replace

from sketchseek.core.errors import StoreError
from sketchseek.storage.errors import CorruptObjectError
from sketchseek.storage.layout import PARTS_PREFIX
from sketchseek.storage.store import Store

ROW_INDEX_FILE = "contents"


class PartRef(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A reference to the files that one writer created for one manifest version."""

    name: str = msgspec.field(name="name")
    size: int = msgspec.field(name="size")
    """The number of records, rows or annotations in the part."""

    def get_key(self, file_name: str) -> str:
        return f"{PARTS_PREFIX}{self.name}.{file_name}"

    def get_file_names(self, keys: Iterable[str]) -> list[str]:
        """Return the file names of those `keys` that belong to this part."""
        prefix = self.get_key("")
        return [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]


class RowIndex(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The model of each row of a part. A file with several objects has one row per object, in consecutive rows."""

    content_hashes: list[str] = msgspec.field(name="contents")
    coarse_rows: list[int] = msgspec.field(default_factory=list, name="rough")
    """The rows from the coarse indexing pass. They are searched until the full pass supersedes them."""


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    directories: tuple[bytes, ...] = msgspec.field(default=(), name="folders")
    """The directories that the user has indexed."""
    mount_points: tuple[bytes, ...] = msgspec.field(default=(), name="mounts")
    """The mount points and symlinked directories under `directories`, which can go offline independently."""
    record_parts: tuple[PartRef, ...] = msgspec.field(default=(), name="ledger")
    descriptor_digest: str = msgspec.field(default="", name="recipe")
    """The digest of the `DescriptorConfig` that produced `segments`."""
    segments: tuple[PartRef, ...] = msgspec.field(default=(), name="segments")
    classic_digest: str = msgspec.field(default="", name="classic_recipe")
    """The config digest of the bags of features that `classic_part` lists. Empty if classic features are disabled."""
    classic_part: PartRef | None = msgspec.field(default=None, name="classic")
    annotations_part: PartRef | None = msgspec.field(default=None, name="entries")
    marked_for_deletion: tuple[str, ...] = msgspec.field(default=(), name="condemned")
    """The content hashes whose artifacts are being deleted. A model that reappears is indexed again afterward."""
    deleted_hashes: tuple[str, ...] = msgspec.field(default=(), name="deleted")
    """The content hashes of deleted uploads and forgotten files. The next maintenance removes their rows and artifacts,
    however few they are, unless another record has the same hash."""
    mount_ids: tuple[tuple[bytes, str], ...] = msgspec.field(default=(), name="mount_ids")
    """The identity of the file system that each scanned directory was on, which reveals an unmounted share."""
    format_version: int = msgspec.field(default=1, name="format")
    """The store format whose rules the records and annotations follow."""

    def add_deleted_hashes(self, content_hashes: Iterable[str]) -> Self:
        return replace(self, deleted_hashes=tuple(sorted({*self.deleted_hashes, *content_hashes} - {""})))

    @property
    def row_index_parts(self) -> tuple[PartRef, ...]:
        """The parts that contain a `RowIndex`."""
        return (*self.segments, self.classic_part) if self.classic_part else self.segments


def read_msgpack[T](store: Store, key: str, value_type: type[T]) -> T:
    """Decode the object at `key` as `value_type`. Refuse an unknown field, which the next write would drop."""
    try:
        return msgspec.msgpack.decode(store.read_object(key), type=value_type)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if "unknown field" in str(error):
            raise StoreError(f"a newer version of sketchseek wrote {key} ({error}): upgrade sketchseek") from error
        raise CorruptObjectError(key, f"cannot be decoded ({error})") from error

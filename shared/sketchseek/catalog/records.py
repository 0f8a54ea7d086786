"""The stored record of a mesh file."""

import os
from typing import Self

import msgspec
from msgspec.structs import replace

UPLOAD_PATH_PREFIX = "upload:"  # Begins the path of a model whose file is in the store.
MODEL_ID_LENGTH = 16  # Hexadecimal digits.


class Predecessor(msgspec.Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """A record whose path was reused for other bytes, which may be an edit of its model or another model."""

    id: str = msgspec.field(name="id")
    location: bytes = msgspec.field(name="location")
    """The path that was reused."""
    is_hidden: bool = msgspec.field(default=False, name="hidden")
    was_overwritten: bool = msgspec.field(default=False, name="overwritten")
    """Whether the bytes changed without any scan finding the file missing."""


class FileRecord(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """One mesh file. A record remains after its file is deleted, so a file that reappears keeps its model id.

    Every `name=` argument belongs to the store format.
    """

    id: str = msgspec.field(name="id")
    location: bytes = msgspec.field(name="location")
    """The absolute path, as bytes because a file name need not be valid Unicode."""
    content_hash: str = msgspec.field(default="", name="content")
    """The hash of the file and its external resources. Empty if they have never been read."""
    external_resources: tuple[bytes, ...] = msgspec.field(default=(), name="companions")
    """The relative paths of the files that this file references, such as glTF buffers."""
    stat_signature: str = msgspec.field(default="", name="stamp")
    """The sizes and timestamps of the file and its external resources at hashing. Empty if they were unreliable."""
    read_error: str = msgspec.field(default="", name="fault")
    """Why the last scan could not read the file."""
    processing_error: str = msgspec.field(default="", name="verdict")
    """Why the bytes with `content_hash` cannot be indexed."""
    is_missing: bool = msgspec.field(default=False, name="absent")
    is_hidden: bool = msgspec.field(default=False, name="hidden")
    upload_key: str = msgspec.field(default="", name="upload")
    """The store key of an uploaded file. Empty for a file in the user's directories."""
    archive_member: str = msgspec.field(default="", name="member")
    """The member name in a ZIP archive on disk. `location` is then the archive's path joined with this name."""
    unsupported_extension: str = msgspec.field(default="", name="unread")
    """The extension of a file in an unsupported format, which is recorded only to be counted."""
    upload_sources: tuple[str, ...] = msgspec.field(default=(), name="sources")
    """Opaque ids of the clients' files that this upload came from. A later upload of such a file replaces it."""
    predecessors: tuple[Predecessor, ...] = msgspec.field(default=(), name="predecessors")
    """The records that this one may be an edit of. `indexing.edits` decides that, and clears the field."""
    former_hashes: tuple[str, ...] = msgspec.field(default=(), name="former_hashes")
    """The content hashes that the model had before its latest edits, oldest first."""
    retry_time: float = msgspec.field(default=0.0, name="retry_time")
    """The Unix time at which a server clears `processing_error`. 0 if the error is the file's fault."""
    failure_count: int = msgspec.field(default=0, name="failure_count")
    """The number of failures on these bytes, which determines the delay before the next retry."""

    @property
    def path(self) -> str:
        return os.fsdecode(self.location)

    @property
    def disk_location(self) -> bytes:
        """The path of the file, or of the archive that contains it."""
        if not self.archive_member:
            return self.location
        return self.location[: -len(os.fsencode(self.archive_member)) - 1]

    @property
    def canonical_sort_key(self) -> tuple[int, bytes]:
        """Orders identical files by path length. The shortest is usually the original, as copies gain suffixes."""
        return len(self.location), self.location

    @property
    def error(self) -> str:
        return self.read_error or self.processing_error

    @property
    def is_present(self) -> bool:
        """Whether the file exists and has a supported format."""
        return not (self.is_missing or self.unsupported_extension)

    @property
    def is_listed(self) -> bool:
        """Whether the file is present and not hidden, so that the user expects to find it in the library."""
        return not (self.is_missing or self.is_hidden or self.unsupported_extension)

    @property
    def is_usable(self) -> bool:
        """Whether the file is listed and has no error."""
        return self.is_listed and not self.error

    @property
    def is_deleted(self) -> bool:
        """Whether this is only a marker that removes the earlier record with its id."""
        return not self.location

    @property
    def may_be_hidden(self) -> bool:
        """Whether the file is hidden, or will be if it turns out to be an edit of a predecessor."""
        return self.is_hidden or any(predecessor.is_hidden for predecessor in self.predecessors)

    @property
    def sharing_key(self) -> str:
        """Equal for the records that share their annotations: byte-identical copies of a model.

        Invalid files share nothing, because different failed downloads can have the same bytes.
        """
        is_invalid = self.processing_error and not self.retry_time
        return self.id if is_invalid or not self.content_hash else self.content_hash

    def clear_failure(self) -> Self:
        """Return this record without its `processing_error`, so that indexing processes the file again."""
        return replace(self, processing_error="", retry_time=0.0)

"""The path of an upload: `upload:/HASH/NAME`, or `upload:/HASH/ARCHIVE//MEMBER` for a model in a ZIP archive."""

from typing import NamedTuple, Self

from sketchseek.catalog.records import FileRecord

MEMBER_SEPARATOR = "//"


class UploadPath(NamedTuple):
    archive_path: str
    """`upload:/HASH/ARCHIVE`, or "" if the model was not uploaded in an archive."""
    model_name: str
    """NAME or MEMBER."""

    @classmethod
    def from_record(cls, record: FileRecord) -> Self:
        archive_path, separator, member_name = record.path.partition(MEMBER_SEPARATOR)
        return cls(archive_path, member_name) if separator else cls("", record.path.split("/", 2)[2])

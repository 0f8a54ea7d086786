"""The keys of the store format that the storage layer itself interprets."""

import re
from collections.abc import Iterable

FORMAT_MARKER_KEY = "sketchseek.json"
MANIFESTS_PREFIX = "manifests/"
PARTS_PREFIX = "parts/"
EXAMPLES_PREFIX = "entries/"
UPLOADS_PREFIX = "uploads/"
JOBS_PREFIX = "jobs/"
ARTIFACTS_PREFIX = "artefacts/"
REPLICAS_PREFIX = "replicas/"

# The file names of the parts that cannot be recomputed.
RECORDS_FILE = "records"
ANNOTATIONS_FILE = "entries"

# Keys are matched strictly, because file managers and file synchronization tools add their own files to a store.
_MANIFEST_KEY_PATTERN = re.compile(r"manifests/(?P<version>\d{12})")
PART_KEY_PATTERN = re.compile(r"parts/(?P<name>(?P<version>\d+)-[0-9a-f]{32})\.")


def get_manifest_key(version: int) -> str:
    return f"{MANIFESTS_PREFIX}{version:012}"


def parse_manifest_versions(keys: Iterable[str]) -> set[int]:
    """Return the versions of the manifests among `keys`."""
    return {int(match["version"]) for key in keys if (match := _MANIFEST_KEY_PATTERN.fullmatch(key))}


def parse_part_version(key: str) -> int:
    """Return the manifest version for which the part at `key` was written, or 0 if `key` is not a part's."""
    return int(match["version"]) if (match := PART_KEY_PATTERN.match(key)) else 0


def is_replicated(key: str) -> bool:
    """Return whether the object at `key` is stored twice. That applies to all user data except uploads and jobs."""
    if key.startswith(PARTS_PREFIX):
        return key.endswith((f".{RECORDS_FILE}", f".{ANNOTATIONS_FILE}"))
    return key.startswith((MANIFESTS_PREFIX, EXAMPLES_PREFIX))


def get_replica_key(key: str) -> str:
    return REPLICAS_PREFIX + key

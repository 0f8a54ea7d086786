"""A recomputable value that changes over time, in a store whose objects are immutable."""

import re
from contextlib import suppress

import msgspec

from sketchseek.storage.store import Store

_SEQUENCE_KEY_PATTERN = re.compile(r".*/\d{12}")
_MAX_READ_ATTEMPTS = 3


class ReplaceableArtifact[T]:
    """Each value is stored under the next `copy_count` sequence numbers after `prefix`. The last writer wins."""

    def __init__(self, store: Store, prefix: str, value_type: type[T], copy_count: int = 1) -> None:
        self._store = store
        self._prefix = prefix
        self._value_type = value_type
        self._copy_count = copy_count
        self._last_read: tuple[str, T] | None = None

    def read_value(self) -> T | None:
        """Return the newest readable value, or None. If it has not changed, this costs one listing."""
        for _ in range(_MAX_READ_ATTEMPTS):  # A writer may delete the listed keys.
            for key in reversed(self._list_keys()):
                if (last_read := self._last_read) and last_read[0] == key:
                    return last_read[1]
                with suppress(FileNotFoundError):
                    value = msgspec.msgpack.decode(self._store.read_object(key), type=self._value_type)
                    self._last_read = key, value
                    return value
            if not self._list_keys():
                break
        return None

    def write_value(self, value: T) -> None:
        data = msgspec.msgpack.encode(value)
        previous_keys = self._list_keys()
        sequence_number = int(previous_keys[-1].removeprefix(self._prefix)) if previous_keys else 0
        written_count = 0
        while written_count < self._copy_count:
            sequence_number += 1
            written_count += self._store.create_object(f"{self._prefix}{sequence_number:012}", data)
        for key in previous_keys:
            self._store.delete_object(key)

    def _list_keys(self) -> list[str]:
        return sorted(filter(_SEQUENCE_KEY_PATTERN.fullmatch, self._store.list_keys(self._prefix)))

"""The errors of a single stored object."""

from typing import Any, override

from sketchseek.core.errors import StoreError


class CorruptObjectError(StoreError):
    """The object `key` is corrupt or missing. `problem` completes a sentence that begins with the key."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"the store is corrupt: {key} {problem}. Run `sketchseek check`")
        self.key = key
        self.problem = problem

    @override
    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.key, self.problem)


class MissingObjectError(CorruptObjectError, FileNotFoundError):
    """An object does not exist. A caller that can recompute it catches `FileNotFoundError`."""

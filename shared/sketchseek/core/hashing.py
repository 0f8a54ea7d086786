"""Short hashes and unique identifiers."""

import hashlib
import re
import secrets
import time


def compute_short_hash(data: bytes, digit_count: int) -> str:
    """Return the first `digit_count` hexadecimal digits of the SHA-256 of `data`."""
    return hashlib.sha256(data).hexdigest()[:digit_count]


def create_timestamped_id() -> str:
    """Return a unique, unguessable identifier. It begins with the time in milliseconds, so identifiers sort by age."""
    return f"{time.time_ns() // 1_000_000:012x}{secrets.token_hex(16)}"


def get_id_timestamp(identifier: str) -> float | None:
    """Return the Unix time in an identifier from `create_timestamped_id`, or None for any other string."""
    return int(identifier[:12], 16) / 1000 if re.fullmatch(r"[0-9a-f]{44}(\.\w+)?", identifier) else None

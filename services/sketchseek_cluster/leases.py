"""Leases: Redis keys that expire unless their owner renews them."""

import uuid
from contextlib import suppress
from typing import Protocol

from redis import Redis, RedisError
from redis.exceptions import LockNotOwnedError

LEASE_TIMEOUT_SECONDS = 5  # A process that has not renewed its lease for this long is considered dead.


class Lease(Protocol):
    def acquire(self) -> bool:
        """Take the lease without blocking, and return whether that succeeded."""

    def renew(self) -> bool:
        """Reset the timeout, and return False if another owner has taken the lease."""

    def release(self) -> None:
        """Stop owning the lease. Never raises: an unreleased lease expires."""


class ExclusiveLease:
    """A lease with at most one owner."""

    def __init__(self, redis: Redis, key: str) -> None:
        # The renewal thread is not the acquiring thread, so the token must not be thread-local.
        self._lock = redis.lock(key, timeout=LEASE_TIMEOUT_SECONDS, blocking=False, thread_local=False)
        self._token = uuid.uuid4().hex

    def acquire(self) -> bool:
        return bool(self._lock.acquire(token=self._token))

    def renew(self) -> bool:
        try:
            return bool(self._lock.reacquire())
        except LockNotOwnedError:
            # The key may just be missing, because it expired during an outage or Redis restarted empty.
            return self.acquire()

    def release(self) -> None:
        with suppress(RedisError):
            self._lock.release()


class SharedLease:
    """A heartbeat with any number of owners. The key exists while at least one of them is alive."""

    def __init__(self, redis: Redis, key: str) -> None:
        self._redis = redis
        self._key = key

    def acquire(self) -> bool:
        return bool(self._redis.set(self._key, "shared", ex=LEASE_TIMEOUT_SECONDS))

    def renew(self) -> bool:
        return self.acquire()

    def release(self) -> None:
        """Leave the key to expire, because it may have other owners."""

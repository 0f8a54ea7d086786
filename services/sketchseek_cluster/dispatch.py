"""Tracking of the models that are in flight between the ingestion queues."""

import time
from collections.abc import Sequence

from sketchseek_cluster.broker import Broker, build_redis_key, translate_redis_errors

# A sorted set of the content hashes in flight, scored by dispatch time.
_DISPATCHED_KEY = build_redis_key("dispatched")
# The latest dispatch time in the most recently published batch.
_WATERMARK_KEY = build_redis_key("watermark")
# A set of the content hashes whose classic features failed. Those models stay searchable by the default method.
_CLASSIC_FAILURES_KEY = build_redis_key("classic-failures")


class DispatchTracker:
    """Records which models the scheduler has enqueued. Losing this state only causes them to be enqueued again."""

    def __init__(self, broker: Broker) -> None:
        self._redis = broker.redis

    def find_undispatched(self, content_hashes: Sequence[str]) -> list[str]:
        """Return those of `content_hashes` that are not in flight, in the same order."""
        if not content_hashes:
            return []
        with translate_redis_errors():
            dispatch_times = self._redis.zmscore(_DISPATCHED_KEY, content_hashes)
        pairs = zip(content_hashes, dispatch_times, strict=True)
        return [content_hash for content_hash, dispatch_time in pairs if not dispatch_time]

    def list_dispatched(self, max_dispatch_time: float) -> list[str]:
        """Return the content hashes in flight that were dispatched at or before the Unix time `max_dispatch_time`."""
        with translate_redis_errors():
            return [member.decode() for member in self._redis.zrangebyscore(_DISPATCHED_KEY, 0, max_dispatch_time)]

    def mark_dispatched(self, content_hash: str) -> None:
        with translate_redis_errors():
            self._redis.zadd(_DISPATCHED_KEY, {content_hash: time.time()})

    def clear_dispatched(self, *content_hashes: str) -> None:
        """Mark models as no longer in flight. The scheduler dispatches those that are still pending again."""
        with translate_redis_errors():
            self._redis.zrem(_DISPATCHED_KEY, *content_hashes)

    def mark_published(self, content_hashes: Sequence[str]) -> None:
        """Set the watermark to the latest dispatch time of the non-empty `content_hashes`, and clear them."""
        with translate_redis_errors():
            dispatch_times = self._redis.zmscore(_DISPATCHED_KEY, content_hashes)
            self._redis.set(_WATERMARK_KEY, max(dispatch_time or 0 for dispatch_time in dispatch_times))
        self.clear_dispatched(*content_hashes)

    def get_watermark(self) -> float:
        with translate_redis_errors():
            return float(self._redis.get(_WATERMARK_KEY) or 0)

    def mark_classic_failure(self, content_hash: str) -> None:
        with translate_redis_errors():
            self._redis.sadd(_CLASSIC_FAILURES_KEY, content_hash)

    def get_classic_failures(self) -> set[str]:
        with translate_redis_errors():
            return {member.decode() for member in self._redis.smembers(_CLASSIC_FAILURES_KEY)}

"""Access to Celery and Redis.

Redis holds only recoverable state, such as queues and leases. The store is the source of truth.
"""

import os
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from celery import Celery
from kombu.exceptions import OperationalError
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from sketchseek.core.errors import SetupError, UnavailableError
from sketchseek_cluster.leases import LEASE_TIMEOUT_SECONDS, ExclusiveLease, Lease, SharedLease

# One queue per service, so that a query never waits behind ingestion.
QUEUE_NAMES = ("render", "features", "ranking", "semantic", "query")

_SOCKET_TIMEOUT_SECONDS = 3
_RENEWAL_INTERVAL_SECONDS = 1


def build_redis_key(*components: str) -> str:
    return ":".join(("sketchseek", *components))


_NOTIFICATION_KEY = build_redis_key("scheduler-notification")


class Broker:
    """A connection to the Redis server in SKETCHSEEK_REDIS. Methods raise `UnavailableError` if it is unreachable."""

    def __init__(self) -> None:
        url = os.environ.get("SKETCHSEEK_REDIS")
        if not url:
            raise SetupError("a service requires SKETCHSEEK_REDIS, such as redis://:PASSWORD@HOST:6379")
        timeouts = {"socket_connect_timeout": _SOCKET_TIMEOUT_SECONDS, "socket_timeout": _SOCKET_TIMEOUT_SECONDS}
        self.redis: Any = Redis.from_url(url, retry=Retry(NoBackoff(), 0), **timeouts)
        self.celery = Celery("sketchseek", broker=url, set_as_current=False)
        self.celery.conf.update(
            broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED} if url.startswith("rediss:") else False,
            accept_content=["json"],
            task_ignore_result=True,
            task_publish_retry_policy={"max_retries": 1, "interval_start": 0, "interval_step": 0},
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            broker_pool_limit=32,
            # A dead worker's tasks are redelivered within 20 seconds. A long-running task is redelivered too, and the
            # duplicate returns at once because the task's lease is taken.
            broker_transport_options={
                "visibility_timeout": 15,
                "unacked_restore_interval": 2,
                "unacked_restore_throttle": 1,
                # If the Redis host disappears, its connections are never closed.
                "health_check_interval": LEASE_TIMEOUT_SECONDS,
                **timeouts,
            },
            worker_enable_remote_control=False,
            worker_hijack_root_logger=False,
            worker_redirect_stdouts=False,
            worker_cancel_long_running_tasks_on_connection_loss=False,
        )
        self._owned_leases: dict[str, Lease] = {}
        self._renewal_thread = threading.Thread(target=self._renew_leases, daemon=True)
        # Prevents a renewal from recreating a lease that has just been released.
        self._renewal_lock = threading.Lock()

    def send_task(self, queue_name: str, task_name: str, **arguments: str) -> None:
        """Enqueue a task. `arguments` are identifiers and keys, never files or arrays."""
        with translate_redis_errors():
            self.redis.ping()  # Fails immediately if Redis is down, whereas kombu would block.
            self.celery.send_task(task_name, kwargs=arguments, queue=queue_name)

    def count_queued_messages(self, *queue_names: str) -> int:
        with translate_redis_errors():
            return sum(self.redis.llen(queue_name) for queue_name in queue_names)

    def notify_scheduler(self) -> None:
        """Wake the scheduler for a new job. Errors are ignored, because the scheduler also polls."""
        with suppress(RedisError):
            self.redis.pipeline().lpush(_NOTIFICATION_KEY, 1).ltrim(_NOTIFICATION_KEY, 0, 0).execute()

    def wait_for_notification(self, timeout_seconds: float) -> None:
        with translate_redis_errors():
            self.redis.blpop([_NOTIFICATION_KEY], timeout_seconds)

    def increment_counter(self, key: str, expiry_seconds: int) -> int:
        """Increment the counter at `key`, reset its expiry, and return the new count."""
        with translate_redis_errors():
            count, _ = self.redis.pipeline().incr(key).expire(key, expiry_seconds).execute()
        return int(count)

    def is_leased(self, lease_name: str) -> bool:
        """Return whether any process owns the lease."""
        with translate_redis_errors():
            return bool(self.redis.exists(build_redis_key("lease", lease_name)))

    def has_lease(self, lease_name: str) -> bool:
        """Return whether this process still owns the lease. Another process can take it after Redis is emptied."""
        return lease_name in self._owned_leases

    @contextmanager
    def acquire_lease(self, lease_name: str, is_shared: bool = False) -> Iterator[bool]:
        """Try to take a lease and yield whether that succeeded. A background thread renews it until the block exits.

        A lease avoids duplicate work, but does not guarantee mutual exclusion: after Redis is emptied, there can be two
        owners. All leased work must therefore be idempotent.
        """
        with self._renewal_lock:
            if not self._renewal_thread.ident:
                self._renewal_thread.start()
        key = build_redis_key("lease", lease_name)
        lease = SharedLease(self.redis, key) if is_shared else ExclusiveLease(self.redis, key)
        with translate_redis_errors():
            is_acquired = lease.acquire()
        if not is_acquired:
            yield False
            return
        self._owned_leases[lease_name] = lease
        try:
            yield True
        finally:
            with self._renewal_lock:
                is_owned = self._owned_leases.pop(lease_name, None) is not None
            if is_owned:
                lease.release()

    def _renew_leases(self) -> None:
        while True:
            time.sleep(_RENEWAL_INTERVAL_SECONDS)
            with suppress(RedisError):
                for lease_name in list(self._owned_leases):
                    with self._renewal_lock:
                        lease = self._owned_leases.get(lease_name)
                        if lease and not lease.renew():
                            del self._owned_leases[lease_name]


@contextmanager
def translate_redis_errors() -> Iterator[None]:
    try:
        yield
    except (RedisError, OperationalError) as error:
        raise UnavailableError(f"Redis cannot be reached: {error}") from error

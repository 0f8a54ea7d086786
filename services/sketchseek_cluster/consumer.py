"""Adjustments to Celery and kombu that make a worker consume again as soon as Redis is back."""

import logging
from typing import Any

from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown
from kombu.transport import redis, virtual

_logger = logging.getLogger(__name__)


class ReconnectingConsumer(Consumer):  # type: ignore[misc]
    def ensure_connected(self, connection: Any) -> Any:
        """Retry every second. Celery's default backoff grows to 30 seconds, and searches would wait that long."""
        return connection.ensure_connection(
            lambda error, _: _logger.warning("Redis cannot be reached: %s", error),
            interval_start=1,
            interval_step=0,
            callback=maybe_shutdown,
        )


class _SlotReleasingQoS(redis.QoS):
    def ack(self, delivery_tag: str) -> None:
        try:
            redis.QoS.ack(self, delivery_tag)
        finally:
            virtual.QoS.ack(self, delivery_tag)


def patch_kombu_qos() -> None:
    """Make a finished task release its prefetch slot even if its acknowledgment does not reach Redis.

    kombu keeps the slot of a message whose acknowledgment fails. A worker at its prefetch limit does not poll Redis, so
    it would never detect that it must reconnect. The patch is process-wide, and pyproject.toml bounds kombu's version
    because of it.
    """
    redis.Channel.QoS = _SlotReleasingQoS

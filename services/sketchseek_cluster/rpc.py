"""Synchronous execution of library operations on workers, through Redis.

The caller writes the encoded operation to a request key, enqueues a task with the call's ID, and blocks on a response
list. A worker claims the call by deleting the request key, and owns the call's lease until it has responded.
"""

import time
from contextlib import suppress

import msgspec

from sketchseek.api.backend import Operation, QueryBackend
from sketchseek.api.operations import decode_operation
from sketchseek.core.errors import ERROR_TYPES, SketchseekError, UnavailableError, get_error_type
from sketchseek.core.hashing import create_timestamped_id
from sketchseek.core.progress import ProgressCallback, ignore_progress
from sketchseek.core.serialization import decode_json, encode_json
from sketchseek.storage.store import Store
from sketchseek_cluster import task_names
from sketchseek_cluster.broker import Broker, build_redis_key, translate_redis_errors

_CLAIM_TIMEOUT_SECONDS = 30  # How long a call may wait for a worker to claim it.
_MAX_INLINE_PAYLOAD_BYTES = 1 << 20  # Larger requests go through the store, to bound Redis's memory.
_ERROR_PREFIX = b"!"  # Marks an error response. No JSON value begins with it.


class WorkerLostError(UnavailableError):
    """The worker that claimed a call died before it responded."""


class _ErrorResponse(msgspec.Struct):
    type: str
    """A key of `ERROR_TYPES`, or "" for an unexpected exception."""
    detail: str


class RpcBackend:
    """A `QueryBackend` that sends each operation to a worker of its `worker_role`.

    The calling process loads neither the encoder, nor WordNet, nor any features.
    """

    def __init__(self, broker: Broker, store: Store) -> None:
        self._broker = broker
        self._store = store

    def execute[T](self, operation: Operation[T], progress: ProgressCallback = ignore_progress) -> T:
        """Return the result of `operation`, or raise the worker's error. `progress` is never called.

        Raises `UnavailableError` within seconds if no worker of the role is running, or if the claiming worker dies.
        """
        role = operation.worker_role
        call_id = create_timestamped_id()
        payload = encode_json(operation)
        if not self._broker.is_leased(role):
            raise UnavailableError(f"no {role} worker is running")
        if len(payload) > _MAX_INLINE_PAYLOAD_BYTES:
            self._store.create_object(_get_payload_store_key(call_id), payload)
            payload = b""
        with translate_redis_errors():
            self._broker.redis.set(_get_request_key(call_id), payload, ex=_CLAIM_TIMEOUT_SECONDS + 5)
            # The operation's name is only for the worker's log.
            self._broker.send_task(role, task_names.HANDLE_CALL, call_id=call_id, operation=type(operation).__name__)
            response = self._wait_for_response(role, call_id)
        if response.startswith(_ERROR_PREFIX):
            error = decode_json(response.removeprefix(_ERROR_PREFIX), _ErrorResponse)
            raise ERROR_TYPES.get(error.type, RuntimeError)(error.detail)
        result: T = decode_json(response, operation.result_type)
        return result

    def _wait_for_response(self, role: str, call_id: str) -> bytes:
        redis = self._broker.redis
        request_key = _get_request_key(call_id)
        response_key = _get_response_key(call_id)
        deadline = time.monotonic() + _CLAIM_TIMEOUT_SECONDS
        while not (popped := redis.blpop([response_key], 1)):
            if redis.exists(request_key):
                if not self._broker.is_leased(role) or time.monotonic() > deadline:
                    redis.delete(request_key)
                    raise UnavailableError(f"no {role} worker accepted the request")
            elif not self._broker.is_leased(_get_call_lease_name(call_id)) and not redis.exists(response_key):
                raise WorkerLostError(f"the {role} worker stopped before it responded")
        response: bytes = popped[1]
        return response


def handle_call(broker: Broker, store: Store, backend: QueryBackend, call_id: str) -> None:
    """Claim the call that `RpcBackend.execute` sent as `call_id`, execute it on `backend`, and respond."""
    with translate_redis_errors(), broker.acquire_lease(_get_call_lease_name(call_id)):
        inline_payload = broker.redis.getdel(_get_request_key(call_id))
        if inline_payload is None:
            return  # The caller has timed out.
        # Sent if an unexpected exception propagates.
        response = _encode_error("", "a worker raised an unexpected exception: see the worker's log")
        try:
            payload = inline_payload or store.read_object(_get_payload_store_key(call_id))
            response = encode_json(backend.execute(decode_operation(payload)))
        except SketchseekError as error:
            response = _encode_error(get_error_type(error), str(error))
        finally:
            response_key = _get_response_key(call_id)
            broker.redis.pipeline().rpush(response_key, response).expire(response_key, _CLAIM_TIMEOUT_SECONDS).execute()
    if not inline_payload:
        with suppress(UnavailableError):
            store.delete_object(_get_payload_store_key(call_id))


def _encode_error(error_type: str, detail: str) -> bytes:
    return _ERROR_PREFIX + encode_json(_ErrorResponse(error_type, detail))


def _get_request_key(call_id: str) -> str:
    return build_redis_key("request", call_id)


def _get_response_key(call_id: str) -> str:
    return build_redis_key("response", call_id)


def _get_call_lease_name(call_id: str) -> str:
    return f"call:{call_id}"


def _get_payload_store_key(call_id: str) -> str:
    """Return a key under the jobs' working prefix, so that job expiry deletes an orphaned payload."""
    return f"jobs/work/{call_id}/call"

"""A store in an S3 bucket, on MinIO or any other server that supports conditional PUT requests."""

import errno
import io
import logging
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import timedelta
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any, override
from urllib.parse import urlsplit

import certifi
import urllib3
from minio import Minio
from minio.error import InvalidResponseError, S3Error, ServerError

from sketchseek.core.errors import InputError, SetupError, UnavailableError
from sketchseek.core.files import PRIVATE_FILE_MODE, create_private_directory
from sketchseek.core.hashing import compute_short_hash
from sketchseek.storage.layout import FORMAT_MARKER_KEY, PARTS_PREFIX
from sketchseek.storage.marker import CURRENT_MARKER
from sketchseek.storage.store import Store

# Both limit inactivity, not the transfer time. They are short so that a caller detects an outage promptly and retries.
_CONNECT_TIMEOUT_SECONDS = 2
_READ_TIMEOUT_SECONDS = 5
# How long a PUT may wait for concurrent PUTs of the same key. SeaweedFS admits a few at a time, with a backoff that
# starts at 2 s. Every request reads before it writes, so it still detects an outage within the read timeout.
_WRITE_TIMEOUT_SECONDS = 60
_MIN_WRITE_BYTES_PER_SECOND = 1e7  # Extends the write timeout for a large value.
_MAX_PUT_ATTEMPTS = 6

_CACHE_CLEANUP_INTERVAL_SECONDS = 60
_CACHE_RETENTION_SECONDS = 300  # How long a cached file stays after its last use, unless it is an existing part.

_NOT_FOUND_CODES = ("NoSuchKey", "NoSuchBucket", "ResourceNotFound")
_ACCESS_DENIED_CODES = ("AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "AuthorizationHeaderMalformed")

# urllib3's retry warning would leak a presigned URL into the log.
logging.getLogger("urllib3.connectionpool").addFilter(lambda record: "X-Amz-Signature" not in record.getMessage())


class _DroppedConnectionRetry(urllib3.Retry):
    """Retries a request only if the server dropped a keep-alive connection, as it does after rejecting a PUT."""

    @override
    def increment(self, *args: Any, **kwargs: Any) -> Any:
        if (error := kwargs.get("error")) and not isinstance(error, urllib3.exceptions.ProtocolError):
            raise error
        return super().increment(*args, **kwargs)


class S3Store(Store):
    """A `Store` in the bucket at `url`. The constructor sends no request."""

    def __init__(self, url: str, cache_directory: Path) -> None:
        super().__init__(BucketBackend(url, cache_directory))
        self._cache_directory = cache_directory

    @override
    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle to one instance per process, so that a worker reuses its connections across tasks."""
        return _get_shared_store, (str(self), self._cache_directory)

    @override
    def _verify_backend(self) -> None:
        # The first request restores a lost marker. A server that supports conditional PUT rejects the second.
        if all(self.backend.create(FORMAT_MARKER_KEY, CURRENT_MARKER) for _ in range(2)):
            raise SetupError(f"{self} ignores If-None-Match, so concurrent writers would overwrite each other")


class BucketBackend:
    """A `StorageBackend` in the bucket at `url`, which has the form `http[s]://HOST/BUCKET`.

    The credentials come from the standard AWS environment variables. `get_local_path` downloads objects to a
    private subdirectory of `cache_directory`.
    """

    def __init__(self, url: str, cache_directory: Path) -> None:
        self.url = url.rstrip("/")
        self._bucket_cache_directory = get_bucket_cache_directory(self.url, cache_directory)
        url_parts = urlsplit(self.url)
        self._bucket_name = url_parts.path.removeprefix("/")
        is_bucket_name = bool(self._bucket_name) and "/" not in self._bucket_name
        if url_parts.scheme not in ("http", "https") or not is_bucket_name or "@" in url_parts.netloc:
            # The message omits the URL, which may contain a password.
            raise InputError("the bucket URL must be http://HOST/BUCKET or https://HOST/BUCKET")
        access_key = os.environ.get("AWS_ACCESS_KEY_ID")
        secret_key = os.environ.get("AWS_SECRET_ACCESS_KEY")
        if not (access_key and secret_key):
            raise SetupError("a bucket requires the environment variables AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        self._http_pool = urllib3.PoolManager(
            maxsize=32,
            blocksize=1 << 20,
            timeout=urllib3.Timeout(connect=_CONNECT_TIMEOUT_SECONDS, read=_READ_TIMEOUT_SECONDS),
            retries=_DroppedConnectionRetry(2, redirect=0, raise_on_redirect=False, respect_retry_after_header=False),
            ca_certs=os.environ.get("SSL_CERT_FILE") or certifi.where(),
        )
        with self._translate_errors(""):
            self._client = Minio(
                url_parts.netloc,
                access_key,
                secret_key,
                secure=url_parts.scheme == "https",
                region=os.environ.get("AWS_REGION") or "us-east-1",
                http_client=self._http_pool,
            )
        self._has_found_bucket = False
        self._last_cleanup_time = 0.0

    @override
    def __str__(self) -> str:
        return self.url

    def create(self, key: str, data: bytes) -> bool:
        return self._put_conditionally(key, data, {"If-None-Match": "*"})

    def replace(self, key: str, data: bytes) -> None:
        with suppress(FileNotFoundError):
            with self._translate_errors(key):
                etag = self._client.stat_object(self._bucket_name, key).etag
            self._put_conditionally(key, data, {"If-Match": f'"{etag}"'})

    def read(self, key: str) -> bytes:
        with self._translate_errors(key), self._client.get_object(self._bucket_name, key) as response:
            self._has_found_bucket = True
            try:
                return response.read()
            finally:
                response.release_conn()

    def exists(self, key: str) -> bool:
        with suppress(FileNotFoundError), self._translate_errors(key):
            return bool(self._client.stat_object(self._bucket_name, key))
        return False

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError), self._translate_errors(key):
            self._client.remove_object(self._bucket_name, key)
        self.evict_cached_file(key)

    def list_keys(self, prefix: str) -> Iterator[str]:
        with suppress(FileNotFoundError), self._translate_errors(prefix):
            for item in self._client.list_objects(self._bucket_name, prefix, recursive=True):
                self._has_found_bucket = True
                yield str(item.object_name)

    def get_local_path(self, key: str) -> Path:
        cached_path = self._bucket_cache_directory / key
        self.restrict_permissions()
        if not cached_path.exists():
            if time.monotonic() > self._last_cleanup_time + _CACHE_CLEANUP_INTERVAL_SECONDS:
                self._last_cleanup_time = time.monotonic()
                self.remove_temporary_files()
            create_private_directory(self._bucket_cache_directory)
            temporary_path = cached_path.with_name(f".{uuid.uuid4().hex}")
            with self._translate_errors(key):
                self._client.fget_object(self._bucket_name, key, str(temporary_path))
            temporary_path.chmod(PRIVATE_FILE_MODE)
            # Unlike a rename, a hard link never replaces a file that another process has mapped in the meantime.
            with suppress(FileExistsError):
                cached_path.hardlink_to(temporary_path)
            temporary_path.unlink()
        # The modification time must not change: it identifies the file whose blocks have been verified.
        os.utime(cached_path, ns=(time.time_ns(), cached_path.stat().st_mtime_ns))
        return cached_path

    def evict_cached_file(self, key: str) -> None:
        with suppress(OSError):
            (self._bucket_cache_directory / key).unlink()

    def remove_temporary_files(self) -> None:
        """Evict stale files from the local cache. A PUT is atomic, so the bucket has no temporary objects.

        A process that has an evicted file open can still read it.
        """
        part_paths = {self._bucket_cache_directory / key for key in self.list_keys(PARTS_PREFIX)}
        for cached_path in set(self._bucket_cache_directory.glob("*/*")) - part_paths:
            with suppress(FileNotFoundError, PermissionError):
                file_stat = cached_path.stat()
                if max(file_stat.st_atime, file_stat.st_mtime) < time.time() - _CACHE_RETENTION_SECONDS:
                    cached_path.unlink()

    def create_root(self) -> bool:
        with self._translate_errors(""):
            if not self._client.bucket_exists(self._bucket_name):
                # Either another service has just created the bucket, or the next request reports the error.
                with suppress(S3Error):
                    self._client.make_bucket(self._bucket_name)
            return not any(self._client.list_objects(self._bucket_name))

    def restrict_permissions(self) -> None:
        if self._bucket_cache_directory.exists():
            create_private_directory(self._bucket_cache_directory)

    def lock_migration(self) -> AbstractContextManager[object]:
        return nullcontext()

    def _put_conditionally(self, key: str, value: bytes, condition: dict[str, str]) -> bool:
        """Return whether `condition` held. The URL is presigned, because `put_object` cannot send a condition."""
        headers = {**condition, "Content-Length": str(len(value))}
        timeout_seconds = _WRITE_TIMEOUT_SECONDS + len(value) / _MIN_WRITE_BYTES_PER_SECOND
        timeout = urllib3.Timeout(connect=_CONNECT_TIMEOUT_SECONDS, read=timeout_seconds)
        for attempt in range(_MAX_PUT_ATTEMPTS):
            with self._translate_errors(key):
                url = self._client.presigned_put_object(self._bucket_name, key, timedelta(minutes=15))
                response = self._http_pool.request("PUT", url, body=io.BytesIO(value), headers=headers, timeout=timeout)
            if response.status in (HTTPStatus.OK, HTTPStatus.PRECONDITION_FAILED):
                return response.status == HTTPStatus.OK
            if response.status == HTTPStatus.NOT_FOUND and "If-Match" in condition:
                return False
            # A conflict means that a concurrent PUT of this key is in progress, and that PUT may still fail.
            if response.status != HTTPStatus.CONFLICT:
                break
            time.sleep(0.02 * 2**attempt)
        error_type = SetupError if response.status == HTTPStatus.FORBIDDEN else UnavailableError
        raise error_type(f"the object store at {self.url} rejected a write with status {response.status}")

    @contextmanager
    def _translate_errors(self, key: str) -> Iterator[None]:
        """Convert the client's exceptions to `FileNotFoundError` and sketchseek's error types."""
        try:
            yield
        except S3Error as error:
            # A bucket that disappears has lost its volume, and must not be treated as an empty library.
            is_bucket_lost = error.code == "NoSuchBucket" and self._has_found_bucket
            if error.code in _NOT_FOUND_CODES and not is_bucket_lost:
                raise FileNotFoundError(errno.ENOENT, "No such object", f"{self.url}/{key}") from None
            error_type = SetupError if error.code in _ACCESS_DENIED_CODES else UnavailableError
            raise error_type(f"the object store at {self.url} returned {error.code}: {error.message}") from None
        except (urllib3.exceptions.HTTPError, ServerError, InvalidResponseError) as error:
            # Report only the exception type: urllib3's message would leak a presigned URL.
            reason = type(getattr(error, "reason", None) or error).__name__
            raise UnavailableError(f"the object store at {self.url} cannot be reached ({reason})") from None
        except ValueError as error:
            raise InputError(f"{self.url} is not a valid bucket URL: {error}") from error


def get_bucket_cache_directory(url: str, cache_directory: Path) -> Path:
    """Return the subdirectory of `cache_directory` for the objects downloaded from the bucket at `url`."""
    return cache_directory / "buckets" / compute_short_hash(url.encode(), 12)


@cache
def _get_shared_store(url: str, cache_directory: Path) -> S3Store:
    return S3Store(url, cache_directory)

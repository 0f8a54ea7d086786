"""Selection of the store implementation from the settings."""

from sketchseek.core.settings import Settings
from sketchseek.storage.store import LocalStore, Store


def open_store(settings: Settings) -> Store:
    """Open the S3 bucket `settings.bucket` if it is set, and otherwise the directory `settings.data`."""
    if not settings.bucket:
        return LocalStore(settings.data)
    from sketchseek.storage.s3 import S3Store  # The minio client is slow to import.

    return S3Store(settings.bucket, settings.cache)

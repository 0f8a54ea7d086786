import errno
import time

import pytest

from sketchseek import InputError, SetupError
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.writer import SnapshotWriter
from sketchseek.core.memory import translate_memory_errors
from sketchseek.indexing.failures import TransientError, publish_failures, retry_due_failures


def test_only_transient_failures_are_retried_with_growing_delays(catalog):
    records = [FileRecord(name, name.encode(), name) for name in ("invalid", "large")]
    catalog.publish_snapshot(lambda snapshot: SnapshotWriter(snapshot).build_updated_manifest(records))
    publish_failures(catalog, {"invalid": InputError("the file has no faces")})
    for delay_seconds in (60, 240, 960, 3840, 15360, 61440, 86400, 86400):
        start_time = time.time()
        publish_failures(catalog, {"large": TransientError("out of memory")})
        version = catalog.get_latest_version()
        retry_due_failures(catalog, start_time + delay_seconds - 1)
        assert catalog.get_latest_version() == version
        retry_due_failures(catalog, time.time() + delay_seconds)
        assert list(catalog.get_latest_snapshot().records_by_hash) == ["large"]


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        OSError(errno.ENOMEM, "?"),
        RuntimeError("std::bad_alloc"),
        RuntimeError("can't start new thread"),
        ImportError("libopenvino.so: failed to map segment from shared object"),
    ],
)
def test_allocation_failure_is_reported_as_low_memory(error):
    with pytest.raises(SetupError, match="out of memory"), translate_memory_errors():
        raise error


def test_other_errors_are_not_reported_as_low_memory():
    with pytest.raises(RuntimeError), translate_memory_errors():
        raise RuntimeError("a bug")

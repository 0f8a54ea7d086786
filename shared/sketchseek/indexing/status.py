"""Counts of a library's files by indexing state."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.results import Skipped, Status
from sketchseek.indexing.plan import plan_indexing


@lru_cache(maxsize=1)
def get_status(snapshot: Snapshot, store_location: str) -> Status:
    plan = plan_indexing(snapshot)
    models, labels = snapshot.records_by_hash, snapshot.annotations.labels
    searchable_hashes = plan.embedded_hashes or plan.classic_hashes
    unsupported_counts = Counter(
        record.unsupported_extension
        for record in snapshot.records.values()
        if record.unsupported_extension and not record.is_missing
    )

    def count_files(content_hashes: Iterable[str]) -> int:
        return sum(len(models[content_hash]) for content_hash in content_hashes)

    return Status(
        data=store_location,
        version=snapshot.version,
        folders=[str(directory) for directory in snapshot.directories],
        models=count_files(searchable_hashes),
        pending=count_files(models.keys() - searchable_hashes),
        rough=count_files(plan.embedded_hashes - snapshot.full_hashes),
        hidden=sum(record.is_hidden for record in snapshot.present_records),
        classic=count_files(plan.classic_hashes),
        labelled=sum(record.is_usable and record.id in labels for record in snapshot.present_records),
        examples=len(snapshot.annotations.examples),
        skipped=list_skipped_files(snapshot),
        unread=dict(unsupported_counts.most_common()),
    )


def list_skipped_files(snapshot: Snapshot) -> list[Skipped]:
    """Return the files that could not be read or processed, with the reasons, in order of path."""
    return sorted(
        Skipped(record.path, record.error) for record in snapshot.present_records if record.is_listed and record.error
    )

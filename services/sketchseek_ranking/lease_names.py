"""The leases through which ranking workers coordinate."""

SCHEDULER = "scheduler"  # Exclusive: owned by the worker that runs the scheduler.
MAINTENANCE = "maintenance"  # Exclusive: owned while maintenance runs.
PUBLISHING = "publishing"  # Shared: owned while a batch of models is being published.


def get_search_lease_name(job_id: str) -> str:
    """Return the name of the exclusive lease that is owned while a search job runs."""
    return f"search:{job_id}"

"""Search a directory of 3D models by sketch, text, photo or mesh."""

from typing import TYPE_CHECKING

from sketchseek.api.library import Library
from sketchseek.core.errors import (
    BusyError,
    InputError,
    NotFoundError,
    SetupError,
    SketchError,
    SketchseekError,
    StoreError,
    UnavailableError,
)
from sketchseek.core.method_configs import Cdmr, Semantic
from sketchseek.core.results import (
    Answer,
    Branch,
    Duplicates,
    Model,
    Outcome,
    Page,
    Placement,
    Report,
    Result,
    Segmentation,
    Skipped,
    Status,
)
from sketchseek.search.filters import Filter

if TYPE_CHECKING:
    from sketchseek.api.remote import Remote
else:

    def __getattr__(name: str) -> type[Remote]:
        """Import `Remote` at its first use, which most commands never reach."""
        if name != "Remote":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from sketchseek.api.remote import Remote

        return Remote


__version__ = "0.1.0"

__all__ = [
    "Answer",
    "Branch",
    "BusyError",
    "Cdmr",
    "Duplicates",
    "Filter",
    "InputError",
    "Library",
    "Model",
    "NotFoundError",
    "Outcome",
    "Page",
    "Placement",
    "Remote",
    "Report",
    "Result",
    "Segmentation",
    "Semantic",
    "SetupError",
    "SketchError",
    "SketchseekError",
    "Skipped",
    "Status",
    "StoreError",
    "UnavailableError",
]

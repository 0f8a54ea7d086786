"""Settings. Keyword arguments and flags take precedence over `SKETCHSEEK_*` variables, and those over the defaults."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, field
from platformdirs import user_cache_path, user_data_path

from sketchseek.core.errors import InputError

Device = Literal["auto", "cpu", "gpu"]
Precision = Literal["auto", "int8", "bfloat16", "float32"]
Renderer = Literal["numba", "pyrender"]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Each field is also a keyword of `Library`, a command-line flag and an environment variable."""

    data: Annotated[Path, Meta(description="the directory that contains the index")] = field(
        default_factory=lambda: user_data_path("sketchseek", appauthor=False) / "library"
    )
    bucket: Annotated[str, Meta(description="http://HOST/BUCKET, to store the index in S3 instead")] = ""
    cache: Annotated[Path, Meta(description="the directory for the compiled encoder and the demo")] = field(
        default_factory=lambda: user_cache_path("sketchseek", appauthor=False)
    )
    encoder: Annotated[Path | None, Meta(description="a directory with the encoder's files, for offline use")] = None
    part_model: Annotated[Path | None, Meta(description="a file from `train-parts`, instead of the default")] = None
    device: Annotated[Device, Meta(description="the device that runs the encoder")] = "auto"
    precision: Annotated[Precision, Meta(description="the encoder's data type; auto is this CPU's fastest")] = "auto"
    renderer: Annotated[Renderer, Meta(description="the rendering back end; pyrender needs its extra and EGL")] = (
        "numba"
    )
    cores: Annotated[int, Meta(ge=0, description="the number of cores to use; 0 is all")] = 0

    @classmethod
    def load(cls, **overrides: object) -> Self:
        """Validate `overrides`, and take the fields that are missing or None from the environment or the defaults."""
        values: dict[str, object] = {
            name: value for name in cls.__struct_fields__ if (value := os.environ.get(get_variable_name(name)))
        }
        if overrides.get("data"):
            values.pop("bucket", None)
        values |= {name: value for name, value in overrides.items() if value is not None}
        try:
            return msgspec.convert(values, cls, strict=False, dec_hook=_decode_path)
        except msgspec.ValidationError as error:
            raise InputError(f"invalid setting: {str(error).replace('$.', '')}") from error

    @property
    def store_location(self) -> str:
        """The URL of the bucket, or else the path of the data directory."""
        return self.bucket or str(self.data)

    @property
    def worker_count(self) -> int:
        """The number of threads or processes to run in parallel."""
        from loky import cpu_count  # Unlike os.cpu_count, it honors CPU affinity and a container's quota.

        return self.cores or int(cpu_count())


def get_variable_name(setting_name: str) -> str:
    """Return the name of the environment variable for a field of `Settings`."""
    return f"SKETCHSEEK_{setting_name.upper()}"


def _decode_path(_: type, value: Any) -> Path:
    return Path(value).expanduser().absolute()

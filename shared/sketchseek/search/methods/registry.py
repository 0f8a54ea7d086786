"""The search methods by name. A method's module is imported when the method is first created."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from sketchseek.core.errors import InputError
from sketchseek.core.method_configs import Cdmr, MethodConfig, Semantic
from sketchseek.search.worker_roles import WorkerRole

if TYPE_CHECKING:
    from sketchseek.indexing.runtime import Runtime
    from sketchseek.search.methods.base import SearchMethod
    from sketchseek.search.snapshot_reader import SnapshotReader


@dataclass(frozen=True)
class MethodSpec:
    create_method: Callable[[Any, SnapshotReader, Runtime], SearchMethod[Any]]
    """Called with an instance of `config_type`, or with the method's name if that is None."""
    uses_encoder: bool
    """Whether the method ranks the encoder's features, and not the classic ones."""
    config_type: type[Cdmr | Semantic] | None = None
    worker_role: WorkerRole = "query"


def _create_hybrid(config: str, reader: SnapshotReader, runtime: Runtime) -> SearchMethod[Any]:
    from sketchseek.search.methods.hybrid import HybridMethod

    return HybridMethod(reader.embedding_index, runtime)


def _create_semantic(config: Semantic, reader: SnapshotReader, runtime: Runtime) -> SearchMethod[Any]:
    from sketchseek.search.methods.semantic import SemanticMethod

    return SemanticMethod(reader.embedding_index, runtime, config)


def _create_classic(
    config: Literal["galif", "dsift"] | Cdmr, reader: SnapshotReader, runtime: Runtime
) -> SearchMethod[Any]:
    from sketchseek.search.methods.classic import ClassicMethod

    return ClassicMethod(reader.snapshot, runtime, config)


METHODS = {
    "hybrid": MethodSpec(_create_hybrid, uses_encoder=True),
    "semantic": MethodSpec(_create_semantic, uses_encoder=True, config_type=Semantic, worker_role="semantic"),
    "galif": MethodSpec(_create_classic, uses_encoder=False),
    "cdmr": MethodSpec(_create_classic, uses_encoder=False, config_type=Cdmr),
    "dsift": MethodSpec(_create_classic, uses_encoder=False),
}


def parse_method(method: MethodConfig, parameters: str = "{}") -> MethodConfig:
    """Validate a method's configuration, or build one from the method's name and its `parameters` as JSON."""
    config_type = get_method_spec(method).config_type
    if isinstance(method, str) and config_type:
        try:
            return msgspec.json.decode(parameters, type=config_type)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InputError(f"the parameters of {method} are invalid: {str(error).replace('$.', '')}") from error
    if parameters.strip() not in ("", "{}"):
        raise InputError(f"{method} has no parameters, but was given {parameters}")
    return method


def get_method_name(config: MethodConfig) -> str:
    for name, spec in METHODS.items():
        if config == name or type(config) is spec.config_type:
            return name
    raise InputError(f"the method must be one of {', '.join(METHODS)}, not {config}")


def get_method_spec(config: MethodConfig) -> MethodSpec:
    return METHODS[get_method_name(config)]


def create_method(config: MethodConfig, reader: SnapshotReader, runtime: Runtime) -> SearchMethod[Any]:
    return get_method_spec(config).create_method(config, reader, runtime)

"""Errors that a user can act on. Their messages name the cause and are shown unchanged."""


class SketchseekError(Exception):
    """The base of every error that sketchseek raises deliberately."""


class InputError(SketchseekError):
    """A file, query or setting is invalid."""


class SketchError(InputError):
    """A sketch is invalid, independently of the rest of its query."""


class NotFoundError(InputError):
    """The model, example or job does not exist."""


class StoreError(SketchseekError):
    """The library's store is corrupt, incompatible or not writable."""


class SetupError(SketchseekError):
    """A dependency, such as the encoder's weights or an optional package, is missing."""


class UnavailableError(SketchseekError):
    """A server is unreachable. The same request may succeed later."""


class BusyError(SketchseekError):
    """A queue is full. The same request may succeed later."""


# The error classes by their identifiers in HTTP problem documents and RPC responses.
ERROR_TYPES: dict[str, type[SketchseekError]] = {
    "urn:sketchseek:input": InputError,
    "urn:sketchseek:sketch": SketchError,
    "urn:sketchseek:not-found": NotFoundError,
    "urn:sketchseek:store": StoreError,
    "urn:sketchseek:setup": SetupError,
    "urn:sketchseek:busy": BusyError,
    "urn:sketchseek:unavailable": UnavailableError,
}


def get_error_type(error: SketchseekError) -> str:
    """Return the key in `ERROR_TYPES` of the most specific class of `error`."""
    return next(urn for base in type(error).__mro__ for urn, error_class in ERROR_TYPES.items() if error_class is base)

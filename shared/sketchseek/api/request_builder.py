"""From the arguments of the Python API (paths, images and strokes) to a `SearchRequest`."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import msgspec

from sketchseek.api.requests import SearchRequest, UploadedFile
from sketchseek.core.errors import InputError, SketchError
from sketchseek.core.files import PathLike, prefix_errors, read_file
from sketchseek.core.limits import MAX_IMAGE_BYTES
from sketchseek.core.method_configs import MethodConfig
from sketchseek.search.filters import Filter
from sketchseek.search.methods.registry import get_method_name

if TYPE_CHECKING:
    from PIL import Image

    from sketchseek.search.query import SketchSource

type ImageSource = PathLike | bytes | Image.Image


class SearchOptions(TypedDict, total=False):
    """The keywords of `search`, `answer` and `answer_each`. Their defaults are those of `SearchRequest`."""

    text: str | None
    photo: ImageSource | None
    like: PathLike | None
    """The path of any mesh file, or the id or path of a model in the library."""
    parts: Iterable[str] | str
    method: MethodConfig
    only: Filter
    offset: int
    top: int | None
    """None ranks every model."""


def build_search_request(options: SearchOptions, get_model_id: Callable[[PathLike], str]) -> SearchRequest:
    """Read the files that `options` names. `get_model_id` resolves a `like` that is not the path of a local file."""
    if unknown_keywords := options.keys() - SearchOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword arguments: {', '.join(sorted(unknown_keywords))}")
    defaults = SearchRequest()
    photo, like = options.get("photo"), options.get("like")
    parts, method = options.get("parts", defaults.parts), options.get("method", defaults.method)
    mesh = _read_mesh(like) if like is not None and os.path.exists(like) else None
    return SearchRequest(
        text=options.get("text") or "",
        photo=None if photo is None else encode_image(photo),
        mesh=mesh,
        model_id=get_model_id(like) if like is not None and not mesh else "",
        parts=parts if isinstance(parts, str) else ",".join(parts),
        method=get_method_name(method),
        parameters=defaults.parameters if isinstance(method, str) else msgspec.json.encode(method).decode(),
        filter=options.get("only", defaults.filter),
        offset=options.get("offset", defaults.offset),
        limit=options.get("top", defaults.limit),
    )


def encode_image(source: ImageSource) -> UploadedFile:
    """Return the bytes of a file or an image, losslessly. Only a file has a name."""
    if isinstance(source, str | os.PathLike):
        with prefix_errors(source):
            return UploadedFile(os.fspath(source), read_file(Path(source), max_bytes=MAX_IMAGE_BYTES))
    if isinstance(source, bytes):
        return UploadedFile("", source)
    from sketchseek.core.images import encode_tiff

    return UploadedFile("", encode_tiff(source))


def encode_sketch(source: SketchSource) -> UploadedFile:
    """Return the bytes of a sketch, or raise `SketchError`."""
    from PIL import Image

    try:
        if isinstance(source, str | os.PathLike | bytes | Image.Image):
            return encode_image(source)
    except InputError as error:
        raise SketchError(str(error)) from error
    try:
        strokes = [[list(map(float, coordinates)) for coordinates in stroke[:2]] for stroke in source]
        return UploadedFile("", json.dumps(strokes, separators=(",", ":"), allow_nan=False).encode())
    except (TypeError, ValueError, LookupError, OverflowError) as error:
        raise SketchError(f"each stroke must be [xs, ys], two lists of finite numbers: {error}") from error


@contextmanager
def encode_named_sketch(source: SketchSource) -> Iterator[UploadedFile]:
    """Yield the result of `encode_sketch`, and prefix the file's path to any `SketchError` that decoding it raises."""
    sketch_file = encode_sketch(source)
    try:
        yield sketch_file
    except SketchError:
        with prefix_errors(sketch_file.name):
            raise


def _read_mesh(path: PathLike) -> UploadedFile:
    from sketchseek.meshes.archives import pack_model
    from sketchseek.meshes.files import MeshFile

    with prefix_errors(path):
        return UploadedFile(*pack_model(Path(path).as_posix(), MeshFile.from_path(Path(path))))

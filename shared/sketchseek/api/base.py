"""The interface that `Library` and `Remote` share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Unpack

from msgspec.structs import replace

from sketchseek.api.request_builder import SearchOptions, build_search_request, encode_named_sketch
from sketchseek.api.requests import SearchRequest
from sketchseek.catalog.annotations import Example
from sketchseek.core.errors import SketchError
from sketchseek.core.files import PathLike
from sketchseek.core.progress import ProgressCallback, ignore_progress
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
    Status,
)
from sketchseek.search.filters import NO_FILTER, Filter

if TYPE_CHECKING:
    from PIL import Image

    from sketchseek.search.query import SketchSource


class BaseLibrary(ABC):
    """A `model` parameter is a model's id or its path. A `sketch` is a path, a file's bytes, an image or strokes."""

    def search(self, sketch: SketchSource | None = None, **options: Unpack[SearchOptions]) -> list[Result]:
        """Return the `results` of `answer`."""
        return self.answer(sketch, **options).results

    def answer(self, sketch: SketchSource | None = None, **options: Unpack[SearchOptions]) -> Answer:
        """Rank the models by similarity to a sketch, `text`, a `photo`, a mesh (`like`), or any combination."""
        request = build_search_request(options, self.get_model_id)
        if sketch is None:
            return self.execute_search(request)
        return _execute_with_sketch(self.execute_search, request, sketch)

    @abstractmethod
    def answer_each(
        self, sketches: Iterable[SketchSource], **options: Unpack[SearchOptions]
    ) -> Iterator[Answer | SketchError]:
        """Answer many sketches concurrently, in order. An invalid sketch yields its error and the others continue."""

    @abstractmethod
    def execute_search(self, request: SearchRequest) -> Answer: ...

    @abstractmethod
    def add(self, *paths: PathLike, progress: ProgressCallback = ignore_progress) -> Report:
        """Index directories and files."""

    @abstractmethod
    def set_classic_enabled(self, is_enabled: bool) -> None:
        """Enable or disable the features of `galif`, `cdmr` and `dsift`. The next indexing run computes them."""

    @abstractmethod
    def remove(self, model: PathLike) -> None:
        """Delete an uploaded model, or hide one that is in a directory.

        A hidden model stays hidden when its directory is scanned. Adding its own path makes it visible again.
        """

    @abstractmethod
    def status(self) -> Status:
        """Count the files by indexing state, and list the skipped ones."""

    @abstractmethod
    def models(self, only: Filter = NO_FILTER, offset: int = 0, top: int | None = None) -> Page:
        """List files, in order of relative path."""

    @abstractmethod
    def model(self, model: PathLike) -> Model:
        """Describe one file."""

    @abstractmethod
    def get_model_id(self, model: PathLike) -> str:
        """Return the id of `model`, or raise `NotFoundError`."""

    @abstractmethod
    def read_thumbnail(self, model: PathLike) -> bytes:
        """Return a model's thumbnail as WebP."""

    def thumbnail(self, model: PathLike) -> Image.Image:
        from sketchseek.core.images import decode_image

        return decode_image(self.read_thumbnail(model))

    @abstractmethod
    def duplicates(self, progress: ProgressCallback = ignore_progress) -> list[Duplicates]:
        """Group the files that contain the same shape."""

    @abstractmethod
    def label(self, labels: Mapping[PathLike, str]) -> Outcome:
        """Set the labels of models. An empty string removes a label."""

    @abstractmethod
    def label_from_file(self, path: PathLike) -> Outcome:
        """Label models from a CSV file or a Princeton `.cla` file, and report the unusable rows."""

    @abstractmethod
    def label_from_folders(self) -> Outcome:
        """Label each unlabeled model with the name of its directory."""

    def labels(self) -> dict[str, str]:
        """Return the labels by path."""
        return {model.path: model.label for model in self.models().models if model.label}

    @abstractmethod
    def add_examples(
        self,
        *sketches: SketchSource,
        label: str = "",
        by_folder: bool = False,
        progress: ProgressCallback = ignore_progress,
    ) -> Outcome:
        """Add example sketches. A path may also be a file of many sketches, or a directory.

        With `by_folder`, each sketch that has no label is labeled with the name of its subdirectory.
        """

    @abstractmethod
    def examples(self) -> list[Example]: ...

    @abstractmethod
    def remove_examples(self, *ids: str) -> None: ...

    @abstractmethod
    def parts(self, sketch: SketchSource, kind: str | None = None) -> Segmentation:
        """Segment a sketch into named parts. `kind` is its class, which is otherwise predicted."""

    @abstractmethod
    def tree(self, synset: str = "", depth: int = 1) -> Branch:
        """Return `depth` levels of the semantic tree, from its root or from a word or a sense."""

    @abstractmethod
    def synset(self, model: PathLike) -> Placement:
        """Return a model's synset in the semantic tree, and the source of that assignment."""

    @abstractmethod
    def set_synsets(self, synsets: Mapping[PathLike, str]) -> Outcome:
        """Assign models to senses such as `table#n#2`, or to unambiguous words. An empty string undoes that."""


def execute_for_each_sketch(
    execute: Callable[[SearchRequest], Answer],
    request: SearchRequest,
    sketches: Iterable[SketchSource],
    thread_count: int,
) -> Iterator[Answer | SketchError]:
    """Yield the answer to `request` with each of `sketches`, in order, reading only a few sketches ahead."""
    from concurrent.futures import ThreadPoolExecutor

    def answer_sketch(sketch: SketchSource) -> Answer | SketchError:
        try:
            return _execute_with_sketch(execute, request, sketch)
        except SketchError as error:
            return error

    with ThreadPoolExecutor(thread_count) as threads:
        yield from threads.map(answer_sketch, sketches, buffersize=2 * thread_count)


def _execute_with_sketch(
    execute: Callable[[SearchRequest], Answer], request: SearchRequest, sketch: SketchSource
) -> Answer:
    with encode_named_sketch(sketch) as sketch_file:
        return execute(replace(request, sketch=sketch_file))

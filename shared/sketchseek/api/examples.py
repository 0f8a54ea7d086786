"""Reading example sketches, and adding them to a catalog."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sketchseek.catalog import editing
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.scan import list_files
from sketchseek.core.errors import InputError, NotFoundError
from sketchseek.core.images import encode_png
from sketchseek.core.progress import ProgressCallback
from sketchseek.core.results import Outcome, Skipped
from sketchseek.search.query import SketchSource, load_sketch
from sketchseek.sketches.reader import is_sketch_file, read_encoded_sketches
from sketchseek.sketches.sketch import Sketch


class ExampleInput(NamedTuple):
    name: str
    """The file that it came from. It is empty for an in-memory sketch, whose error is raised instead of reported."""
    source: SketchSource | InputError
    label: str


def collect_examples(sources: Iterable[SketchSource], label: str | None) -> Iterator[ExampleInput]:
    """Expand files and directories into single sketches. With `label=None`, directory names are the labels."""
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            yield ExampleInput("", source, label or "")
            continue
        for path, directory_name in _list_sketch_files(Path(source)).items():
            for name, data in read_encoded_sketches(path):
                yield ExampleInput(name, data, directory_name if label is None else label)


def store_examples(
    catalog: Catalog, inputs: Sequence[ExampleInput], relabel: bool, progress: ProgressCallback
) -> Outcome:
    """Add sketches to `catalog`. A sketch that is already stored with a label keeps it, unless `relabel` is set."""
    existing_examples = catalog.get_latest_snapshot().annotations.examples.values()
    protected_ids = set() if relabel else {example.id for example in existing_examples if example.label}
    examples, skipped = [], []
    for completed_count, (name, source, label) in enumerate(inputs, 1):
        try:
            if isinstance(source, InputError):
                raise source
            sketch = load_sketch(source)
            new_label = "" if sketch.id in protected_ids else label
            examples.append(editing.NewExample(sketch.id, sketch.to_png(), name, new_label))
        except InputError as error:
            if not name:
                raise
            skipped.append(Skipped(name, str(error)))
        progress("Reading sketches", completed_count, len(inputs))
    editing.add_examples(catalog, examples)
    return Outcome(list(dict.fromkeys(example.id for example in examples)), skipped)


def render_example(catalog: Catalog, example_id: str) -> bytes:
    """Return a PNG thumbnail of an example sketch."""
    if not (example := catalog.get_latest_snapshot().annotations.examples.get(example_id)):
        raise NotFoundError(f"{example_id!r} is not the id of an example sketch")
    sketch = Sketch.from_png(catalog.store.read_object(example.key))
    return encode_png(sketch.render_image(size=160, fill_ratio=0.85, stroke_width=0.012))


def _list_sketch_files(path: Path) -> dict[Path, str]:
    """Map each sketch file at or below `path` to the name of its top-level subdirectory, or else of its parent."""
    if not os.path.isdir(path):
        return {path: path.absolute().parent.name}
    root = path.resolve()
    return {file: (*file.relative_to(root).parent.parts, root.name)[0] for file in list_files(root, is_sketch_file)}

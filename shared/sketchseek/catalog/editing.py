"""Operations that change a library's annotations."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from sketchseek.catalog.annotations import Annotations, Example
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.identity import group_copies, write_changes
from sketchseek.catalog.snapshot import Snapshot
from sketchseek.core.errors import NotFoundError
from sketchseek.core.files import to_printable
from sketchseek.core.hashing import create_timestamped_id
from sketchseek.storage.layout import EXAMPLES_PREFIX


class NewExample(NamedTuple):
    id: str
    png: bytes
    name: str
    label: str


def update_annotations(catalog: Catalog, **changes: Mapping[str, str | tuple[str, ...]]) -> None:
    """Change per-model annotations in one snapshot, for the given models and their byte-identical copies.

    Each keyword is a per-model field of `Annotations`, and maps model ids to their new values. Whitespace in a value
    is collapsed, and an empty value removes the annotation:

        update_annotations(catalog, labels={chair_id: "chair"}, synsets={chair_id: ""})

    If copies are given different values, all get the first non-empty one in canonical order.
    """
    field_names = Annotations().model_fields.keys()
    if unknown_names := changes.keys() - field_names:
        raise TypeError(f"the annotation fields are {sorted(field_names)}, not {sorted(unknown_names)}")

    def apply_changes(snapshot: Snapshot) -> Annotations:
        fields = snapshot.annotations.model_fields
        for field_name, new_values in changes.items():
            values = dict(fields[field_name])
            for copy_ids in _group_with_copies(snapshot, new_values):
                given_values = (_clean_value(new_values[copy_id]) for copy_id in copy_ids if copy_id in new_values)
                values |= dict.fromkeys(copy_ids, next(filter(None, given_values), ""))
            fields[field_name] = {model_id: value for model_id, value in values.items() if value}
        return replace(snapshot.annotations, **fields)

    _publish_annotations(catalog, apply_changes)


def _group_with_copies(snapshot: Snapshot, model_ids: Collection[str]) -> list[list[str]]:
    """Return the ids of all copies of each of `model_ids`, in canonical order."""
    records = snapshot.records
    hashes = {records[model_id].content_hash for model_id in model_ids if model_id in records}
    groups = group_copies(record for record in records.values() if record.content_hash in hashes).values()
    id_groups = [[copy.id for copy in copies] for copies in groups if any(copy.id in model_ids for copy in copies)]
    return id_groups + [[model_id] for model_id in model_ids if model_id not in records]


def set_labels(catalog: Catalog, labels: Mapping[str, str]) -> None:
    """Set labels by model id. An empty label removes the model's label."""
    update_annotations(catalog, labels=labels)


def set_synsets(catalog: Catalog, sense_keys: Mapping[str, str]) -> None:
    """Set synset corrections by model id, as WordNet sense keys. An empty key removes the model's correction."""
    update_annotations(catalog, synsets=sense_keys)


def add_examples(catalog: Catalog, new_examples: Iterable[NewExample]) -> None:
    """Add example sketches. An example that already exists takes the new label, unless that is empty."""
    # Keys are never reused, so a concurrent removal of the same sketch cannot delete the PNG that is added here.
    keyed_examples = [(example, f"{EXAMPLES_PREFIX}{create_timestamped_id()}.png") for example in new_examples]
    written_keys: set[str] = set()

    def insert_examples(snapshot: Snapshot) -> Annotations:
        annotations = snapshot.annotations
        examples = dict(annotations.examples)
        for new_example, key in keyed_examples:
            example = examples.get(new_example.id)
            if example is None:
                example = Example(new_example.id, to_printable(new_example.name), key)
                if key not in written_keys:
                    catalog.store.create_object(key, new_example.png)
                    written_keys.add(key)
            examples[new_example.id] = replace(example, label=_clean_text(new_example.label) or example.label)
        return replace(annotations, examples=examples)

    _publish_annotations(catalog, insert_examples)
    referenced_keys = {example.key for example in catalog.get_latest_snapshot().annotations.examples.values()}
    for key in written_keys - referenced_keys:
        catalog.store.delete_object(key)


def remove_examples(catalog: Catalog, example_ids: Collection[str]) -> None:
    """Remove example sketches. If any id is unknown, raise `NotFoundError` and remove none."""
    existing_examples = catalog.get_latest_snapshot().annotations.examples
    for example_id in example_ids:
        if example_id not in existing_examples:
            raise NotFoundError(f"{example_id} is not the id of an example sketch")
    removed_keys = {existing_examples[example_id].key for example_id in example_ids}

    def drop_examples(snapshot: Snapshot) -> Annotations:
        annotations = snapshot.annotations
        remaining = {
            example.id: example for example in annotations.examples.values() if example.key not in removed_keys
        }
        return replace(annotations, examples=remaining)

    _publish_annotations(catalog, drop_examples)
    for key in removed_keys:
        catalog.store.delete_object(key)


def _clean_text(text: str) -> str:
    return " ".join(to_printable(text).split())


def _clean_value(value: str | tuple[str, ...]) -> str | tuple[str, ...]:
    if isinstance(value, str):
        return _clean_text(value)
    return tuple(dict.fromkeys(filter(None, map(_clean_text, value))))


def _publish_annotations(catalog: Catalog, build_annotations: Callable[[Snapshot], Annotations]) -> None:
    catalog.publish_snapshot(lambda snapshot: write_changes(snapshot, (), build_annotations(snapshot)))

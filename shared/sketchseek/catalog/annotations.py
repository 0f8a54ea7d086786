"""User-entered data: per-model annotations and example sketches. Garbage collection never deletes it."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

import msgspec
from msgspec.structs import replace

type ModelValues = Mapping[str, str | tuple[str, ...]]
"""The annotations of one model, by the name of their field in `Annotations`."""


class Example(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An example sketch."""

    id: str = msgspec.field(name="id")
    """The hash of the sketch's line image."""
    name: str = msgspec.field(name="name")
    """The sketch's source, such as a file path."""
    key: str = msgspec.field(name="key")
    """The store key of the sketch's PNG."""
    label: str = msgspec.field(default="", name="label")


class Annotations(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """All annotations of one snapshot.

    Every field except `examples` maps model ids to non-empty values, and byte-identical copies have the same values.
    Declaring another such field is enough for `editing.update_annotations` to write it, and for it to follow its model
    through copies and edits.
    """

    labels: dict[str, str] = msgspec.field(default_factory=dict, name="labels")
    examples: dict[str, Example] = msgspec.field(default_factory=dict, name="examples")
    """Example sketches by their id."""
    synsets: dict[str, str] = msgspec.field(default_factory=dict, name="synsets")
    """Corrections of the semantic tree, as WordNet sense keys."""
    tags: dict[str, tuple[str, ...]] = msgspec.field(default_factory=dict, name="tags")
    up_axes: dict[str, str] = msgspec.field(default_factory=dict, name="up_axes")
    """Corrections of the estimated up axis, as items of `ViewConfig.up_axes`."""

    @property
    def model_fields(self) -> dict[str, dict[str, Any]]:
        """The per-model fields by name."""
        fields = msgspec.structs.asdict(self)
        del fields["examples"]
        return fields

    @property
    def entry_count(self) -> int:
        return len(self.examples) + sum(len(values) for values in self.model_fields.values())

    def has_model(self, model_id: str) -> bool:
        """Return whether any per-model field has a value for `model_id`."""
        return any(model_id in values for values in self.model_fields.values())

    def get_values(self, *model_ids: str) -> ModelValues:
        """Return the fields that any of `model_ids` has. If several have a field, the first one's value is used."""
        return {
            name: values[model_id]
            for name, values in self.model_fields.items()
            for model_id in reversed(model_ids)
            if model_id in values
        }

    def replace_values(self, values_by_id: Iterable[tuple[str, ModelValues]]) -> Self:
        """Return these annotations with each given model having exactly the given values."""
        fields = {name: dict(values) for name, values in self.model_fields.items()}
        for model_id, new_values in values_by_id:
            for name, values in fields.items():
                if new_values.get(name):
                    values[model_id] = new_values[name]
                else:
                    values.pop(model_id, None)
        return replace(self, **fields)


def normalize_label(label: str) -> str:
    """Return the form in which labels are compared, so that `Potted plant` equals `potted_plant`."""
    return re.sub(r"[\s_-]+", " ", label.casefold()).strip()

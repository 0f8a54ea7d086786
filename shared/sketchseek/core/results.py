"""The result types of the API. Their field names are public: they are the keys of `--json` and of HTTP responses."""

from typing import Literal

import msgspec


class Part(msgspec.Struct, frozen=True):
    """One named part of a sketch."""

    name: str
    components: int = 1
    """The number of its connected components: a table may have four of `leg`."""
    share: float = 1.0
    """Its fraction of the sketch's foreground pixels."""


class Evidence(msgspec.Struct, frozen=True):
    """One part's contribution to a sketch's relatedness to one class."""

    part: str
    sense: str
    """Such as `leg#n#3`; empty if WordNet does not have the word."""
    added: float


class Result(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    """The model's id, which is stable when its file is moved or saved again."""
    path: str
    score: float
    """Higher is better. The scale depends on the method."""
    copies: list[str] = []
    """The paths of the other files that are copies of it with the same size, pose and vertices."""
    label: str = ""
    synset: str = ""
    """For the method `semantic`, the model's class."""
    because: list[Evidence] = []
    """For the method `semantic`, each part's contribution to the sketch's relatedness to that class."""


class Concept(msgspec.Struct, frozen=True):
    """A concept that the query resembles with probability `belief`, and the number of models that resemble it."""

    word: str
    belief: float
    models: int


class Answer(msgspec.Struct, frozen=True):
    results: list[Result]
    total: int
    """The number of models that match the filter."""
    concepts: list[Concept] = []
    parts: list[Part] = []
    """For the method `semantic`, the parts that were segmented or specified."""
    close: bool = True
    """False if even the top result is probably not of the query's class."""


class Segmentation(msgspec.Struct, frozen=True):
    """A sketch, segmented into parts."""

    kind: str
    """The predicted class. If it is none of the part model's, this and `parts` are empty."""
    confidence: float
    parts: list[Part]
    ink: dict[str, list[tuple[int, int]]]
    """The pixels of each of the class's parts, as (x, y) in the sketch's bounding box, whose longer side is 512."""


class Placement(msgspec.Struct, frozen=True):
    """The synset to which a model is assigned in the semantic tree."""

    synset: str
    """Such as `chair#n#1`."""
    gloss: str
    confidence: float
    source: Literal["corrected", "label", "name", "shape"]


class Branch(msgspec.Struct, frozen=True):
    """A synset in the semantic tree."""

    synset: str
    gloss: str
    models: int
    """The number of models in its subtree."""
    parts: list[str] = []
    """Its part meronyms in WordNet."""
    hypernyms: list[str] = []
    """Its ancestors, nearest first."""
    samples: list[str] = []
    """The ids of up to three confidently assigned models."""
    children: list[Branch] = []
    """Its hyponyms that have models, largest first, skipping synsets that are too technical to browse by."""


class Model(msgspec.Struct, frozen=True, omit_defaults=True):
    """One mesh file. A listing fills in only the first four fields."""

    id: str
    path: str
    name: str
    """Its path relative to the indexed directory."""
    label: str = ""
    extents: tuple[float, float, float] | None = None
    """The sides of its bounding box, in the file's own units. For 3MF and STEP, those are millimeters."""
    triangles: int = 0
    copies: list[Model] = []


class Page(msgspec.Struct, frozen=True):
    models: list[Model]
    total: int


class Duplicate(msgspec.Struct, frozen=True):
    id: str
    path: str
    kinds: list[str]
    """How it matches the first of its group: `identical`, `resaved`, or any of `format`, `resized`,
    `rotated`, `mirrored` and `retriangulated`."""
    scale: float
    """The ratio of its size to that of the group's first file."""
    identical_to: str = ""
    """The path of the first file of its group that has the same bytes. Empty if no earlier file has."""


class Duplicates(msgspec.Struct, frozen=True):
    """A group of files that contain the same shape in the same colors."""

    paths: list[str]
    matches: list[Duplicate]


class Skipped(msgspec.Struct, frozen=True, order=True):
    path: str
    reason: str


class Status(msgspec.Struct, frozen=True):
    data: str
    version: int
    """The snapshot's version, which increases with every change."""
    folders: list[str]
    models: int
    """The number of searchable files."""
    pending: int
    """The number of files that are scanned but not yet indexed."""
    rough: int
    """The number of searchable files that have only coarse features, from the first pass."""
    hidden: int
    classic: int
    """The number of files that the classic methods can search."""
    labelled: int
    examples: int
    skipped: list[Skipped]
    unread: dict[str, int]
    """The number of 3D files and archives in unsupported formats, by extension."""


class Report(msgspec.Struct, frozen=True):
    """The result of one indexing run."""

    indexed: int
    """The number of distinct models that became searchable."""
    skipped: list[Skipped]
    """The unusable files under the requested paths."""
    unreachable: list[Skipped]
    """The directories that are missing, unreadable or unexpectedly empty. Their models are kept."""


class Outcome(msgspec.Struct, frozen=True):
    """The result of labeling models or adding example sketches."""

    ids: list[str]
    skipped: list[Skipped]
    """The unusable rows or sketches."""


class Finding(msgspec.Struct, frozen=True):
    """An integrity violation in a store."""

    subject: str
    problem: str
    repaired: bool

"""3MF, including the production extension, with which slicers store meshes in separate package parts."""

import hashlib
import io
import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import chain
from operator import itemgetter
from urllib.parse import unquote
from xml.parsers import expat

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.errors import InputError
from sketchseek.meshes.formats.numbers import parse_rows
from sketchseek.meshes.formats.polygons import (
    Instance,
    NodeContents,
    Scene,
    Transform,
    Triangles,
    flatten_scene,
    merge_instances,
)
from sketchseek.meshes.formats.threemf_materials import PropertyCollector
from sketchseek.meshes.zip_reader import ZipReader

type _ObjectKey = tuple[str, str]
"""A part's path, and an object's ID within that part."""

_ATTRIBUTE_GETTERS = {"vertex": itemgetter("x", "y", "z"), "triangle": itemgetter("v1", "v2", "v3")}
_BATCH_NUMBER_COUNT = 30_000
_RUN_TEMPLATE = rb'(?:<%b %b="N" %b="N" %b="N" ?/>\s*+){1,10000}+'.replace(b"N", rb"[-+.0-9eE]++")
# Consecutive vertex or triangle elements, in the form that nearly every exporter writes.
_ELEMENT_RUN = re.compile(
    _RUN_TEMPLATE % (b"vertex", b"x", b"y", b"z") + b"|" + _RUN_TEMPLATE % (b"triangle", b"v1", b"v2", b"v3")
)
_RELATIONSHIPS_PATH = "_rels/.rels"
_PRUSA_CONFIG_PATH = "metadata/slic3r_pe_model.config"
_SLICER_CONFIG_PATH = re.compile(r"metadata/.*\.config|metadata/.*custom_gcode.*\.xml|cura/.*")
_UNIT_MILLIMETERS = {"micron": 0.001, "millimeter": 1, "centimeter": 10, "inch": 25.4, "foot": 304.8, "meter": 1000}
_EXCLUDED_OBJECT_TYPES = ("other", "support", "solidsupport")  # Slicers' modifiers, negative volumes and supports.


def parse_3mf(data: bytes) -> list[Triangles]:
    """Return each build item, at its position on the plate, in millimeters."""
    instances_by_item, _ = _load_items(_Package(data), with_details=False)
    return list(map(merge_instances, instances_by_item))


def parse_3mf_scene(data: bytes) -> Scene:
    package = _Package(data)
    instances_by_item, attachments = _load_items(package, with_details=True)
    return Scene(list(chain(*instances_by_item)), 1, " ".join(attachments), package.hash_slicer_configs())


def _load_items(package: _Package, with_details: bool) -> tuple[list[list[Instance]], list[str]]:
    """Return the instances of each build item and, `with_details`, the descriptions of `Scene.attachments`."""
    attachments: list[str] = []
    root_path = package.find_root_path()
    modifier_ranges = package.read_modifier_ranges()

    @cache
    def load_part(path: str) -> _ModelPart:
        properties = PropertyCollector(package.read_part, attachments) if with_details else None
        part = _ModelPart(path, modifier_ranges if path == root_path else {}, properties)
        package.parse_part(path, part.handle_element)
        part.finish_object()
        return part

    def expand_node(key: _ObjectKey) -> NodeContents[_ObjectKey]:
        path, object_id = key
        contents = load_part(path).objects.get(object_id)
        if contents is None:
            raise InputError(f"the file references the object {object_id}, which is not in the part {path}")
        return contents

    root_part = load_part(root_path)
    scaling = np.diag([root_part.unit_millimeters] * 3 + [1.0])
    roots = [(key, scaling @ transform) for key, transform in root_part.build_items]
    items = [instances for instances in flatten_scene(roots, expand_node) if instances]
    if not items:
        raise InputError("the file contains no mesh: a sliced project may contain only G-code")
    return items, attachments


class _Package:
    """The ZIP container, whose members are called parts. Part paths are case-insensitive and percent-encoded."""

    def __init__(self, data: bytes) -> None:
        self._zip_reader = ZipReader(io.BytesIO(data))
        self._member_names = {_normalize_path(name): name for name in self._zip_reader.list_members()}

    def find_root_path(self) -> str:
        """Return the path of the part that lists the build items."""
        relationships: list[dict[str, str]] = []
        if _RELATIONSHIPS_PATH in self._member_names:
            self.parse_part(_RELATIONSHIPS_PATH, lambda _, attributes: relationships.append(attributes))
        for relationship in relationships:
            if relationship.get("Type", "").endswith("/3dmodel"):
                return _normalize_path(relationship.get("Target", ""))
        return _normalize_path("3D/3dmodel.model")

    def read_modifier_ranges(self) -> dict[str, list[slice]]:
        """Return, by object ID, the triangle ranges that are PrusaSlicer modifiers rather than model geometry."""
        ranges: dict[str, list[slice]] = {}
        latest_attributes: dict[str, dict[str, str]] = {}

        def handle_element(tag: str, attributes: dict[str, str]) -> None:
            latest_attributes[tag] = attributes
            if attributes.get("key") == "volume_type" and attributes["value"] != "ModelPart":
                volume = latest_attributes["volume"]
                triangle_range = slice(int(volume["firstid"]), int(volume["lastid"]) + 1)
                ranges.setdefault(latest_attributes["object"]["id"], []).append(triangle_range)

        if _PRUSA_CONFIG_PATH in self._member_names:
            self.parse_part(_PRUSA_CONFIG_PATH, handle_element)
        return ranges

    def hash_slicer_configs(self) -> str:
        """Return a digest of a slicer project's settings, which include its filaments, or "" if there are none."""
        paths = sorted(filter(_SLICER_CONFIG_PATH.fullmatch, self._member_names))
        return " ".join(hashlib.sha256(self.read_part(path)).hexdigest() for path in paths)

    def read_part(self, path: str) -> bytes:
        member_name = self._member_names.get(path) or self._member_names.get(_normalize_path(path))
        if member_name is None:
            raise InputError(f"the file references the part {path}, which is missing")
        return self._zip_reader.read_member(member_name, f"the part {path}")

    def parse_part(self, path: str, handle_element: Callable[[str, dict[str, str]], None]) -> None:
        """Call `handle_element` with each start tag and its attributes.

        The XML is streamed, because a tree of millions of elements would take gigabytes. expat opens no other file.
        """
        parser = expat.ParserCreate()
        parser.StartElementHandler = handle_element
        xml = _ELEMENT_RUN.sub(_collapse_run, self.read_part(path))
        try:
            parser.Parse(xml, True)
        except KeyError as error:
            raise InputError(f"line {parser.CurrentLineNumber:,} of the part {path} has no {error}") from error
        except (expat.ExpatError, LookupError, ValueError) as error:
            raise InputError(f"the part {path} is not valid XML: {error}") from error


class _ModelPart:
    """Collects the objects and build items of one part from its XML start tags."""

    def __init__(
        self, path: str, modifier_ranges: dict[str, list[slice]], properties: PropertyCollector | None
    ) -> None:
        self._path = path
        self._modifier_ranges = modifier_ranges
        self._properties = properties
        self.unit_millimeters = 1.0
        self.objects: dict[str, NodeContents[_ObjectKey]] = {}
        self.build_items: list[tuple[_ObjectKey, Transform]] = []
        self._start_object({})

    def handle_element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in _ATTRIBUTE_GETTERS:
            self._buffers[tag].append_text(" ".join(_ATTRIBUTE_GETTERS[tag](attributes)), 3)
        elif tag == "sketchseek:run":
            text = attributes["numbers"]
            self._buffers[attributes["of"]].append_text(text, text.count(" ") + 1)
        elif tag == "model":
            self.unit_millimeters = _UNIT_MILLIMETERS.get(attributes.get("unit", "").lower(), 1)
        elif tag == "object":
            self.finish_object()
            self._start_object(attributes)
        elif tag in ("item", "component"):
            path = next((value for name, value in attributes.items() if name.endswith(":path")), "")
            key = (_normalize_path(path) or self._path, attributes["objectid"])
            references = self.build_items if tag == "item" else self._components
            references.append((key, _parse_transform(attributes.get("transform"))))
        if self._properties:
            self._properties.handle_element(tag, attributes)

    def finish_object(self) -> None:
        """Add the current object to `objects`."""
        vertices = self._buffers["vertex"].to_array()
        faces = self._buffers["triangle"].to_array()
        keep_mask = np.ones(len(faces), bool)
        for triangle_range in self._modifier_ranges.get(self._attributes.get("id", ""), ()):
            keep_mask[triangle_range] = False
        has_geometry = len(vertices) and self._attributes.get("type") not in _EXCLUDED_OBJECT_TYPES
        appearance = (
            self._properties.finish_object(vertices, faces, keep_mask & bool(has_geometry))
            if self._properties
            else None
        )
        if "id" in self._attributes:
            meshes = [Triangles(vertices, faces[keep_mask], appearance)] if has_geometry else []
            self.objects[self._attributes["id"]] = (meshes, self._components)

    def _start_object(self, attributes: dict[str, str]) -> None:
        self._attributes = attributes
        self._components: list[tuple[_ObjectKey, Transform]] = []
        self._buffers = {tag: _NumberBuffer(f"a {tag}") for tag in _ATTRIBUTE_GETTERS}


class _NumberBuffer:
    """Accumulates numbers as text, and parses them in batches. `subject` names a row in error messages."""

    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._pending_count = 0
        self._pending_texts: list[str] = []
        self._batches: list[NDArray[np.float64]] = []

    def append_text(self, text: str, number_count: int) -> None:
        self._pending_texts.append(text)
        self._pending_count += number_count
        if self._pending_count >= _BATCH_NUMBER_COUNT:
            self._parse_pending()

    def to_array(self) -> NDArray[np.float64]:
        """Return all the numbers, with shape (N, 3)."""
        self._parse_pending()
        return np.concatenate(self._batches).reshape(-1, 3)

    def _parse_pending(self) -> None:
        self._batches.append(_parse_numbers(" ".join(self._pending_texts), self._pending_count, self._subject))
        self._pending_texts = []
        self._pending_count = 0


def _collapse_run(match: re.Match[bytes]) -> bytes:
    """Replace a run of elements with one, preserving line numbers. One expat callback per vertex dominates the time."""
    run = match[0]
    tag = run[1 : run.index(b" ")]
    numbers = b" ".join(run.split(b'"')[1::2])
    return b'<sketchseek:run of="%b" numbers="%b"/>%b' % (tag, numbers, b"\n" * run.count(b"\n"))


def _normalize_path(path: str) -> str:
    return posixpath.normpath(f"/{unquote(path)}").strip("/").lower()


def _parse_numbers(text: str, expected_count: int, subject: str) -> NDArray[np.float64]:
    with suppress(InputError):
        values = parse_rows(text.encode()).values
        if len(values) == expected_count:
            return values
    raise InputError(f"{subject} has an invalid value where a number is expected")


def _parse_transform(text: str | None) -> Transform:
    """3MF multiplies row vectors, so its twelve numbers are the columns of a `Transform`."""
    transform = np.eye(4)
    if text:
        number_count = len(text.split())
        if number_count != 12:
            raise InputError(f"a transform has {number_count} numbers instead of 12")
        transform[:3] = _parse_numbers(text, 12, "a transform").reshape(4, 3).T
    return transform

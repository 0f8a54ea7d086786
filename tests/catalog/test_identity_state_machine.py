"""Random sequences of file operations, annotations and syncs, checked against a reference model.

The reference model is told what each operation means, whereas the catalog sees only the files, at arbitrary moments.
"""

import itertools
import os
import random
import shutil
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np
import pytest
import trimesh

from sketchseek import InputError
from sketchseek.catalog import scan, sync
from sketchseek.catalog.artifacts import is_rendered
from sketchseek.catalog.catalog import Catalog
from sketchseek.catalog.editing import update_annotations
from sketchseek.catalog.garbage_collection import collect_garbage
from sketchseek.catalog.model_features import read_views, write_views
from sketchseek.core.progress import ignore_progress
from sketchseek.indexing.edits import resolve_edits
from sketchseek.indexing.failures import publish_failures
from sketchseek.indexing.geometry import render_and_store_views
from sketchseek.meshes.files import MeshFile
from sketchseek.samples.models import MODEL_GENERATORS
from sketchseek.storage.store import LocalStore

CLASS_NAMES = ["airplane", "chair", "guitar", "lamp", "rifle", "table", "vase"]
VERSION_COUNT = 4
FILE_NAMES = [f"{directory}/{stem}.stl" for directory in "xy" for stem in "abcd"]
STEP_COUNT = 30


class Content(NamedTuple):
    """Versions of one class are edits of each other."""

    class_name: str
    version: int


@dataclass
class ExpectedFile:
    """None means that the files allow more than one value."""

    content: Content
    is_hidden: bool | None = False
    model_id: str | None = None
    is_indexed: bool = False
    """Whether the library has rendered this content at this path."""


@pytest.fixture(scope="module")
def content_pool(tmp_path_factory):
    """The bytes of each content, and the rendered views, without their images, by content hash."""
    store = LocalStore(tmp_path_factory.mktemp("views"))
    data_by_content, views_by_hash = {}, {}
    for class_name, version in itertools.product(CLASS_NAMES, range(VERSION_COUNT)):
        mesh = trimesh.util.concatenate(MODEL_GENERATORS[class_name](np.random.default_rng(0)).values())
        data = mesh.apply_scale([1 + 0.02 * version, 1, 1]).export(file_type="stl")
        mesh_file = MeshFile.from_bytes("model.stl", data)
        render_and_store_views(store, mesh_file, "numba", is_coarse=False)
        views = read_views(store, mesh_file.content_hash, is_coarse=False)
        data_by_content[Content(class_name, version)] = data
        views_by_hash[mesh_file.content_hash] = msgspec.structs.replace(views, object_views=[], thumbnails=[])
    return data_by_content, views_by_hash


class StateMachine:
    def __init__(self, directory, content_pool, seed):
        self.rng = random.Random(seed)
        self.data_by_content, self.views_by_hash = content_pool
        self.root = directory / "models"
        for name in "xy":
            (self.root / name).mkdir(parents=True)
        self.catalog = Catalog(LocalStore(directory / "store"))
        self.clock = itertools.count(1)
        self.log = []

        self.files: dict[str, ExpectedFile] = {}
        self.annotations: dict[Content, dict[str, str]] = {}
        self.deleted_files: dict[Content, ExpectedFile] = {}
        self.copied_contents = set()  # Which of their files has moved is not observable.
        self.partly_hidden_contents = set()
        self.path_history = {name: set() for name in FILE_NAMES}

    def run_sequence(self):
        operations = [self.create_model, self.copy_file, self.move_file, self.move_slowly, self.swap_files]
        operations += [self.shift_series, self.edit_file, self.edit_file, self.delete_file, self.restore_file]
        operations += [self.annotate_file, self.annotate_file, self.hide_file, self.index_all]
        for _ in range(3):
            self.create_model()
        self.index_all()
        for _ in range(STEP_COUNT):
            self.rng.choice(operations)()
        self.index_all()

    # Operations. One whose precondition is false does nothing.

    def create_model(self, name=None):
        """Write a model of a new class at a free path, or over another model."""
        used_classes = {content.class_name for content in self.annotations}
        class_name = next((name for name in CLASS_NAMES if name not in used_classes), None)
        name = name or self.rng.choice(FILE_NAMES)
        if class_name:
            self.annotations[Content(class_name, 0)] = {}
            self.write_file(name, ExpectedFile(Content(class_name, 0)))

    def copy_file(self, source=None):
        source, target = source or self.choose_file(), self.rng.choice(FILE_NAMES)
        if source and self.is_valid_target(target, self.files[source].content, is_copy=True):
            file = self.files[source]
            self.copied_contents.add(file.content)
            if not file.is_indexed:  # A scan may find the copy first, and take it for the original.
                file.model_id = None
                if file.is_hidden and file.content.version:
                    self.partly_hidden_contents.add(file.content)
            self.write_file(target, self.build_relocated_file(file))
            return target
        return None

    def move_file(self):
        source, target = self.choose_file(is_movable=True), self.rng.choice(FILE_NAMES)
        if source and self.is_valid_target(target, self.files[source].content):
            self.rename_file(source, target)

    def move_slowly(self):
        """Copy and then delete, as `mv` does between disks."""
        if (source := self.choose_file(is_movable=True)) and self.copy_file(source):
            self.unlink_file(source)

    def swap_files(self):
        """The temporary name is outside the library."""
        first, second = self.choose_file(is_movable=True), self.choose_file(is_movable=True)
        if first and all(self.is_valid_target(a, self.files[b].content) for a, b in [(first, second), (second, first)]):
            first_file = self.files[first]
            self.unlink_file(first)
            self.rename_file(second, first)
            self.write_file(second, self.build_relocated_file(first_file), is_atomic=True)

    def shift_series(self):
        first, second = self.choose_file(is_movable=True), self.choose_file(is_movable=True)
        third = self.rng.choice(FILE_NAMES)
        moves = [(second, third), (first, second)]
        if len({first, second, third}) == 3 and all(self.is_valid_target(b, self.files[a].content) for a, b in moves):
            for source, target in moves:
                self.rename_file(source, target)
            self.create_model(first)

    def edit_file(self):
        """Save a new version in place, sometimes after copying the old one to a backup or deleting it."""
        if not (name := self.choose_file(is_indexed=True)):
            return
        file = self.files[name]
        versions = (Content(file.content.class_name, version) for version in range(VERSION_COUNT))
        if not (content := next((content for content in versions if content not in self.annotations), None)):
            return
        if self.rng.random() < 0.4:
            self.copy_file(name)
        elif self.rng.random() < 0.3 and file.content not in self.copied_contents:
            self.unlink_file(name)
        self.deleted_files.pop(file.content, None)
        self.annotations[content] = dict(self.annotations[file.content])
        if file.content in self.partly_hidden_contents:
            self.partly_hidden_contents.add(content)
        self.write_file(name, replace(file, content=content, is_indexed=False))

    def delete_file(self):
        if name := self.choose_file(is_indexed=True):
            self.deleted_files[self.files[name].content] = self.files[name]
            self.unlink_file(name)

    def restore_file(self):
        if self.deleted_files:
            content, target = self.rng.choice(list(self.deleted_files)), self.rng.choice(FILE_NAMES)
            if self.is_valid_target(target, content):
                self.write_file(target, self.build_relocated_file(self.deleted_files.pop(content)), is_atomic=True)

    def annotate_file(self):
        if name := self.choose_file(is_class_indexed=True):
            field_name, value = self.rng.choice(["labels", "synsets"]), self.rng.choice(["", "p", "q", "r", "s"])
            self.log.append(f"set {field_name} of {name} to {value!r}")
            self.annotations[self.files[name].content][field_name] = value
            update_annotations(self.catalog, **{field_name: {self.get_record(name).id: value}})

    def hide_file(self):
        if name := self.choose_file(is_class_indexed=True):
            file = self.files[name]
            file.is_hidden = not file.is_hidden
            self.log.append(f"set hidden of {name} to {file.is_hidden}")
            if file.content in self.copied_contents:
                self.partly_hidden_contents.add(file.content)
            sync.set_hidden(self.catalog, [bytes(self.root / name)], file.is_hidden)

    def index_all(self):
        self.sync_paths([self.root])
        self.render_pending()
        collect_garbage(self.catalog)
        snapshot = self.catalog.get_latest_snapshot()
        assert sorted(map(snapshot.get_relative_path, snapshot.present_records)) == sorted(self.files)
        for name, file in self.files.items():
            record = self.get_record(name)
            expected_values = {key: value for key, value in self.annotations[file.content].items() if value}
            assert snapshot.annotations.get_values(record.id) == expected_values, name
            assert file.is_hidden in (None, record.is_hidden), name
            assert file.model_id in (None, record.id), name
            self.files[name] = ExpectedFile(file.content, record.is_hidden, record.id, is_indexed=True)

    # Preconditions

    def choose_file(self, is_movable=False, is_indexed=False, is_class_indexed=False):
        """An edit is not observable if its file moves or goes before a scan, or was never seen at that path."""
        pending_files = [file for file in self.files.values() if not file.is_indexed]
        indexed_contents = {file.content for file in self.files.values() if file.is_indexed}
        names = [
            name
            for name, file in self.files.items()
            if not is_movable or file.content.version == 0 or file.content in indexed_contents
            if not is_indexed or file.is_indexed
            if not is_class_indexed
            or all(file.content.class_name != other.content.class_name for other in pending_files)
        ]
        return self.rng.choice(names) if names else None

    def is_valid_target(self, name, content, is_copy=False):
        """A copy over another version would be an edit, and no file may replace an edit that no scan has seen."""
        if (file := self.files.get(name)) and (
            file.content == content or (file.content.version and not file.is_indexed)
        ):
            return False
        has_other_version = any(
            other.class_name == content.class_name and other != content for other in self.path_history[name]
        )
        return not (has_other_version and (is_copy or content in self.copied_contents))

    # Single changes to the directory, each of which a sync may follow

    def build_relocated_file(self, file):
        return ExpectedFile(
            file.content,
            None if file.content in self.partly_hidden_contents else file.is_hidden,
            None if file.content in self.copied_contents else file.model_id,
        )

    def write_file(self, name, file, is_atomic=False):
        data = self.data_by_content[file.content]
        sizes = [len(data)] if is_atomic or self.rng.random() < 0.6 else [0, 4096, len(data)]
        self.files.pop(name, None)
        for size in sizes:
            (self.root / name).write_bytes(data[:size])
            os.utime(self.root / name, (0, next(self.clock)))
            if size == len(data):
                self.place_file(name, file)
            self.sync_sometimes(f"write {size} bytes of {file.content} to {name}")

    def rename_file(self, source, target):
        (self.root / source).replace(self.root / target)
        self.place_file(target, self.build_relocated_file(self.files.pop(source)))
        self.sync_sometimes(f"rename {source} to {target}")

    def unlink_file(self, name):
        (self.root / name).unlink()
        del self.files[name]
        self.sync_sometimes(f"unlink {name}")

    def place_file(self, name, file):
        self.files[name] = file
        self.path_history[name].add(file.content)

    # The library

    def sync_sometimes(self, change):
        self.log.append(change)
        if self.rng.random() < 0.5:
            paths = [self.root, self.root / "x", self.root / "y", *sorted(self.root.glob("*/*"))]
            self.sync_paths(self.rng.sample(paths, self.rng.choice([1, 1, 2])))
            if self.rng.random() < 0.6:
                self.render_pending()

    def sync_paths(self, paths):
        self.log.append(f"sync {[str(path.relative_to(self.root)) for path in paths]}")
        assert not sync.sync_directories(self.catalog, set(map(bytes, paths)), ignore_progress).unreachable
        self.assert_no_foreign_annotation()

    def render_pending(self):
        """Stand in for the render stage, which reads a file only if it still has the recorded hash."""
        self.log.append("render")
        store = self.catalog.store
        for content_hash, records in self.catalog.get_latest_snapshot().records_by_hash.items():
            paths = [self.root / record.path for record in records if os.path.exists(record.path)]
            if is_rendered(store, content_hash) or content_hash not in (
                MeshFile.from_path(p).content_hash for p in paths
            ):
                continue
            if views := self.views_by_hash.get(content_hash):
                write_views(store, content_hash, views, is_coarse=False)
            else:
                publish_failures(self.catalog, {content_hash: InputError("the file is truncated")})
        resolve_edits(self.catalog)
        self.assert_no_foreign_annotation()

    def assert_no_foreign_annotation(self):
        """Even between the steps of an operation, a model has no annotation but its own."""
        snapshot = self.catalog.get_latest_snapshot()
        contents = dict(zip(self.views_by_hash, self.data_by_content, strict=True))
        for record in snapshot.present_records:
            if content := contents.get(record.content_hash):
                assert snapshot.annotations.get_values(record.id).items() <= self.annotations[content].items()

    def get_record(self, name):
        return self.catalog.get_latest_snapshot().find_record(str(self.root / name))


@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(1000), marks=pytest.mark.long)], ids=["25", "1000"])
def test_annotations_and_ids_match_the_reference_model(seeds, content_pool, tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "TIMESTAMP_RESOLUTION_NS", -(10**18))  # Each write has its own mtime.
    monkeypatch.setattr(os, "fsync", lambda _: None)
    for seed in seeds:
        # Odd seeds publish each file in a snapshot of its own.
        monkeypatch.setattr(sync, "PUBLISH_INTERVAL_SECONDS", -1 if seed % 2 else 1000)
        machine = StateMachine(tmp_path.resolve() / str(seed), content_pool, seed)
        try:
            machine.run_sequence()
        except AssertionError as error:
            error.add_note("\n".join([f"Seed {seed}:", *machine.log]))
            raise
        shutil.rmtree(machine.root.parent)

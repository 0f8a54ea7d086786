"""Ids, annotations and hidden flags in the cases that `test_identity_state_machine.py` does not generate."""

import shutil

import numpy as np
import pytest
import trimesh

from sketchseek import InputError
from sketchseek.catalog import sync
from sketchseek.catalog.annotations import Annotations
from sketchseek.catalog.artifacts import is_rendered
from sketchseek.catalog.editing import set_labels
from sketchseek.catalog.garbage_collection import collect_garbage
from sketchseek.catalog.identity import migrate_identity
from sketchseek.catalog.records import FileRecord
from sketchseek.core.progress import ignore_progress
from sketchseek.indexing.edits import resolve_edits
from sketchseek.indexing.failures import publish_failures
from sketchseek.indexing.geometry import render_and_store_views
from sketchseek.meshes.files import MeshFile
from sketchseek.samples.models import MODEL_GENERATORS


class Directory:
    """A directory of STL files, named by their stems, and a catalog that indexes it without the encoder."""

    def __init__(self, catalog, path):
        self.catalog = catalog
        self.path = path

    def __getitem__(self, stem):
        return self.path / f"{stem}.stl"

    def sync_files(self, *stems):
        sync.sync_directories(
            self.catalog, {bytes(self[stem]) for stem in stems} or {bytes(self.path)}, ignore_progress
        )

    def index_files(self, *stems):
        self.sync_files(*stems)
        for content_hash, records in self.catalog.get_latest_snapshot().records_by_hash.items():
            try:
                if not is_rendered(self.catalog.store, content_hash):
                    mesh_file = MeshFile.from_path(self.path / records[0].path)
                    render_and_store_views(self.catalog.store, mesh_file, "numba", is_coarse=False)
            except InputError as error:
                publish_failures(self.catalog, {content_hash: error})
        resolve_edits(self.catalog)
        collect_garbage(self.catalog)

    def get_record(self, stem):
        return self.catalog.get_latest_snapshot().find_record(str(self[stem]))

    def set_labels(self, **labels):
        set_labels(self.catalog, {self.get_record(stem).id: label for stem, label in labels.items()})

    def set_hidden(self, stem, is_hidden=True):
        sync.set_hidden(self.catalog, [bytes(self[stem])], is_hidden)

    def get_labels(self):
        labels = self.catalog.get_latest_snapshot().annotations.labels
        return {path.stem: labels.get(self.get_record(path.stem).id, "") for path in self.path.iterdir()}


def generate_model(class_name="chair", seed=0):
    return trimesh.util.concatenate(MODEL_GENERATORS[class_name](np.random.default_rng(seed)).values())


@pytest.fixture
def directory(catalog, model_directory):
    """A directory whose one model, `a`, is labeled `chair`."""
    directory = Directory(catalog, model_directory)
    generate_model().export(directory["a"])
    directory.index_files()
    directory.set_labels(a="chair")
    return directory


EDITS = {
    "scaled and moved": lambda mesh: mesh.apply_scale(25.4).apply_translation([9, 0, 3]),
    "rotated": lambda mesh: mesh.apply_transform(trimesh.transformations.rotation_matrix(1, [1, 2, 3])),
    "stretched": lambda mesh: mesh.apply_scale([1.3, 1, 1]),
    "part added": lambda mesh: mesh + trimesh.creation.box(mesh.extents / 5).apply_translation(mesh.centroid),
    "part removed": lambda mesh: trimesh.Trimesh(mesh.vertices, mesh.faces[: len(mesh.faces) * 9 // 10]),
    "remeshed": lambda mesh: mesh.subdivide(),
}


@pytest.mark.parametrize("edit_name", EDITS)
def test_edit_keeps_id_label_and_hidden_flag_and_releases_the_old_artifacts(directory, edit_name):
    directory.set_hidden("a")
    before = directory.get_record("a")
    EDITS[edit_name](generate_model()).export(directory["a"])
    directory.sync_files()
    assert directory.get_record("a").may_be_hidden
    directory.index_files()
    after = directory.get_record("a")
    assert (after.id, after.is_hidden, directory.get_labels()) == (before.id, True, {"a": "chair"})
    assert list(directory.catalog.get_latest_snapshot().records) == [before.id]
    assert not is_rendered(directory.catalog.store, before.content_hash)


@pytest.mark.parametrize(("class_name", "seed"), [("rifle", 0), ("table", 0), ("chair", 1)])
def test_another_model_at_the_path_never_has_the_label_or_hidden_flag(directory, class_name, seed):
    directory.set_hidden("a")
    before = directory.get_record("a")
    generate_model(class_name, seed).export(directory["a"])
    for update_catalog in (directory.sync_files, directory.index_files):
        update_catalog()
        after = directory.get_record("a")
        assert (after.id == before.id, after.is_hidden, directory.get_labels()) == (False, False, {"a": ""})


def test_swap_of_similar_models_keeps_ids_and_labels_in_single_file_syncs(directory):
    EDITS["stretched"](generate_model()).export(directory["b"])
    directory.index_files()
    ids = [directory.get_record(stem).id for stem in "ab"]
    for source, target in ("at", "ba", "tb"):
        directory[source].rename(directory[target])
    for stem in "ab":
        directory.index_files(stem)
    assert ([directory.get_record(stem).id for stem in "ba"], directory.get_labels()) == (ids, {"a": "", "b": "chair"})


def test_reverted_file_keeps_its_id_and_current_label(directory):
    model_id = directory.get_record("a").id
    EDITS["stretched"](generate_model()).export(directory["a"])
    directory.index_files()
    directory.set_labels(a="bench")
    generate_model().export(directory["a"])
    directory.index_files()
    assert (directory.get_record("a").id, directory.get_labels()) == (model_id, {"a": "bench"})


def test_new_version_that_is_copied_over_the_old_one_is_an_edit(directory):
    model_id = directory.get_record("a").id
    EDITS["stretched"](generate_model()).export(directory["b"])
    directory.index_files()
    shutil.copyfile(directory["b"], directory["a"])
    directory.index_files()
    assert (directory.get_record("a").id, directory.get_labels()) == (model_id, {"a": "chair", "b": "chair"})


def test_choices_made_before_an_edit_is_resolved_take_precedence(directory):
    directory.set_hidden("a")
    EDITS["stretched"](generate_model()).export(directory["a"])
    directory.sync_files()
    directory.set_labels(a="bench")
    directory.set_hidden("a", is_hidden=False)
    directory.index_files()
    assert (directory.get_record("a").is_hidden, directory.get_labels()) == (False, {"a": "bench"})


def test_identical_invalid_files_have_separate_labels_and_keep_them_when_repaired(directory):
    for stem in "bc":
        directory[stem].write_text("<html>Not found</html>")
    directory.index_files()
    directory.set_labels(b="lamp", c="vase")
    generate_model("lamp").export(directory["b"])
    directory.index_files()
    assert directory.get_labels() == {"a": "chair", "b": "lamp", "c": "vase"}


def test_copies_that_are_given_different_labels_agree_on_the_shortest_path(directory):
    shutil.copyfile(directory["a"], directory["a copy"])
    directory.index_files()
    directory.set_labels(**{"a copy": "backup", "a": "seat"})
    assert directory.get_labels() == {"a": "seat", "a copy": "seat"}


def test_deleted_hidden_copy_hides_no_other_copy(directory):
    shutil.copyfile(directory["a"], directory["b"])
    directory.index_files()
    directory.set_hidden("b")
    directory["b"].unlink()
    directory.index_files()
    shutil.copyfile(directory["a"], directory["c"])
    directory.index_files()
    assert [directory.get_record(stem).is_hidden for stem in "ac"] == [False, False]


def test_identical_files_in_a_moved_directory_keep_their_ids(directory):
    shutil.copyfile(directory["a"], directory["b"])
    directory.sync_files()
    ids = [directory.get_record(stem).id for stem in "ab"]
    directory.path = directory.path.rename(directory.path.with_name("moved"))
    directory.sync_files()
    assert [directory.get_record(stem).id for stem in "ab"] == ids


def test_migration_fills_in_copies_keeps_different_labels_and_retries_transient_failures():
    records = {name: FileRecord(name, name.encode(), "same", is_missing=name == "a") for name in "abcd"}
    for name, error in [("e", "reading the file crashed the parser, or ran out of memory"), ("f", "it has no faces")]:
        records[name] = FileRecord(name, name.encode(), name, processing_error=error)
    migrated = migrate_identity(records, Annotations(labels={"b": "seat", "c": "stool"}, synsets={"a": "key"}))
    labels = {"a": "seat", "b": "seat", "c": "stool", "d": "seat"}
    assert migrated[1] == Annotations(labels=labels, synsets=dict.fromkeys("abcd", "key"))
    assert [record.id for record in migrated[0].values() if record.retry_time] == ["e"]
    assert migrate_identity(*migrated) == migrated

import json

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageColor

from sketchseek import InputError, Library
from sketchseek.encoders.query_images import render_sketch_image
from sketchseek.samples import MODEL_GENERATORS
from sketchseek.samples.rng import create_sample_rng
from sketchseek.segmentation.components import list_parts
from sketchseek.segmentation.contours import synthesize_drawing
from sketchseek.segmentation.drawings import read_spg
from sketchseek.segmentation.meshes import get_labels_path, join_part_meshes, read_segmented_mesh
from sketchseek.segmentation.model import PartModel, PartModelHeader, load_part_model
from sketchseek.segmentation.network import Batch, compute_logits, initialize_weights
from sketchseek.segmentation.points import FEATURE_COUNT, POINT_COUNT, sample_points
from sketchseek.segmentation.visualization import PART_COLORS
from sketchseek.sketches.sketch import Sketch

TABLE_STROKES = [[[0, 100, 100, 0, 0], [0, 0, 8, 8, 0]], [[8, 8], [8, 70]], [[92, 92], [8, 70]]]
STAR_STROKES = [[[50, 61, 98, 68, 79, 50, 21, 32, 2, 39, 50], [0, 35, 35, 57, 91, 70, 91, 57, 35, 35, 0]]]

STORED_WEIGHT_NAMES = "in kinds out ask0 up0 down0 ask1 up1 down1 ask2 up2 down2"
STORED_BIAS_NAMES = "in+ out+ ask0+ up0+ down0+ ask1+ up1+ down1+ ask2+ up2+ down2+"
STORED_FITTED_NAMES = "projection centre mean styles appearances meanings"
STORED_ARRAY_NAMES = set(f"header {STORED_WEIGHT_NAMES} {STORED_BIAS_NAMES} {STORED_FITTED_NAMES}".split())


def generate_segmented_mesh(class_name, index):
    return join_part_meshes(MODEL_GENERATORS[class_name](create_sample_rng(index)))


def write_lollipop_dataset(directory, class_name):
    """Write 13 drawings of a ring above a stick in SPG's format, and return the strokes of the last."""
    rng = np.random.default_rng(0)
    angles = np.linspace(0, 6.3, 30)
    drawings = []
    for _ in range(13):
        radius = rng.uniform(15, 30)
        ring = [(radius * np.cos(angles)).tolist(), (radius * np.sin(angles)).tolist(), [0] * 30]
        stick = [[0, rng.uniform(-9, 9)], [radius, rng.uniform(80, 120)], [1, 1]]
        drawings.append([ring, stick])
    lines = (json.dumps({"drawing": strokes}) for strokes in drawings)
    (directory / f"{class_name}.ndjson").write_text("\n".join(lines))
    (directory / f"{class_name}.txt").write_text("\ufeffring\r\nstick\r\n\r\n", encoding="utf-8")
    return drawings[-1]


def write_segmented_mesh(model, path):
    path.parent.mkdir(exist_ok=True)
    trimesh.Trimesh(model.mesh.vertices, model.mesh.faces, process=False).export(path)
    lines = []
    for part_index, part_name in enumerate(model.part_names):
        face_numbers = 1 + np.flatnonzero(model.part_indices == part_index)
        lines += [part_name, " ".join(map(str, face_numbers))]
    get_labels_path(path).write_text("\n".join(lines))


@pytest.mark.parametrize("class_name", load_part_model(None).header.parts_by_class)
def test_shipped_model_segments_held_out_meshes(indexed_library, class_name):
    part_model = load_part_model(None)
    rng = np.random.default_rng(1)
    accuracies = []
    for index in range(4):
        drawing = synthesize_drawing(generate_segmented_mesh(class_name, index), class_name, rng, 0)
        encoder_output = indexed_library.runtime.encoder.encode_image(render_sketch_image(drawing.sketch))
        segmentation = part_model.segment_sketch(drawing.sketch, encoder_output)
        predicted_names = {pixel: name for name, pixels in segmentation.ink.items() for pixel in pixels}
        pixels = map(tuple, drawing.sketch.pixel_coordinates.tolist())
        matches = [
            predicted_names.get(pixel) == drawing.part_names[part_index]
            for pixel, part_index in zip(pixels, drawing.part_indices, strict=True)
        ]
        accuracies.append(np.mean(matches) if segmentation.kind == class_name else 0)
    assert np.median(accuracies) > 0.8


def test_strokes_and_their_image_have_same_parts(indexed_library):
    image = Image.fromarray(Sketch.from_strokes(TABLE_STROKES).render_image(700, 0.7, 0.01))
    for segmentation in map(indexed_library.parts, (TABLE_STROKES, image)):
        assert segmentation.kind == "table"
        assert {part.name: part.components for part in segmentation.parts} == {"top": 1, "leg": 2}
        assert sum(part.share for part in segmentation.parts) == pytest.approx(1, abs=1e-3)
        assert min(y for _, y in segmentation.ink["leg"]) > 30


def test_out_of_class_sketch_is_rejected_unless_class_is_provided(indexed_library):
    segmentation = indexed_library.parts(STAR_STROKES)
    assert (segmentation.kind, segmentation.parts) == ("", [])
    assert indexed_library.parts(STAR_STROKES, "airplane").parts
    with pytest.raises(InputError, match="no class 'star': its classes are airplane, bicycle"):
        indexed_library.parts(STAR_STROKES, "star")


def test_parts_command_writes_image_and_never_overwrites_sketch(run_cli, sample_sketches, tmp_path):
    sketch_path = sample_sketches["chair"]
    output = json.loads(run_cli("parts", sketch_path, "--json", "--picture", tmp_path / "parts.png").out)
    assert {"seat", "leg"} <= {part["name"] for part in output["parts"]}
    with Image.open(tmp_path / "parts.png") as image:
        colors = {color for _, color in image.getcolors(1 << 20)}
    assert len(colors & set(map(ImageColor.getrgb, PART_COLORS))) == len(output["parts"])
    assert "is an input" in run_cli("parts", sketch_path, "--picture", sketch_path, exit_code=2).err


@pytest.mark.slow
def test_train_parts_learns_from_sketches_and_meshes(run_cli, tmp_path):
    held_out_strokes = write_lollipop_dataset(tmp_path, "lolly_pop")
    write_segmented_mesh(generate_segmented_mesh("table", 0), tmp_path / "desk/1.off")
    model_path = tmp_path / "custom.npz"
    run_cli("train-parts", tmp_path, model_path, "--drawings", 12, "--epochs", 40)
    with np.load(model_path) as arrays:
        assert set(arrays.files) == STORED_ARRAY_NAMES

    library = Library(part_model=model_path)
    segmentation = library.parts(held_out_strokes)
    assert segmentation.kind == "lolly pop"
    assert np.mean(segmentation.ink["stick"], axis=0)[1] > np.max(segmentation.ink["ring"], axis=0)[1]
    assert set(library.parts(TABLE_STROKES, "desk").ink) <= {"top", "leg"}


def test_face_labels_round_trip_and_invalid_ones_are_rejected(tmp_path):
    model = generate_segmented_mesh("table", 0)
    mesh_path = tmp_path / "1.off"
    write_segmented_mesh(model, mesh_path)
    assert (read_segmented_mesh(mesh_path).part_indices == model.part_indices).all()

    get_labels_path(mesh_path).write_text("top\n1 2 0\n")
    with pytest.raises(InputError, match=r"1_labels\.txt: each name needs a line of face numbers"):
        read_segmented_mesh(mesh_path)
    get_labels_path(mesh_path).write_text("top\n1 2\n")
    with pytest.raises(InputError, match=r"1_labels\.txt: every face needs a part"):
        read_segmented_mesh(mesh_path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"drawing": [[[0, 9], [0, 9], [0, 7]]]}', "part index 7"),
        ('{"drawing": [[[0, 9], [0, 9], [0]]]}', "a stroke has 2 points, but 1 part indices"),
        ('{"drawing": [[[0, 9], [0, 9]]]}', "the line is not a drawing"),
        ("[", "the line is not a drawing"),
    ],
)
def test_invalid_spg_drawing_is_reported_with_line_number(tmp_path, line, message):
    write_lollipop_dataset(tmp_path, "a")
    (tmp_path / "a.ndjson").write_text(f"\n{line}")
    with pytest.raises(InputError, match=rf"a\.ndjson:2: {message}"):
        list(read_spg(tmp_path / "a.ndjson"))


@pytest.mark.parametrize("data", [b"", b"words", b"PK\x03\x04"])
def test_invalid_part_model_file_is_rejected(tmp_path, data):
    (tmp_path / "model.npz").write_bytes(data)
    with pytest.raises(InputError, match="not a part model"):
        load_part_model(tmp_path / "model.npz")


@pytest.mark.parametrize(("format_version", "sketch_config_digest"), [(2, "1832258dd23d"), (1, "000000000000")])
def test_part_model_from_another_version_is_rejected(tmp_path, format_version, sketch_config_digest):
    header = PartModelHeader(format_version, sketch_config_digest, {"cup": ["handle"]}, False)
    (tmp_path / "model.npz").write_bytes(PartModel(header, {}).to_bytes())
    with pytest.raises(InputError, match="trained by another version"):
        load_part_model(tmp_path / "model.npz")


def test_part_model_stored_names_and_digest_are_stable(tmp_path):
    model = load_part_model(None)
    assert model.digest == "488819a97720"
    (tmp_path / "model.npz").write_bytes(model.to_bytes())
    with np.load(tmp_path / "model.npz") as arrays:
        assert set(arrays.files) == STORED_ARRAY_NAMES
        assert list(json.loads(arrays["header"].tobytes())) == ["format", "recipe", "parts", "by_stroke"]
    assert load_part_model(tmp_path / "model.npz").digest == model.digest


def test_part_model_digest_depends_on_part_names():
    first, second = (
        PartModel(PartModelHeader(1, "", {"cup": [part_name]}, False), {"in": np.ones(3)})
        for part_name in ("ear", "handle")
    )
    assert first.digest != second.digest


@given(st.lists(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), min_size=1, max_size=9), max_size=6))
def test_sampled_points_are_finite_and_near_their_pixels(strokes):
    sketch = Sketch.from_strokes([[[0, 9], [0, 0]], *(list(zip(*stroke, strict=True)) for stroke in strokes)])
    points = sample_points(sketch)
    assert points.features.shape == (POINT_COUNT, FEATURE_COUNT)
    assert np.isfinite(points.features).all()
    pixel_positions = (sketch.pixel_coordinates - (np.array(sketch.lines.shape[::-1]) - 1) / 2) / 512
    assert np.linalg.norm(points.positions[points.point_indices] - pixel_positions, axis=1).max() < 0.15


@pytest.mark.slow
def test_numpy_logits_match_pytorch():
    import torch

    rng = np.random.default_rng(0)
    weights = initialize_weights(2, 5, 8, rng)
    points = sample_points(Sketch.from_strokes(STAR_STROKES))
    patch_features = rng.random((POINT_COUNT, 8), np.float32)
    inputs = (points.positions, points.group_labels, points.features, patch_features, np.array(1))
    batch = Batch(*(values[np.newaxis] for values in inputs))
    torch_weights = {name: torch.tensor(values) for name, values in weights.items()}
    expected = compute_logits(torch, torch_weights, Batch(*map(torch.tensor, batch)))
    assert compute_logits(np, weights, batch) == pytest.approx(expected.numpy(), abs=1e-4)


def test_component_count_excludes_noise():
    sketch = Sketch.from_strokes([*TABLE_STROKES, [[50, 50], [60, 61]]])
    parts = list_parts(sketch, ["top", "leg"], (sketch.pixel_coordinates[:, 1] > 45).astype(np.uint8))
    assert [(part.name, part.components) for part in parts] == [("top", 1), ("leg", 2)]

import csv
import io
import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from meshes.mesh_variants import make_zip
from sketchseek import InputError
from sketchseek.catalog.records import FileRecord
from sketchseek.catalog.sync import sync_directories
from sketchseek.catalog.uploads import add_uploads
from sketchseek.core.progress import ignore_progress
from sketchseek.labels.matching import derive_labels_from_directories, match_label_file

PATHS_BY_ID = {"a": "sub/one.stl", "b": unicodedata.normalize("NFD", "Café.obj"), "c": "m3.off"}
LABELS_TEXT = "file,label\none.stl,chair\nCafé.obj,Tür\nm3.off,chair\n"
EXPECTED_LABELS = {"a": "chair", "b": "Tür", "c": "chair"}


@pytest.fixture(scope="module")
def read_labels(tmp_path_factory):
    """Match a label file's text against `paths_by_id`, and return the labels and each skipped (line, reason).

    Records whose ids begin with the same letter have the same content hash.
    """
    directory = tmp_path_factory.mktemp("labels").resolve()

    def match_text(text, encoding="utf-8", file_name="labels.csv", paths_by_id=PATHS_BY_ID):
        data = text.replace("DIRECTORY", str(directory)).encode(encoding)
        records = [
            FileRecord(model_id, bytes(directory / path), content_hash=model_id[0])
            for model_id, path in paths_by_id.items()
        ]
        labels, skipped = match_label_file(directory / file_name, data, records)
        return labels, [(row.path.rpartition(":")[2], row.reason) for row in skipped]

    return match_text


@given(
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "My models\n", "My models,\n,\n", "sep=,\n", "Labels, as of May\n\n"]),
    st.sampled_from(["file,label", "FILE NAME , Class", "Model,Category"]),
    st.sampled_from(["", ",\n", "\n\n"]),
)
def test_spreadsheet_export_options_do_not_change_labels(
    read_labels, delimiter, encoding, newline, title, header, blank_rows
):
    text = title + LABELS_TEXT.replace("file,label", header).replace("chair\n", "chair\n" + blank_rows)
    assert read_labels(text.replace(",", delimiter).replace("\n", newline), encoding) == (EXPECTED_LABELS, [])


@pytest.mark.parametrize("row_count", [3, 40])
@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        ("M4\N{MULTIPLICATION SIGN}16", "utf-8"),
        ("below 9€", "utf-8"),
        ("طاولة", "utf-8"),
        ("椅子", "utf-8"),
        ("30\N{MULTIPLICATION SIGN}30\N{MULTIPLICATION SIGN}3", "cp1252"),
        ("below 9€", "cp1252"),
        ("Ø8 ± 0.1°", "cp1252"),
    ],
)
def test_repetitive_non_ascii_labels_are_decoded_without_byte_order_mark(read_labels, label, encoding, row_count):
    paths_by_id = {f"id{index}": f"bracket_{index:02}.stl" for index in range(row_count)}
    text = "".join(f"{path};{label}\n" for path in paths_by_id.values())
    assert read_labels(text, encoding, paths_by_id=paths_by_id) == (dict.fromkeys(paths_by_id, label), [])


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(LABELS_TEXT.removeprefix("file,label\n"), id="no header"),
        pytest.param("A title\n" + LABELS_TEXT.removeprefix("file,label\n"), id="title and no header"),
        pytest.param("chair,one.stl\nTür,Café.obj\nchair,m3.off", id="swapped columns"),
        pytest.param(
            "size,label,notes,path\n1,chair,x,SUB\\ONE.STL\n2,Tür,,DIRECTORY/café.obj\n3,chair,m,./m3.off\n",
            id="extra columns",
        ),
        pytest.param('"name","what"\n"one" , "chair"\n"b","Tür"\n"m3","chair"\n', id="stems and ids"),
        pytest.param(LABELS_TEXT + LABELS_TEXT + "one.stl,\n", id="repeated table"),
    ],
)
def test_table_layout_does_not_change_labels(read_labels, text):
    assert read_labels(text) == (EXPECTED_LABELS, [])


@pytest.mark.parametrize("header", ["No,file,label", "Labels,,\nid,file,class", "#,Datei,Label"])
def test_row_number_column_is_ignored(read_labels, header):
    text = f"{header}\n1,2.off,cat\n2,1.off,dog\n"
    assert read_labels(text, paths_by_id={"x": "1.off", "y": "2.off"}) == ({"y": "cat", "x": "dog"}, [])


@pytest.mark.parametrize("extension", [".off", ""])
@pytest.mark.parametrize("row_numbers", ["123", "312"])
@pytest.mark.parametrize("numeric_stems", ["1", "123"])
def test_name_column_takes_precedence_over_id_column_of_integers(read_labels, extension, row_numbers, numeric_stems):
    paths_by_id = {stem: f"{stem}.off" for stem in ("hinge", "gear", "pin", *numeric_stems)}
    rows = zip(row_numbers, ("hinge", "gear", "pin"), "xyz", strict=True)
    text = "ID,Name,Label\n" + "".join(f"{number},{stem}{extension},{label}\n" for number, stem, label in rows)
    assert read_labels(text, paths_by_id=paths_by_id) == ({"hinge": "x", "gear": "y", "pin": "z"}, [])


def test_integer_ids_name_the_models_next_to_descriptions(read_labels):
    text = "id,name,label\n1,Office chair,seat\n2,Old lamp,light\n"
    assert read_labels(text, paths_by_id={"x": "1.off", "y": "2.off"}) == ({"x": "seat", "y": "light"}, [])


@pytest.mark.parametrize("names", [("lamp", "Office chair"), ("missing.off", "other.off")])
def test_integer_ids_that_may_be_row_numbers_are_rejected(read_labels, names):
    text = f"id,name,label\n1,{names[0]},a\n2,{names[1]},b\n"
    with pytest.raises(InputError, match="could both name the models"):
        read_labels(text, paths_by_id={"x": "1.off", "y": "2.off", "z": "lamp.off"})


def test_directory_label_is_the_same_on_disk_and_uploaded(catalog, tmp_path):
    archive = make_zip({"a.stl": b"a", "inner/b.stl": b"b"})
    files = {"chairs/kit.zip": archive, "top.zip": make_zip({"c.stl": b"c"}), "lamps/d.stl": b"d", "e.stl": b"e"}
    for name, data in files.items():
        (tmp_path / "models" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "models" / name).write_bytes(data)
    sync_directories(catalog, {bytes(tmp_path / "models")}, ignore_progress)
    add_uploads(catalog, files.items())
    snapshot = catalog.get_latest_snapshot()
    labels = derive_labels_from_directories(snapshot)
    labeled_paths = [(snapshot.get_relative_path(snapshot.records[model_id]), labels[model_id]) for model_id in labels]
    expected = [("chairs/kit.zip/a.stl", "chairs"), ("chairs/kit.zip/inner/b.stl", "chairs"), ("lamps/d.stl", "lamps")]
    assert sorted(labeled_paths) == sorted(2 * expected)


def test_labels_equal_to_model_names_do_not_swap_columns(read_labels):
    paths_by_id = {"x": "chair.obj", "y": "stool.obj", "z": "table.obj"}
    for text in ("label,file\nchair,stool\ntable,table\n", "chair,stool.obj\ntable,table.obj\n"):
        assert read_labels(text, paths_by_id=paths_by_id) == ({"y": "chair", "z": "table"}, [])
    assert read_labels("file,label\nstool,chair\ngone,table\n", paths_by_id=paths_by_id)[0] == {"y": "chair"}
    with pytest.raises(InputError, match="columns 1 and 2 could both name the models"):
        read_labels("chair,stool\n", paths_by_id=paths_by_id)


def test_unclosed_quote_is_rejected(read_labels):
    with pytest.raises(InputError, match="unclosed"):
        read_labels(LABELS_TEXT.replace("Tür", '"Tür'))


@pytest.mark.parametrize(
    ("text", "line_number"),
    [(LABELS_TEXT + "\nmissing.stl,x\n", "6"), (LABELS_TEXT.replace("label\n", "label\nmissing.stl,x\n"), "2")],
)
def test_unknown_model_is_reported_with_line_number(read_labels, text, line_number):
    assert read_labels(text) == (EXPECTED_LABELS, [(line_number, "no model is named 'missing.stl'")])


def test_ambiguous_model_name_is_skipped(read_labels):
    labels, ((line_number, reason),) = read_labels(LABELS_TEXT, paths_by_id=PATHS_BY_ID | {"d": "other/one.stl"})
    assert set(labels) == {"b", "c"}
    assert line_number == "2"
    assert "give more of its path" in reason


def test_conflicting_labels_are_skipped(read_labels):
    labels, skipped = read_labels(LABELS_TEXT + "m3,table\none,CHAIR\n")
    assert labels == {"a": "chair", "b": "Tür"}
    assert skipped == [("5", "'m3' is 'table' here and 'chair' on line 4")]


def test_conflicting_labels_of_identical_files_are_skipped(read_labels):
    labels, skipped = read_labels(LABELS_TEXT + "two.stl,table\n", paths_by_id=PATHS_BY_ID | {"a2": "two.stl"})
    assert labels == {"b": "Tür", "c": "chair"}
    assert skipped == [("5", "'two.stl' is 'table' here and 'chair' on line 2, for the identical file 'one.stl'")]


def test_identical_files_with_same_name_are_all_labeled(read_labels):
    paths_by_id = PATHS_BY_ID | {"a2": "other/one.stl"}
    assert read_labels(LABELS_TEXT, paths_by_id=paths_by_id) == (EXPECTED_LABELS | {"a2": "chair"}, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a column"),
        ("one.stl\nm3.off\n", "needs a column"),
        ("one.stl,chair,red\n", "2 columns that could hold the labels"),
    ],
)
def test_unusable_table_is_rejected_with_reason(read_labels, text, message):
    with pytest.raises(InputError, match=message):
        read_labels(text)


def test_cla_file_matches_models_by_member_number(read_labels):
    text = "PSB 1\n1 2\n\nchair 0 2\n3\n9\n"
    assert read_labels(text, file_name="a.CLA") == ({"c": "chair"}, [("6", "no model is named '9'")])


@given(
    st.fixed_dictionaries({model_id: st.text('xyz,;|"\t é', min_size=1, max_size=8) for model_id in PATHS_BY_ID}),
    st.sampled_from(",;\t|"),
)
def test_labels_with_delimiters_and_quotes_round_trip(read_labels, labels, delimiter):
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter)
    writer.writerow(["file", "label"])
    writer.writerows((PATHS_BY_ID[model_id], label) for model_id, label in labels.items())
    expected = {model_id: label.strip() for model_id, label in labels.items() if label.strip()}
    assert read_labels(buffer.getvalue()) == (expected, [])


MALFORMED_TOKENS = [*',;"\n\t\0 ', "x", "y"]


@given(st.lists(st.sampled_from(MALFORMED_TOKENS), max_size=40).map("".join))
def test_text_without_model_names_is_rejected(read_labels, text):
    with pytest.raises(InputError, match="needs a column that names models"):
        read_labels(text)


@given(st.lists(st.sampled_from(MALFORMED_TOKENS), max_size=40).map("".join))
@example('x,"y\ny')
def test_malformed_trailing_rows_are_reported_and_leave_valid_rows_intact(read_labels, trailing_text):
    trailing_rows = csv.reader(io.StringIO(trailing_text, newline=""), skipinitialspace=True)
    stripped_rows = ([cell.strip() for cell in cells[:2]] for cells in trailing_rows)
    labeled_rows = [cells for cells in stripped_rows if len(cells) == 2 and cells[1]]
    if any("\n" in cell for cells in labeled_rows for cell in cells):
        with pytest.raises(InputError, match="unclosed quotation mark"):
            read_labels(LABELS_TEXT + trailing_text)
    else:
        labels, skipped = read_labels(LABELS_TEXT + trailing_text)
        assert labels == EXPECTED_LABELS
        assert [reason for _, reason in skipped] == [f"no model is named {name!r}" for name, _ in labeled_rows]

import pytest

from sketchseek_cli.main import main

PAIRS_TEXT = "a\tb\nsofa#n#1\tchair#n#1\nsofa#n#1\tcouch#n#1\n"
EXPECTED_OUTPUT = "a\tb\tvalue\nsofa#n#1\tchair#n#1\t5\nsofa#n#1\tcouch#n#1\t16\n"


@pytest.fixture
def run_relatedness(wordnet_lexicon, tmp_path, capsys):
    """Run `sketchseek relatedness` on a file with the given text, and return (exit code, stdout, stderr)."""

    def run_command(text, *flags, encoding="utf-8"):
        pairs_path = tmp_path / "pairs.tsv"
        pairs_path.write_bytes(text.encode(encoding))
        exit_code = main(["relatedness", str(pairs_path), *flags])
        return exit_code, *capsys.readouterr()

    return run_command


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(PAIRS_TEXT, id="plain"),
        pytest.param(PAIRS_TEXT.upper(), id="uppercase"),
        pytest.param(PAIRS_TEXT.replace("\n", "\r\n\t\r\n"), id="CRLF and blank rows"),
        pytest.param(PAIRS_TEXT.replace("\t", "; "), id="semicolons"),
        pytest.param(PAIRS_TEXT.removeprefix("a\tb\n"), id="no header"),
        pytest.param(f"Seats, compared\n\n{PAIRS_TEXT}", id="title row"),
        pytest.param("note\tb\ta\nnear\tchair#n#1\tsofa#n#1\nsame\tcouch#n#1\tsofa#n#1", id="reordered columns"),
        pytest.param("1\tsofa#n#1\tchair#n#1\t0.5\n2\tsofa#n#1\tcouch#n#1\n", id="extra columns and no header"),
    ],
)
def test_table_layout_does_not_change_output(run_relatedness, text):
    assert run_relatedness(text) == (0, EXPECTED_OUTPUT, "")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_mark_is_stripped(run_relatedness, encoding):
    assert run_relatedness(PAIRS_TEXT, encoding=encoding) == (0, EXPECTED_OUTPUT, "")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_non_ascii_cell_is_decoded_without_byte_order_mark(run_relatedness, encoding):
    exit_code, stdout, stderr = run_relatedness(f"{PAIRS_TEXT}canapé#n#1\tchair#n#1\n", encoding=encoding)
    assert (exit_code, stdout) == (1, EXPECTED_OUTPUT)
    assert "WordNet has no noun 'canapé'" in stderr


def test_measure_flag_selects_measure(run_relatedness):
    _, stdout, _ = run_relatedness(PAIRS_TEXT, "--measure", "path")
    assert stdout.split()[5::3] == ["0.333333333333333", "1"]


@pytest.mark.parametrize("header", ["a\tb\n", "\n"])
def test_invalid_row_is_skipped_and_reported_with_line_number(run_relatedness, header):
    text = PAIRS_TEXT.replace("a\tb\n", f"{header}sofa#n#9\tchair#n#1\n\nsofa#n#1\n")
    exit_code, stdout, stderr = run_relatedness(text)
    assert (exit_code, stdout) == (1, EXPECTED_OUTPUT)
    assert "pairs.tsv:2: 'sofa#n#9' is unknown" in stderr
    assert "pairs.tsv:4: '' is not a sense" in stderr


@pytest.mark.parametrize("text", ["", "sofa\tchair\n", "sofa#n#1\tchair#n#1\tbed#n#1\n"])
def test_file_without_exactly_two_sense_columns_is_rejected(run_relatedness, text):
    exit_code, stdout, stderr = run_relatedness(text)
    assert (exit_code, stdout) == (2, "")
    assert "pairs.tsv: the file needs two columns" in stderr

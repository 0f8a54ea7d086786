import subprocess
import sys
import zipfile

import nltk
import pytest
from nltk.corpus.reader.wordnet import WordNetError

from sketchseek import InputError, SetupError
from sketchseek.semantics import synset_graph, wordnet
from sketchseek.semantics.wordnet import sense, sense_from_key, senses


def test_sense_has_display_name_and_storage_key(wordnet_lexicon):
    chair = sense("chair#n#1")
    assert (str(chair), chair.word, chair.key) == ("chair#n#1", "chair", "chair%1:06:00::")
    assert chair.synset.lexname() == "noun.artifact"
    assert chair != sense("chair#n#2")
    assert sense(" Table Lamp#N#1 ").name == "table_lamp#n#1"


def test_sense_names_and_keys_round_trip(random_senses):
    for expected in random_senses:
        assert sense(expected.name) == expected
        assert sense_from_key(expected.key).name == expected.name


@pytest.mark.parametrize("word", ["earth", "glasses", "leg"])
def test_sense_numbers_match_nltk_index(wordnet_lexicon, word):
    synsets = [word_sense.synset for word_sense in senses(word)]
    assert synsets == [wordnet_lexicon.synset(f"{word}.n.{number}") for number in range(1, len(synsets) + 1)]
    with pytest.raises(WordNetError):
        wordnet_lexicon.synset(f"{word}.n.{len(synsets) + 1}")


@pytest.mark.parametrize(
    ("name", "message"),
    [("chair", "such as"), ("chair#x#1", "such as"), ("chairs#n#1", "no noun"), ("vase#n#0", "1 to 1")],
)
def test_invalid_sense_name_is_rejected_with_reason(wordnet_lexicon, name, message):
    with pytest.raises(InputError, match=message):
        sense(name)


@pytest.mark.parametrize("key", ["", "chair", "chair%9:06:00::", "chair%1:06:77::"])
def test_unknown_sense_key_is_rejected(wordnet_lexicon, key):
    with pytest.raises(InputError, match="no sense"):
        sense_from_key(key)


def test_parsed_definitions_match_nltk(random_senses):
    for word_sense in random_senses:
        expected = synset_graph._TOKEN_PATTERN.findall(word_sense.synset.definition().lower())
        assert synset_graph.tokenize_definition(word_sense.synset_id) == expected


@pytest.fixture
def empty_nltk_directory(tmp_path, monkeypatch):
    """NLTK's data directory on a simulated machine without WordNet or network access."""

    def fail_download(*_, **__):
        raise ValueError("no route")

    (tmp_path / "nltk/corpora").mkdir(parents=True)
    monkeypatch.setenv("NLTK_DATA", str(tmp_path / "nltk"))
    for variable_name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable_name, str(tmp_path))
    monkeypatch.setattr(nltk, "download", fail_download)
    monkeypatch.setattr(wordnet, "_download_failure", None)
    monkeypatch.setattr(wordnet, "SYSTEM_DIRECTORY", tmp_path / "system")
    return tmp_path / "nltk"


def test_nltk_directory_takes_precedence_over_system_directory(empty_nltk_directory):
    wordnet.SYSTEM_DIRECTORY.mkdir()
    (wordnet.SYSTEM_DIRECTORY / "data.noun").touch()
    (wordnet.SYSTEM_DIRECTORY / "index.sense").touch()
    assert wordnet.locate_wordnet() == wordnet.SYSTEM_DIRECTORY
    (empty_nltk_directory / "corpora/wordnet").mkdir()
    assert wordnet.locate_wordnet() == empty_nltk_directory / "corpora/wordnet"


def test_truncated_archive_is_downloaded_again_once(empty_nltk_directory, monkeypatch):
    (empty_nltk_directory / "corpora/wordnet.zip").write_bytes(b"PK")
    downloaded_packages = []

    def write_archive(package_name, directory, **_):
        downloaded_packages.append(package_name)
        with zipfile.ZipFile(f"{directory}/corpora/wordnet.zip", "w") as archive:
            archive.writestr("wordnet/data.noun", "a line")

    monkeypatch.setattr(nltk, "download", write_archive)
    assert [wordnet.read_database_lines("data.noun") for _ in range(2)] == [["a line"]] * 2
    assert downloaded_packages == ["wordnet"]


def test_failed_download_reports_install_steps_and_is_not_retried_immediately(empty_nltk_directory, monkeypatch):
    for _ in range(2):
        with pytest.raises(SetupError, match=r"no route.*apt install wordnet-base.*NLTK_DATA"):
            wordnet.locate_wordnet()
        monkeypatch.setattr(nltk, "download", lambda *_, **__: pytest.fail("the download was retried"))


def test_hybrid_does_not_import_wordnet_and_semantic_does_not_import_nltk(wordnet_lexicon):
    script = """
import sys, sketchseek.search.searcher, sketchseek.search.methods.hybrid, sketchseek.ranking.concepts
import sketchseek_cli.main
print("sketchseek.semantics.wordnet" in sys.modules)
import sketchseek.search.methods.semantic, sketchseek.semantics.tree
sketchseek.semantics.relatedness.relatedness("leg#n#3", "table#n#2", "belonging")
print("nltk" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "False"]

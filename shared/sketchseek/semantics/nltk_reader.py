"""NLTK's WordNet reader, which provides `Sense.synset`. Searches avoid this module, because NLTK is slow to import."""

import io
import warnings
from pathlib import Path
from typing import Any

import nltk
from nltk.corpus.reader.wordnet import WordNetCorpusReader
from nltk.data import FileSystemPathPointer, ZipFilePathPointer

_NOUN_CATEGORIES = (
    "Tops act animal artifact attribute body cognition communication event feeling food group location motive object "
    "person phenomenon plant possession process quantity relation shape state substance time"
)
_VERB_CATEGORIES = (
    "body change cognition communication competition consumption contact creation emotion motion perception "
    "possession social stative weather"
)
_LEXICOGRAPHER_FILES = (
    *("adj.all", "adj.pert", "adv.all"),
    *(f"noun.{category}" for category in _NOUN_CATEGORIES.split()),
    *(f"verb.{category}" for category in _VERB_CATEGORIES.split()),
    "adj.ppl",
)


def open_reader(database_path: Path) -> WordNetCorpusReader:
    """Open `database_path`, which is a directory of WordNet files or NLTK's ZIP archive of that directory."""
    is_directory = database_path.is_dir()
    # NLTK reads only files below the directories in nltk.data.path.
    nltk.data.path.append(str(database_path if is_directory else database_path.parent))
    if is_directory:
        root = FileSystemPathPointer(str(database_path))
    else:
        root = ZipFilePathPointer(str(database_path), "wordnet/")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The multilingual functions")
        return _EnglishWordNetReader(root, None)


class _EnglishWordNetReader(WordNetCorpusReader):  # type: ignore[misc]
    """A reader that needs neither ``lexnames`` nor NLTK's own copy of WordNet. Debian's packages have neither."""

    def open(self, file: str) -> Any:
        if file == "lexnames":
            return io.StringIO("".join(f"{number} {name} 0\n" for number, name in enumerate(_LEXICOGRAPHER_FILES)))
        return super().open(file)

    def map_wn(self, version: str = "wordnet") -> None:
        """Skip the mapping to NLTK's own copy, which only the multilingual functions use."""

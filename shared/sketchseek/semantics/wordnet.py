"""Location of the WordNet database, and lookup of its senses. The default search never imports this module."""

import io
import logging
import os
import re
import threading
import time
import zipfile
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, override

from sketchseek.core.errors import InputError, SetupError

if TYPE_CHECKING:
    from nltk.corpus.reader.wordnet import Synset, WordNetCorpusReader

SYSTEM_DIRECTORY = Path("/usr/share/wordnet")
SENSE_NAME_PATTERN = re.compile(r"([^#]+)#([nvar])#([0-9]{1,4})", re.IGNORECASE)

# Part of speech by a sense key's synset type. Satellite adjectives (5) are stored and numbered with the adjectives.
_POS_BY_SYNSET_TYPE = {"1": "n", "2": "v", "3": "a", "4": "r", "5": "a"}
_POS_NAMES = {"n": "noun", "v": "verb", "a": "adjective", "r": "adverb"}

# Delay before a failed download is retried, so that a server does not block on it in every request.
_DOWNLOAD_RETRY_SECONDS = 600

logger = logging.getLogger(__name__)

type SynsetId = str
"""A synset's offset and part of speech, in pointer syntax: ``03001627 n``.

It is valid only for the loaded version of WordNet, so never store it.
"""


class _DownloadFailure(NamedTuple):
    retry_time: float
    """The value of `time.monotonic` after which the download is retried."""
    reason: str


_download_lock = threading.Lock()
_download_failure: _DownloadFailure | None = None


@dataclass(frozen=True)
class Sense:
    """One sense of one word. It replaces NLTK's ``Lemma``, which equals every other lemma of the same spelling."""

    key: str
    """The sense key, such as ``chair%1:06:00::``. Store this: sense numbers and offsets differ between versions."""
    name: str = field(compare=False)
    """The display name, such as ``chair#n#1``."""
    synset_id: SynsetId = field(compare=False, repr=False)

    @property
    def word(self) -> str:
        return self.name.partition("#")[0]

    @property
    def pos(self) -> str:
        """The part of speech: ``n``, ``v``, ``a`` or ``r``."""
        return self.synset_id[-1]

    @property
    def number(self) -> int:
        """The sense number, which is 1 for the word's most frequent sense."""
        return int(self.name.rpartition("#")[2])

    @property
    def synset(self) -> Synset:
        return load_nltk_wordnet().synset_from_pos_and_offset(self.pos, int(self.synset_id[:8]))

    @override
    def __str__(self) -> str:
        return self.name


def senses(word: str, pos: str = "n") -> list[Sense]:
    """Return the senses of `word` with part of speech `pos`, most frequent first. `word` is not stemmed."""
    lemma = "_".join(word.lower().split())
    index_lines = _load_sense_index()
    start = bisect_left(index_lines, f"{lemma}%")
    end = bisect_left(index_lines, f"{lemma}&", start)
    rows = map(str.split, index_lines[start:end])
    keys_by_synset: dict[SynsetId, str] = {}
    for key, offset, _, _ in sorted(rows, key=lambda row: int(row[2])):
        if _get_key_pos(key) == pos:
            keys_by_synset.setdefault(f"{offset} {pos}", key)  # One synset can contain both `Earth` and `earth`.
    return [
        Sense(key, f"{lemma}#{pos}#{number}", synset_id)
        for number, (synset_id, key) in enumerate(keys_by_synset.items(), 1)
    ]


def sense(name: str) -> Sense:
    """Return the sense for a `name` such as ``chair#n#1``: word, part of speech and sense number."""
    match = SENSE_NAME_PATTERN.fullmatch(name.strip())
    if not match:
        raise InputError(f"{name!r} is not a sense such as chair#n#1")
    word = match[1]
    pos = match[2].lower()
    number = int(match[3])
    word_senses = senses(word, pos)
    if not word_senses:
        raise InputError(f"{name!r} is unknown: WordNet has no {_POS_NAMES[pos]} {word!r}")
    if not 1 <= number <= len(word_senses):
        raise InputError(f"{name!r} is unknown: the word's senses run from 1 to {len(word_senses)}")
    return word_senses[number - 1]


def sense_from_key(key: str) -> Sense:
    """Return the sense whose `Sense.key` is `key`."""
    synset_id = get_synset_id(key)
    word_senses = senses(key.partition("%")[0], _get_key_pos(key))
    return next(candidate for candidate in word_senses if candidate.synset_id == synset_id)


def get_synset_id(key: str) -> SynsetId:
    """Return the synset of the sense whose `Sense.key` is `key`."""
    index_lines = _load_sense_index()
    line_index = bisect_left(index_lines, f"{key} ")
    if line_index == len(index_lines) or not index_lines[line_index].startswith(f"{key} "):
        raise InputError(f"WordNet has no sense with the key {key!r}")
    offset = index_lines[line_index].split()[1]
    return f"{offset} {_get_key_pos(key)}"


def _get_key_pos(key: str) -> str:
    return _POS_BY_SYNSET_TYPE[key.partition("%")[2][0]]


def read_database_lines(file_name: str) -> list[str]:
    """Return all lines of one database file. Unlike NLTK's reader, this is fast and thread-safe."""
    database_path = locate_wordnet()
    if database_path.is_dir():
        return (database_path / file_name).read_bytes().decode().splitlines()
    with zipfile.ZipFile(database_path) as archive:
        return archive.read(f"wordnet/{file_name}").decode().splitlines()


@cache
def _load_sense_index() -> list[str]:
    return sorted(read_database_lines("index.sense"))


@cache
def load_nltk_wordnet() -> WordNetCorpusReader:
    """Return NLTK's reader, loaded once. It seeks in shared file handles, so it is not thread-safe."""
    from sketchseek.semantics.nltk_reader import open_reader  # Deferred: NLTK is slow to import.

    return open_reader(locate_wordnet())


def locate_wordnet() -> Path:
    """Return the database's directory or ZIP file.

    The search order is NLTK's data directories, `SYSTEM_DIRECTORY`, and a download into NLTK's first data directory.
    """
    global _download_failure
    with _download_lock:  # A ZIP file that another thread is downloading is incomplete.
        if database_path := _find_installed_database():
            return database_path
        if _download_failure is None or time.monotonic() > _download_failure.retry_time:
            reason = _download_database()
            if database_path := _find_installed_database():
                return database_path
            _download_failure = _DownloadFailure(time.monotonic() + _DOWNLOAD_RETRY_SECONDS, reason)
        raise SetupError(
            f"WordNet is not installed, and downloading it failed ({_download_failure.reason}). On Debian or Ubuntu, "
            "run `apt install wordnet-base wordnet-sense-index`. Elsewhere, run "
            "`python -m nltk.downloader -d DIRECTORY wordnet` on a machine with network access, copy DIRECTORY here, "
            "and set NLTK_DATA to it."
        )


def _find_installed_database() -> Path | None:
    for data_directory in _list_nltk_directories():
        unpacked_path = data_directory / "corpora/wordnet"
        if unpacked_path.is_dir():
            return unpacked_path
        zip_path = data_directory / "corpora/wordnet.zip"
        if zipfile.is_zipfile(zip_path):  # False for a truncated download.
            return zip_path
    if all((SYSTEM_DIRECTORY / file_name).is_file() for file_name in ("data.noun", "index.sense")):
        return SYSTEM_DIRECTORY
    return None


def _list_nltk_directories() -> list[Path]:
    """Return the user's NLTK data directories, in NLTK's search order.

    Importing NLTK to read `nltk.data.path` would take longer than all the rest of loading WordNet.
    """
    configured_directories = filter(None, os.environ.get("NLTK_DATA", "").split(os.pathsep))
    return [Path(os.path.expanduser(directory)) for directory in (*configured_directories, "~/nltk_data")]


def _download_database() -> str:
    """Download WordNet, and return the failure reason to report if the database is still missing afterward."""
    import nltk

    logger.info("Downloading WordNet, once.")
    data_directory = str(_list_nltk_directories()[0])
    try:
        nltk.download("wordnet", data_directory, quiet=True, raise_on_error=True, print_error_to=io.StringIO())
    except (OSError, ValueError) as error:
        return str(error)
    return f"the download left no database in {data_directory}"

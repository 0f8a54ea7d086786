"""The concept vocabulary, which bridges the domain gap between sketches and rendered views.

A sketch of a dog and a rendering of one have a low similarity, but the encoder embeds both near the word "dog". So each
embedding is expressed as a mixture of a few thousand WordNet nouns, and the mixtures are compared. The nouns'
embeddings ship with the package, so a search needs neither WordNet nor the text tower.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.tables import get_table_path
from sketchseek.core.vectors import Vectors, normalize_vectors, softmax
from sketchseek.encoders.profile import ENCODER_PROFILE
from sketchseek.ranking.distances import select_nearest

TOP_CONCEPT_COUNT = 16
_ZIPF_OFFSET = 200  # Added to each word's frequency rank, so that about this many words have a similar prior.


class ConceptEmbeddings(NamedTuple):
    vectors: Vectors
    """(concepts, embedding_size) centered unit vectors, one per line of `concepts.tsv`."""
    mean: Vectors
    """The mean text embedding, on which `vectors` were centered."""


def build_prompt(text: str) -> str:
    """Wrap a noun or a text query in the prompt template that works best with the text tower."""
    return f"a drawing of {text}."


@cache
def load_concept_embeddings() -> ConceptEmbeddings:
    table = ENCODER_PROFILE.concept_table
    return ConceptEmbeddings(normalize_vectors(table["vectors"].astype(np.float32)), table["mean"])


@cache
def load_concept_vocabulary() -> list[tuple[str, str]]:
    """Return each concept's word and WordNet sense key, in descending order of word frequency."""
    lines = get_table_path("concepts.tsv").read_text("utf-8").splitlines()
    return [(word, sense_key) for word, _, sense_key in (line.partition("\t") for line in lines)]


def compute_concept_similarities(visual_descriptors: Vectors) -> Vectors:
    """Return the (..., concepts) cosine similarities of centered unit embeddings with every concept."""
    return visual_descriptors @ load_concept_embeddings().vectors.T


def predict_top_concepts(similarities: Vectors, temperature: float) -> tuple[NDArray[np.int16], Vectors]:
    """Return the ids and probabilities of each row's `TOP_CONCEPT_COUNT` most probable concepts, most probable first.

    The prior follows Zipf's law, so "dachshund" needs a higher similarity than "dog".
    """
    frequency_ranks = np.arange(similarities.shape[1], dtype=np.float32)
    logits = similarities / temperature - np.log(frequency_ranks + _ZIPF_OFFSET)
    concept_ids, negated_logits = select_nearest(-logits, TOP_CONCEPT_COUNT)
    return concept_ids.astype(np.int16), softmax(-negated_logits)


def compute_concept_descriptors(visual_descriptors: Vectors, temperature: float) -> Vectors:
    """Return, for each centered unit embedding, the normalized softmax-weighted mean of the concept vectors."""
    weights = softmax(compute_concept_similarities(visual_descriptors) / temperature)
    return normalize_vectors(weights @ load_concept_embeddings().vectors)

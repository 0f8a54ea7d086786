"""Everything that is specific to one pretrained encoder: its checkpoint, input format, fitted tables and thresholds.

Another encoder needs an `Encoder` implementation and a profile with refitted tables and thresholds. This module imports
no inference runtime.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from sketchseek.core.stage_configs import CHECKPOINT_CONFIG, CheckpointConfig
from sketchseek.core.tables import load_table
from sketchseek.encoders.calibration import Calibration, UprightClassifier


@dataclass(frozen=True, kw_only=True)
class SimilarityThresholds:
    """Ranking parameters in units of the encoder's cosine similarity, or of cosine distance (1 - similarity).

    They were tuned on the tuning classes of the SHREC'13 subset and Quick, Draw!, and another encoder needs them
    refitted. The modules of `sketchseek.ranking` that read them give each tuning objective.
    """

    # Diffusion over the model graph.
    query_sigma: float
    """Kernel width of query-model edges. Smaller follows the few best matches; larger, the average match."""
    model_sigma: float
    """Kernel width of model-model edges. Larger blurs the classes of a library that has few models per class."""
    self_loop_distance: float
    """Distance of each node's self-loop. Keeps a model with no close neighbor from losing its score."""
    self_vote_distance: float
    """In concept voting, a model's own prediction weighs as much as that of a neighbor at this distance."""
    near_duplicate_similarity: float
    """Direct score that only another version of the query mesh reaches. Above it, diffusion cannot lower a score."""

    # Example sketches and labels.
    example_sigma: float
    """Kernel width of query-example edges."""
    sigmoid_temperature: float
    """Temperature of the sigmoids around `expansion_threshold` and `label_threshold`."""
    expansion_threshold: float
    """Similarity at which a query's nearest example has probability 0.5 of being of the same class."""
    label_threshold: float
    """Similarity to an example at which its label is applied, if that label scores as well as any other model."""
    same_sketch_similarity: float
    """Above this similarity, a query is increasingly treated as the example itself, whose label the user provided."""
    labeled_model_penalty: float
    """Subtracted from a competing model that has a label itself. About what label pooling adds to its class."""
    label_coherence_range: tuple[float, float]
    """Mean similarity within a label below which scores are not pooled (the label is only organizational), and above
    which they are fully pooled (the label is a class)."""

    # Nouns in file and directory names.
    filename_threshold: float
    """Similarity between a model and a noun in its name at which the noun has probability 0.5 of being correct."""
    filename_temperature: float
    """Temperature of the sigmoid around `filename_threshold`."""

    # Match confidence, which sets `Answer.close`.
    confident_score: float
    """Score that a sketch reaches only through a labeled example or as a tracing. Always a close match."""
    min_match_confidence: float
    """Confidence below which a response reports no close match. Higher gives more true and more false warnings."""
    match_concept_temperature: float
    """Softmax temperature at which a sketch's concept mixture is dominated by its most probable concept."""
    match_concept_weight: float
    """Weight of the best similarity between a candidate model and the sketch's concept mixture."""
    match_recognition_weight: float
    """Negative weight of the sketch's highest concept similarity."""
    match_norm_weight: float
    """Negative weight of the norm of the sketch's centered embedding."""


@dataclass(frozen=True, kw_only=True)
class EncoderProfile:
    """The constants of one encoder. Each table is loaded at its first use."""

    checkpoint: CheckpointConfig

    # Preprocessing.
    image_size: int
    """Side of the training images, in pixels."""
    patch_size: int
    """Side of one image patch, in pixels."""
    max_token_count: int
    """Length of the text tower's input, including the end-of-sequence token."""

    # Architecture.
    embedding_size: int
    head_count: int
    layer_count: int
    patch_feature_layer: int
    """Number of layers after which patch features are read. Later layers trade local for global information."""

    # File names in `sketchseek/tables`. `core.stage_configs` hashes the same files into the stage digests.
    calibration_file_name: str
    upright_classifier_file_name: str
    concept_file_name: str

    thresholds: SimilarityThresholds

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration.from_stored_arrays(load_table(self.calibration_file_name))

    @cached_property
    def upright_classifier(self) -> UprightClassifier:
        return UprightClassifier.from_stored_arrays(load_table(self.upright_classifier_file_name))

    @cached_property
    def concept_table(self) -> dict[str, NDArray[Any]]:
        """The output of `scripts/embed_concepts.py`: centered int8 text embeddings "vectors", and their "mean"."""
        return load_table(self.concept_file_name)


# SigLIP 2 base, with 16 px patches at 224 px.
ENCODER_PROFILE = EncoderProfile(
    checkpoint=CHECKPOINT_CONFIG,
    image_size=224,
    patch_size=16,
    max_token_count=64,
    embedding_size=768,
    head_count=12,
    layer_count=12,
    patch_feature_layer=7,
    calibration_file_name="calibration.npz",
    upright_classifier_file_name="upright.npz",
    concept_file_name="concepts.npz",
    thresholds=SimilarityThresholds(
        query_sigma=0.05,
        model_sigma=0.1,
        self_loop_distance=0.4,
        self_vote_distance=0.15,
        near_duplicate_similarity=0.9,
        example_sigma=0.04,
        sigmoid_temperature=0.04,
        expansion_threshold=0.5,
        label_threshold=0.72,
        same_sketch_similarity=0.95,
        labeled_model_penalty=0.25,
        label_coherence_range=(0.12, 0.3),
        filename_threshold=0.15,
        filename_temperature=0.025,
        confident_score=0.95,
        min_match_confidence=-0.555,
        match_concept_temperature=0.01,
        match_concept_weight=0.44,
        match_recognition_weight=1.56,
        match_norm_weight=1.48,
    ),
)

"""The configuration of each indexing stage: everything that determines its output.

An artifact's key contains the digest of its stage's configuration, and a configuration contains those of its inputs. So
a change here recomputes exactly the artifacts that depend on it. Increment `revision` when a code change alters a
stage's output. The rendering back end and the encoder's device and precision are excluded, because they change the
output only by rounding.

The digest covers the fields' order and their stored names, which `field(name=...)` pins.
"""

from functools import cache
from typing import Literal, get_args

import msgspec
from msgspec import field

from sketchseek.core.hashing import compute_short_hash
from sketchseek.core.tables import hash_table


class StageConfig(msgspec.Struct, frozen=True):
    @property
    @cache  # noqa: B019  There are few instances, and every artifact key needs a digest.
    def digest(self) -> str:
        return compute_short_hash(msgspec.json.encode(self), 12)


class CameraConfig(msgspec.Struct, frozen=True):
    """One shaded view: its direction in degrees, and the side of its image in pixels."""

    azimuth: float
    elevation: float
    size: int


class ViewConfig(StageConfig, frozen=True):
    """The views that are rendered of a model."""

    revision: int = 1
    fill: float = 0.9
    """The fraction of the image that the model spans."""
    up_axes: tuple[str, ...] = ("y", "z", "x", "-y", "-z", "-x")
    default_axis_count: int = field(default=2, name="usual")
    """The number of leading `up_axes` that nearly all files use."""
    cameras: tuple[CameraConfig, ...] = field(
        default=(CameraConfig(40, 20, 160), CameraConfig(40, 20, 224)), name="shots"
    )
    """The first camera estimates the up axis. On the tuning classes, a larger image gains more than a second side."""
    outline_view_count: int = field(default=128, name="outlines")


class UpAxisConfig(StageConfig, frozen=True):
    """The estimation of a model's up axis. Both values are log odds of being upright."""

    default_axis_bonus: float = field(default=1.0, name="usual")
    early_exit_logit: float = field(default=1.5, name="plain")
    """If a default axis exceeds this, the others are not evaluated. Lower is faster and reorients fewer models."""


class CheckpointConfig(StageConfig, frozen=True):
    """The encoder's checkpoint. `revision` versions the inference graphs that are built from it."""

    revision: int = 1
    repository: str = "google/siglip2-base-patch16-224"
    commit: str = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
    sha256: str = "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b"


VIEW_CONFIG = ViewConfig()
UP_AXIS_CONFIG = UpAxisConfig()
CHECKPOINT_CONFIG = CheckpointConfig()


class RenderConfig(StageConfig, frozen=True):
    """A model's views, thumbnails, outlines and fingerprint."""

    outline_table_hash: str = field(name="outline_axes")
    views: ViewConfig = VIEW_CONFIG


@cache
def get_render_config() -> RenderConfig:
    return RenderConfig(hash_table("outlines.npz"))


class EmbeddingConfig(StageConfig, frozen=True):
    """The encoder's embeddings of a model's views."""

    rendering: RenderConfig = field(name="renderings")
    upright_table_hash: str = field(name="stance")
    up_axis: UpAxisConfig = field(default=UP_AXIS_CONFIG, name="poses")
    checkpoint: CheckpointConfig = field(default=CHECKPOINT_CONFIG, name="weights")


@cache
def get_embedding_config() -> EmbeddingConfig:
    return EmbeddingConfig(get_render_config(), hash_table("upright.npz"))


class SketchConfig(StageConfig, frozen=True):
    """The rasterization of a sketch for the encoder. Both lengths are fractions of the image's side."""

    fill: float = 0.8
    stroke_width: float = field(default=0.016, name="pen")
    """On the tuning classes, half this width loses 0.02 of mAP, and a greater one gains nothing."""
    checkpoint: CheckpointConfig = field(default=CHECKPOINT_CONFIG, name="weights")


SKETCH_CONFIG = SketchConfig()


class DescriptorConfig(StageConfig, frozen=True):
    """The contents of a snapshot's segments. The values were chosen on the tuning classes."""

    embedding: EmbeddingConfig = field(name="portraits")
    calibration_table_hash: str = field(name="calibration")
    concept_table_hash: str = field(name="concepts")
    revision: int = 1
    temperature: float = 0.03
    """Of the softmax over concepts. Lower commits to one concept; higher blurs similar classes."""
    neighbor_count: int = field(default=8, name="neighbours")
    """Graph edges per model. More edges diffuse relevance further within large classes, and out of small ones."""


@cache
def get_descriptor_config() -> DescriptorConfig:
    return DescriptorConfig(get_embedding_config(), hash_table("calibration.npz"), hash_table("concepts.npz"))


class ComparisonConfig(StageConfig, frozen=True):
    """The definition of a copy. Increment `revision` when a change to `shapes` or to a parser alters a verdict."""

    revision: int = 1


COMPARISON_CONFIG = ComparisonConfig()

BagType = Literal["galif", "dsift"]
BAG_TYPES: tuple[BagType, ...] = get_args(BagType)

CLASSIC_IMAGE_SIZE = 256
CLASSIC_FILL = (
    0.85  # The fraction of the image that a drawing spans. The margin prevents the Gabor filters' wraparound.
)


class BagConfig(StageConfig, frozen=True):
    """One bag of features of Furuya and Ohbuchi's paper.

    The two constants above and the filters' parameters are not fields: increment `revision` when they change.
    """

    view_count: int = field(name="views")
    vocabulary_table_hash: str = field(name="vocabulary")
    revision: int = 1


class ClassicConfig(StageConfig, frozen=True):
    """Both bags of features, and their comparison."""

    galif: BagConfig
    dsift: BagConfig
    smoothing: float = 0.1
    """Added to the count of every visual word. Values from 0.01 to 0.1 rank alike, and 1 ranks worse."""
    neighbor_count: int = field(default=32, name="neighbours")
    """Edges per node within its own domain. The paper's graph is complete."""

    def get_bag_config(self, bag_type: BagType) -> BagConfig:
        return self.galif if bag_type == "galif" else self.dsift


@cache
def get_classic_config() -> ClassicConfig:
    vocabulary_hash = hash_table("vocabularies.npz")
    return ClassicConfig(galif=BagConfig(162, vocabulary_hash), dsift=BagConfig(42, vocabulary_hash))

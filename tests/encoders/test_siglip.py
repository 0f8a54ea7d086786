"""The encoder with its real weights, compared with `transformers`."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from PIL import Image

from sketchseek import SetupError
from sketchseek.core.settings import Settings
from sketchseek.core.stage_configs import CHECKPOINT_CONFIG
from sketchseek.core.tables import get_table_path
from sketchseek.core.vectors import normalize_vectors
from sketchseek.encoders.checkpoint import WEIGHTS_FILE_NAME, Checkpoint, limit_hub_timeouts
from sketchseek.encoders.inference import get_encoder_cache_directory, load_with_onnxruntime
from sketchseek.encoders.quantization import get_native_precisions
from sketchseek.encoders.siglip import SiglipEncoder
from sketchseek.encoders.siglip_graph import build_vision_graph
from sketchseek.encoders.siglip_inputs import build_image_inputs
from sketchseek.ranking.concepts import build_prompt, load_concept_embeddings

# torch and transformers are imported inside functions, so that collecting this file is fast when its tests are skipped.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:::(torch|transformers|huggingface_hub)")]


@pytest.fixture(scope="module")
def reference_model():
    from transformers import AutoModel

    limit_hub_timeouts()  # transformers downloads its own configuration and tokenizer files.
    return AutoModel.from_pretrained(CHECKPOINT_CONFIG.repository, revision=CHECKPOINT_CONFIG.commit).eval()


@pytest.fixture(scope="module")
def float32_encoder():
    return SiglipEncoder(Settings.load(precision="float32", device="cpu"))


@pytest.fixture(scope="module")
def rgb_image(sample_sketches):
    """A different sketch in the red and green channels, so that swapped channels change the embedding."""
    red, green = (Image.open(sample_sketches[name]).convert("L").resize((224, 224)) for name in ("chair", "vase"))
    return np.dstack([red, green, np.full((224, 224), 200, np.uint8)])


def compute_reference_embedding(reference_model, image):
    import torch

    pixels = torch.tensor(image).permute(2, 0, 1)[None] / 127.5 - 1
    with torch.inference_mode():
        return normalize_vectors(reference_model.vision_model(pixels).pooler_output[0].numpy())


def test_image_embedding_matches_transformers(reference_model, float32_encoder, rgb_image):
    expected = compute_reference_embedding(reference_model, rgb_image)
    assert float32_encoder.embed_image(rgb_image) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("precision", ["auto", *get_native_precisions()[1:-1]])
def test_quantized_embeddings_are_close_to_float32(float32_encoder, rgb_image, precision):
    quantized_encoder = SiglipEncoder(Settings.load(precision=precision, device="cpu"))
    assert quantized_encoder.embed_image(rgb_image) @ float32_encoder.embed_image(rgb_image) > 0.99
    assert quantized_encoder.embed_text("a rocking chair") @ float32_encoder.embed_text("a rocking chair") > 0.99


def test_smaller_image_uses_nearest_position_embeddings(reference_model, float32_encoder, rgb_image, request):
    import torch

    native_ids = torch.arange(196.0).reshape(1, 1, 14, 14)
    position_ids = torch.nn.functional.interpolate(native_ids, (10, 10), mode="nearest-exact").long().reshape(1, -1)
    embeddings = reference_model.vision_model.embeddings
    request.addfinalizer(partial(embeddings.register_buffer, "position_ids", embeddings.position_ids, persistent=False))
    embeddings.register_buffer("position_ids", position_ids, persistent=False)
    small_image = rgb_image[32:192, 32:192]
    expected = compute_reference_embedding(reference_model, small_image)
    assert float32_encoder.embed_image(small_image) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("text", ["a rocking chair", "Ein STUHL, 椅子!", "very " * 100])
def test_text_embedding_matches_transformers(reference_model, float32_encoder, text):
    import torch
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(CHECKPOINT_CONFIG.repository, revision=CHECKPOINT_CONFIG.commit)
    tokens = tokenizer(text.lower(), padding="max_length", max_length=64, truncation=True, return_tensors="pt")
    with torch.inference_mode():
        expected = normalize_vectors(reference_model.text_model(tokens.input_ids).pooler_output[0].numpy())
    assert float32_encoder.embed_text(text) == pytest.approx(expected, abs=1e-4)


def test_onnxruntime_embedding_matches_transformers(reference_model, rgb_image):
    """Runs the code path of an NVIDIA GPU, with the CPU execution provider instead of CUDA's."""
    settings = Settings.load()
    read_tensor = Checkpoint(settings.encoder, get_encoder_cache_directory(settings)).open_tensors().get_tensor
    run_inference = load_with_onnxruntime(
        "image", lambda: build_vision_graph(read_tensor), settings, "CPUExecutionProvider"
    )
    embedding = normalize_vectors(run_inference(build_image_inputs(rgb_image))[0][0])
    assert embedding == pytest.approx(compute_reference_embedding(reference_model, rgb_image), abs=1e-4)


def test_shipped_concept_table_matches_encoder(float32_encoder):
    with get_table_path("concepts.tsv").open(encoding="utf-8") as file:
        words = [line.split("\t")[0] for line in file]
    concepts = load_concept_embeddings()
    assert len(words) == len(concepts.vectors)
    for word in ("chair", "teapot"):
        embedding = normalize_vectors(float32_encoder.embed_text(build_prompt(f"a {word}")) - concepts.mean)
        assert embedding @ concepts.vectors[words.index(word)] > 0.99


def test_encoder_directory_is_verified_with_cold_and_warm_cache(tmp_path, rgb_image, float32_encoder):
    weights_path = tmp_path / "weights" / WEIGHTS_FILE_NAME
    weights_path.parent.mkdir()
    settings = Settings.load(encoder=weights_path.parent, cache=tmp_path / "cache")

    def assert_missing_and_wrong_weights_are_refused():
        with pytest.raises(SetupError, match=r"has no model\.safetensors"):
            SiglipEncoder(settings).embed_image(rgb_image)
        weights_path.write_bytes(b"other weights")
        with pytest.raises(SetupError, match="is corrupt, or is not from"):
            SiglipEncoder(settings).embed_image(rgb_image)
        weights_path.unlink()

    assert_missing_and_wrong_weights_are_refused()
    os.symlink(Checkpoint(None).get_file_path(WEIGHTS_FILE_NAME), weights_path)
    assert SiglipEncoder(settings).embed_image(rgb_image) @ float32_encoder.embed_image(rgb_image) > 0.99
    assert any(get_encoder_cache_directory(settings).glob("vision-*"))
    weights_path.unlink()
    assert_missing_and_wrong_weights_are_refused()


def test_search_uses_no_network_telemetry_or_torch(indexed_library, sample_sketches):
    indexed_library.search(text="chair")
    script = f"""
import sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and print(event))
from sketchseek import Library
assert Library({str(indexed_library.settings.data)!r}).search({str(sample_sketches["chair"])!r}, text="chair")
print(*sorted({{"openvino_telemetry", "openvino.tools.ovc", "torch", "transformers"}} & sys.modules.keys()), end="")
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout == b""

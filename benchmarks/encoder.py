"""Time the image encoder on each runtime, on one core, and compare its output with that of `transformers`.

python benchmarks/encoder.py
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers
from images import measure_milliseconds

from sketchseek import samples
from sketchseek.core.settings import Settings
from sketchseek.core.stage_configs import CHECKPOINT_CONFIG
from sketchseek.core.vectors import normalize_vectors
from sketchseek.encoders.checkpoint import Checkpoint, limit_hub_timeouts
from sketchseek.encoders.quantization import get_native_precisions
from sketchseek.encoders.query_images import render_sketch_image
from sketchseek.encoders.siglip import SiglipEncoder
from sketchseek.encoders.siglip_graph import build_vision_graph
from sketchseek.encoders.siglip_inputs import build_image_inputs
from sketchseek.search.query import load_sketch

type ImageEmbedder = Callable[[np.ndarray], np.ndarray]

REFERENCE_RUNTIME = "transformers, float32"


def load_transformers_embedder() -> ImageEmbedder:
    limit_hub_timeouts()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    model = transformers.SiglipVisionModel.from_pretrained(
        CHECKPOINT_CONFIG.repository, revision=CHECKPOINT_CONFIG.commit
    ).eval()
    return lambda image: model(torch.tensor(image).expand(1, 3, -1, -1) / 127.5 - 1).pooler_output[0].numpy()


def load_onnxruntime_embedder() -> ImageEmbedder:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(build_vision_graph(Checkpoint(None).open_tensors().get_tensor), options)
    return lambda image: session.run(None, build_image_inputs(image))[0][0]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        images = [render_sketch_image(load_sketch(path)) for path in samples.write_sketches(Path(directory))]

    embedders = {REFERENCE_RUNTIME: load_transformers_embedder(), "ONNX Runtime, float32": load_onnxruntime_embedder()}
    for precision in reversed(get_native_precisions()):
        settings = Settings.load(cores=1, device="cpu", precision=precision)
        embedders[f"OpenVINO, {precision}"] = SiglipEncoder(settings).embed_image
    embeddings = {
        name: normalize_vectors(np.stack([embed_image(image) for image in images]))
        for name, embed_image in embedders.items()
    }
    for name, embed_image in embedders.items():
        min_similarity = (embeddings[name] * embeddings[REFERENCE_RUNTIME]).sum(axis=1).min()
        print(f"| {name} | {measure_milliseconds(embed_image, images):.0f} | {min_similarity:.4f} |", flush=True)


if __name__ == "__main__":
    main()

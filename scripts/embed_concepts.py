"""Embed the words in concepts.tsv, and write the centered embeddings to concepts.npz as int8.

python scripts/embed_concepts.py
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from tqdm import tqdm

from sketchseek.core.settings import Settings
from sketchseek.core.tables import get_table_path
from sketchseek.encoders.profile import ENCODER_PROFILE
from sketchseek.encoders.siglip import SiglipEncoder
from sketchseek.ranking.concepts import build_prompt


def main() -> None:
    words = [line.split("\t")[0] for line in get_table_path("concepts.tsv").read_text("utf-8").splitlines()]
    prompts = [build_prompt(f"{'an' if word[0] in 'aeiou' else 'a'} {word}") for word in words]
    settings = Settings.load()
    encoder = SiglipEncoder(settings, settings.worker_count)
    with ThreadPoolExecutor(settings.worker_count) as pool:
        embeddings = np.stack(list(tqdm(pool.map(encoder.embed_text, prompts), total=len(prompts))))
    mean = embeddings.mean(axis=0)
    embeddings -= mean
    # Each row is normalized when it is loaded, so it can use the full int8 range.
    quantized = np.rint(127 * embeddings / abs(embeddings).max(axis=1, keepdims=True)).astype(np.int8)
    # Stage digests hash the file, so the array names must not change.
    np.savez(get_table_path(ENCODER_PROFILE.concept_file_name), vectors=quantized, mean=mean)


if __name__ == "__main__":
    main()

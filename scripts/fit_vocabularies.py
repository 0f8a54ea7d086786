"""Fit vocabularies.npz: GALIF's k-means codebook and dense SIFT's clustering tree.

    python scripts/fit_vocabularies.py DATA

DATA is the benchmark data directory (see docs/benchmarks.md). corpus.py lists the subset that is used.
"""

import argparse
from pathlib import Path

import numpy as np
from corpus import iterate_meshes, sample_sketches
from tqdm import tqdm

from sketchseek.core.stage_configs import CLASSIC_FILL, CLASSIC_IMAGE_SIZE, get_classic_config
from sketchseek.core.tables import get_table_path
from sketchseek.features.bags import render_sketch_images
from sketchseek.features.dsift import compute_dense_sift
from sketchseek.features.galif import compute_galif, normalize_rotation
from sketchseek.features.vocabularies import ClusteringTree, Codebook, get_stored_arrays
from sketchseek.rendering.buffers import render_buffers
from sketchseek.rendering.contours import draw_range_image, draw_suggestive_contours
from sketchseek.rendering.projection import make_uniform_cameras, project_mesh

GALIF_WORD_COUNT = 2500
DSIFT_WORD_COUNT = 30_000
VIEWS_PER_MESH = 4
GALIF_SAMPLES_PER_IMAGE = 40


def sample_galif(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # The copy lets the unsampled descriptors be freed.
    return rng.permutation(compute_galif(image))[:GALIF_SAMPLES_PER_IMAGE].copy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data_directory = parser.parse_args().data
    rng = np.random.default_rng(0)

    galif_descriptors = []
    sift_descriptors = []
    for mesh in tqdm(iterate_meshes(data_directory)):
        for camera in rng.choice(make_uniform_cameras(get_classic_config().galif.view_count), VIEWS_PER_MESH):
            buffers = render_buffers(mesh, project_mesh(mesh, camera, CLASSIC_IMAGE_SIZE, CLASSIC_FILL))
            galif_descriptors.append(sample_galif(normalize_rotation(draw_suggestive_contours(buffers)), rng))
            sift_descriptors.append(compute_dense_sift(draw_range_image(buffers), rng))
    for sketch in tqdm(sample_sketches(data_directory)):
        galif_descriptors += [sample_galif(image, rng) for image in render_sketch_images(sketch)]

    codebook = Codebook.fit(np.concatenate(galif_descriptors), GALIF_WORD_COUNT, rng)
    tree = ClusteringTree.fit(np.concatenate(sift_descriptors), DSIFT_WORD_COUNT, rng)
    np.savez_compressed(get_table_path("vocabularies.npz"), allow_pickle=False, **get_stored_arrays(codebook, tree))


if __name__ == "__main__":
    main()

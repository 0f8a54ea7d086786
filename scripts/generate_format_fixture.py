"""Generate a small library that uses every stored field, with the answers that the installed version gives for it.

    python scripts/generate_format_fixture.py tests/fixtures/format_1.tar.xz

Run this once per store format, with the release that introduced the format, and never regenerate an existing fixture:
its purpose is to hold bytes that an earlier release wrote. Commit d62d843 generated `format_1.tar.xz`. Apart from the
sample model generator, the script uses only the documented Python API, commands and HTTP routes. It
needs the encoder's weights, WordNet and the `train` extra.

The archive contains `store/` (the data directory), `part_model.npz` and `expected.json`. Records store absolute paths,
so the files are created under `--root`, which must not exist and is deleted afterward.
"""

import argparse
import io
import json
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import msgspec
import numpy as np
import trimesh
from trimesh.exchange.stl import export_stl

from sketchseek import Library, samples

type Strokes = list[list[list[int]]]

COMMAND = [sys.executable, "-m", "sketchseek_cli"]
TIMEOUT_SECONDS = 600
STAT_SIGNATURE_DELAY_SECONDS = 3  # A file that was modified in the last two seconds gets no stat signature.
OPEN_JOB_SKETCH_COUNT = 40  # Enough that the gateway stops before the job completes.
TRAINING_DRAWING_COUNT = 8

# Polylines of (x, y) points, with y down, by class name and part name.
POLYLINES = {
    "chair": {
        "back": [[(20, 100), (20, 0), (90, 0), (90, 100)], [(20, 40), (90, 40)]],
        "seat": [[(20, 100), (90, 100), (120, 125), (50, 125), (20, 100)]],
        "leg": [[(20, 100), (20, 185)], [(50, 125), (50, 210)], [(120, 125), (120, 210)]],
    },
    "table": {
        "top": [[(0, 0), (170, 0), (210, 35), (40, 35), (0, 0)]],
        "leg": [[(0, 0), (0, 100)], [(40, 35), (40, 135)], [(170, 35), (170, 100)], [(210, 35), (210, 135)]],
    },
}


def make_labeled_strokes(class_name: str, seed: int) -> Strokes:
    """Return a jittered drawing of `class_name` as `[xs, ys, part_indices]` strokes."""
    rng = np.random.default_rng(seed)
    strokes = []
    for part_index, polylines in enumerate(POLYLINES[class_name].values()):
        for polyline in polylines:
            xs, ys = (np.array(polyline) + rng.integers(0, 7, (len(polyline), 2))).T.tolist()
            strokes.append([xs, ys, [part_index] * len(polyline)])
    return strokes


def make_strokes(class_name: str, seed: int) -> Strokes:
    """Return a jittered drawing of `class_name` as `[xs, ys]` strokes."""
    return [stroke[:2] for stroke in make_labeled_strokes(class_name, seed)]


def make_zip(members: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def load_sample_meshes(directory: Path) -> dict[str, trimesh.Trimesh]:
    """Generate one sample model per class in `directory`, and return the meshes by class name."""
    return {class_name: trimesh.load_mesh(path) for path, class_name in samples.write_models(directory, 1).items()}


def write_model_directory(root: Path, meshes: dict[str, trimesh.Trimesh]) -> Path:
    """Write four distinct models, and one file for each other state that a record can have."""
    directory = root / "models"
    directory.mkdir()
    meshes["chair"].export(directory / "chair.stl")
    meshes["table"].export(directory / "table.stl")
    meshes["lamp"].export(directory / "hidden.stl")

    # A resized duplicate with external buffers, in a linked directory.
    (root / "shared").mkdir()
    meshes["table"].copy().apply_scale(2).export(root / "shared" / "large.gltf")
    (directory / "linked").symlink_to(root / "shared")

    chair_bytes = (directory / "chair.stl").read_bytes()
    (directory / "pack.zip").write_bytes(make_zip({"copies/chair.stl": chair_bytes}))
    (directory / "deleted.stl").write_bytes(chair_bytes)
    (directory / "corrupt.obj").write_text("v 0 0 0\nf 1 2 3\n")
    (directory / "dangling.stl").symlink_to(root / "missing.stl")
    (directory / "scene.blend").write_bytes(b"BLENDER")
    time.sleep(STAT_SIGNATURE_DELAY_SECONDS)
    return directory


def train_part_model(root: Path) -> Path:
    directory = root / "training"
    directory.mkdir()
    for class_name, parts in POLYLINES.items():
        drawings = (make_labeled_strokes(class_name, seed) for seed in range(TRAINING_DRAWING_COUNT))
        (directory / f"{class_name}.ndjson").write_text("\n".join(json.dumps({"drawing": d}) for d in drawings))
        (directory / f"{class_name}.txt").write_text("\n".join(parts))
    path = root / "part_model.npz"
    subprocess.run([*COMMAND, "--data", root / "store", "train-parts", directory, path], check=True)
    return path


@contextmanager
def run_gateway(data_directory: Path) -> Iterator[httpx.Client]:
    """Run `sketchseek serve` on a free loopback port, and yield a client for its API."""
    command = [*COMMAND, "--data", str(data_directory), "serve", "--host", "127.0.0.1", "--port", "0", "--no-auth"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            banner = process.stdout.readline()
            if not (match := re.search(r"http://[\d.:]+", banner)):
                raise RuntimeError(f"the gateway printed no URL: {banner!r}")
            with httpx.Client(base_url=f"{match[0]}/api/v1", timeout=TIMEOUT_SECONDS, trust_env=False) as client:
                yield client
        finally:
            process.send_signal(signal.SIGINT)


def wait_for_job(client: httpx.Client, submission: httpx.Response) -> Any:
    """Poll the job that `submission` created until it ends, and return its final state."""
    job = submission.raise_for_status().json()
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while job["state"] == "open":
        if time.monotonic() > deadline:
            raise TimeoutError(f"job {job['id']} is still open after {TIMEOUT_SECONDS} seconds")
        time.sleep(0.2)
        job = client.get(f"/jobs/{job['id']}").raise_for_status().json()
    return job


def run_jobs(data_directory: Path, upload: bytes, model_id: str) -> dict[str, Any]:
    """Complete an ingest job and a search job, and leave a second search job open so that its request is stored."""
    sketch_files = [("sketch", (f"{name}.json", json.dumps(make_strokes(name, 300)))) for name in POLYLINES]
    drawings = "\n".join(json.dumps({"drawing": make_strokes("chair", seed)}) for seed in range(OPEN_JOB_SKETCH_COUNT))
    open_job_form = {
        "text": "oak",
        "like": model_id,
        "folder": "linked",
        "format": "gltf",
        "label": "table",
        "under": "furniture",
        "offset": "1",
        "top": "3",
    }
    with run_gateway(data_directory) as client:
        ingest_job = wait_for_job(client, client.post("/models", files={"file": ("upload.zip", upload)}))
        search_job = wait_for_job(client, client.post("/jobs", files=sketch_files, data={"method": "semantic"}))
        search_job_results = client.get(f"/jobs/{search_job['id']}/results").raise_for_status().json()
        response = client.post("/jobs", files={"sketch": ("batch.ndjson", drawings)}, data=open_job_form)
        open_job = response.raise_for_status().json()
    return {"ingest": ingest_job, "search": search_job, "search_results": search_job_results, "open": open_job}


def collect_answers(library: Library, chair_id: str, table_id: str) -> dict[str, Any]:
    """Return the library's answers, with the queries that produced them."""
    sketch = make_strokes("chair", 200)
    queries: list[dict[str, Any]] = [
        {"method": "hybrid", "sketch": sketch},
        {"method": "hybrid", "like": chair_id},
        {"method": "semantic", "sketch": sketch},
        {"method": "semantic", "parts": "leg,leg,seat,back"},
        {"method": "galif", "sketch": sketch},
        {"method": "dsift", "like": table_id},
        {"method": "cdmr", "sketch": sketch},
    ]
    segmentation = library.parts(sketch)
    return {
        "searches": [{"query": query, "results": library.search(**query)} for query in queries],
        "parts": {"sketch": sketch, "kind": segmentation.kind, "parts": segmentation.parts},
        "duplicates": library.duplicates(),
        "labels": library.labels(),
        "examples": [{"id": e.id, "name": e.name, "label": e.label} for e in library.examples()],
        "models": [library.model(model.id) for model in library.models().models],
        "corrected_synset": {"id": table_id, "placement": library.synset(table_id)},
        "status": library.status(),
    }


def build_library(root: Path) -> None:
    """Create `store/`, `part_model.npz` and `expected.json` in `root`."""
    meshes = load_sample_meshes(root / "samples")
    directory = write_model_directory(root, meshes)
    library = Library(root / "store", part_model=train_part_model(root))
    library.add(directory, classic=True)
    (directory / "deleted.stl").unlink()
    library.add()

    chair_id = library.model(directory / "chair.stl").id
    table_id = library.model(directory / "table.stl").id
    library.remove(directory / "hidden.stl")
    library.label({chair_id: "chair", table_id: "table"})
    library.set_synsets({table_id: "desk#n#1"})
    library.add_examples(make_strokes("chair", 100), label="chair")
    library.add_examples(make_strokes("table", 100))

    guitar_bytes = export_stl(meshes["guitar"])
    upload = make_zip({"instruments/guitar.stl": guitar_bytes, "source.blend": b"BLENDER"})
    jobs = run_jobs(root / "store", upload, chair_id)
    if not (root / "store/jobs/work" / jobs["open"]["id"] / "batch").exists():
        raise RuntimeError(f"job {jobs['open']['id']} ended before the gateway stopped: raise OPEN_JOB_SKETCH_COUNT")

    # Compact the segments, and compute the upload's classic features.
    library.add()
    expected = collect_answers(library, chair_id, table_id) | {"jobs": jobs}
    if findings := library.check():
        raise RuntimeError(f"the generated library fails its check: {findings}")
    (root / "expected.json").write_bytes(msgspec.json.format(msgspec.json.encode(expected)))


def normalize_member(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Drop the owner and the modification time of an archive member, and omit the lock file and temporary files."""
    if Path(member.name).name.startswith("."):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path, help="the .tar.xz file to write")
    parser.add_argument("--root", type=Path, default=Path("/srv/library"), help="the temporary working directory")
    arguments = parser.parse_args()

    arguments.root.mkdir()
    try:
        build_library(arguments.root)
        with tarfile.open(arguments.output, "w:xz") as archive:
            for name in ("expected.json", "part_model.npz", "store"):
                archive.add(arguments.root / name, name, filter=normalize_member)
    finally:
        shutil.rmtree(arguments.root)


if __name__ == "__main__":
    main()

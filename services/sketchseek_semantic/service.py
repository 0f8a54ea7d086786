"""The semantic service: executes operations that need WordNet or the part model. The first sketch loads the encoder."""

from sketchseek import Library
from sketchseek.semantics.synset_graph import get_definition
from sketchseek.semantics.wordnet import sense
from sketchseek_cluster.worker import UNLIMITED_PREFETCH, Worker


def run_service(library: Library, host: str, port: int) -> None:
    worker = Worker("semantic", library)
    get_definition(sense("entity#n#1").synset_id)  # Loads WordNet, or raises a `SetupError` with install instructions.
    worker.register_rpc_handler()
    worker.serve_tasks(host, port, UNLIMITED_PREFETCH)

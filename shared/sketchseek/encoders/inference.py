"""Inference on an ONNX graph: with OpenVINO, or with ONNX Runtime where its CUDA build is installed."""

import os
import sys
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.errors import SetupError
from sketchseek.core.files import write_synced
from sketchseek.core.hashing import compute_short_hash
from sketchseek.core.settings import Settings
from sketchseek.encoders.quantization import QUANTIZATIONS, get_native_precisions

# Takes a graph's inputs by name and returns its outputs. Thread-safe.
type InferenceFunction = Callable[[Mapping[str, NDArray[Any]]], list[NDArray[np.float32]]]
# Returns a serialized ONNX graph.
type GraphFactory = Callable[[], bytes]


def get_encoder_cache_directory(settings: Settings) -> Path:
    return settings.cache / "encoder"


def load_graph(cache_key: str, build_graph: GraphFactory, settings: Settings, stream_count: int) -> InferenceFunction:
    """Load a graph on the best device, to serve `stream_count` concurrent callers.

    `cache_key` identifies the result of `build_graph`, which is not called if a compiled copy is cached.
    """
    if settings.device != "cpu":
        run_inference = load_with_onnxruntime(cache_key, build_graph, settings, "CUDAExecutionProvider")
        if run_inference:
            return run_inference
    return load_with_openvino(cache_key, build_graph, settings, stream_count)


def load_with_onnxruntime(
    cache_key: str, build_graph: GraphFactory, settings: Settings, provider: str
) -> InferenceFunction | None:
    """Return None unless ONNX Runtime is installed and the execution provider `provider` initializes."""
    if not find_spec("onnxruntime"):
        return None
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    if provider not in onnxruntime.get_available_providers():
        return None
    if provider == "CUDAExecutionProvider":
        onnxruntime.preload_dlls()
    from sketchseek.encoders.siglip_graph import build_identity_graph

    # A CUDA build lists its provider even on a machine without a GPU, and then falls back to its slower CPU kernels.
    if onnxruntime.InferenceSession(build_identity_graph(), providers=[provider]).get_providers()[0] != provider:
        return None
    graph_path = _create_file_once(get_encoder_cache_directory(settings) / f"{cache_key}.onnx", build_graph)
    session = onnxruntime.InferenceSession(graph_path, providers=[provider])
    return lambda inputs: list(session.run(None, inputs))


def load_with_openvino(
    cache_key: str, build_graph: GraphFactory, settings: Settings, stream_count: int
) -> InferenceFunction:
    openvino = _import_openvino()
    core = openvino.Core()
    device = _select_device(core, settings)
    precision = _select_precision(device, settings)
    config = QUANTIZATIONS[precision].openvino_config.copy()
    if device == "CPU":
        config |= {
            "NUM_STREAMS": stream_count,
            "INFERENCE_NUM_THREADS": settings.worker_count,
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": stream_count > 1,
        }

    platform_name = openvino.__version__ + core.get_property(device, "FULL_DEVICE_NAME")
    platform_hash = compute_short_hash(platform_name.encode(), 12)
    blob_path = get_encoder_cache_directory(settings) / f"{cache_key}-{precision}-{platform_hash}.blob"

    def compile_graph() -> Any:
        graph = QUANTIZATIONS[precision].quantize_weights(core.read_model(build_graph()))
        return core.compile_model(graph, device, config).export_model().getbuffer()

    _create_file_once(blob_path, compile_graph)
    try:
        model = core.import_model(openvino.tensor_from_file(str(blob_path)), device, config)
    except RuntimeError as error:
        raise SetupError(f"the compiled encoder cannot be loaded: delete {blob_path} and retry ({error})") from error

    idle_requests: SimpleQueue[Any] = SimpleQueue()
    for _ in range(stream_count):
        idle_requests.put(model.create_infer_request())

    def run_inference(inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[np.float32]]:
        request = idle_requests.get()
        try:
            return list(request.infer(inputs).values())
        finally:
            idle_requests.put(request)

    return run_inference


def _select_precision(device: str, settings: Settings) -> str:
    if device != "CPU" or settings.precision == "float32":
        return "float32"
    native_precisions = get_native_precisions()
    if settings.precision == "auto":
        return native_precisions[0]
    if settings.precision not in native_precisions:
        raise SetupError(
            f"this CPU has no instructions for {settings.precision}: "
            f"the supported values of precision are {', '.join(native_precisions)}"
        )
    return settings.precision


def _create_file_once(path: Path, build_content: Callable[[], bytes]) -> Path:
    """Write `build_content()` to `path` unless it exists. Of several concurrent processes, only one builds it."""
    if path.exists():
        return path
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            temporary_path = path.with_suffix(".tmp")
            write_synced(temporary_path, build_content())
            temporary_path.rename(path)
    return path


def _select_device(core: Any, settings: Settings) -> str:
    """Select an OpenVINO device. An integrated GPU is used only if `settings.device` is "gpu"."""
    if settings.device == "cpu":
        return "CPU"
    for device in core.available_devices:
        if device.startswith("GPU") and (
            settings.device == "gpu" or core.get_property(device, "DEVICE_TYPE").name == "DISCRETE"
        ):
            return str(device)
    if settings.device == "gpu":
        raise SetupError(
            "device is 'gpu', but no GPU was found: an NVIDIA GPU requires sketchseek's `cuda` extra, "
            "and an Intel GPU requires its driver"
        )
    return "CPU"


def _import_openvino() -> Any:
    """Import OpenVINO without its model converter, which sends telemetry at each import."""
    converter_module_name = "openvino.tools.ovc"
    if "openvino" not in sys.modules:
        sys.modules[converter_module_name] = None  # type: ignore[assignment]
        try:
            import openvino
        finally:
            sys.modules.pop(converter_module_name, None)
    import openvino

    return openvino

"""The pyrender backend, on EGL."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchseek.core.errors import InputError, SetupError
from sketchseek.meshes.mesh import Mesh
from sketchseek.rendering.projection import Projection

os.environ.setdefault("PYOPENGL_PLATFORM", "egl")
try:
    import pyrender
    from OpenGL import GL
except (ImportError, AttributeError) as error:
    raise SetupError(f"the pyrender renderer needs sketchseek's `pyrender` extra and EGL: {error}") from error

# The camera's distance from the origin, and its clipping planes on either side of the unit ball.
_CAMERA_DISTANCE = 3.0
_NEAR_PLANE = 1.5
_FAR_PLANE = 4.5
_MAX_FACES = (1 << 24) - 1  # Face indices are encoded in 24-bit color, and black is the background.


class OpenGLBackend:
    """Draws each face in a color that encodes its index. Only the thread that created an instance may use it."""

    def __init__(self) -> None:
        try:
            self._offscreen_renderer = pyrender.OffscreenRenderer(1, 1)
        except Exception as error:  # PyOpenGL, ctypes and pyrender each raise their own exception types.
            raise SetupError(f"the pyrender renderer cannot open an EGL context: {error}") from error
        # pyrender has no public option to disable multisampling.
        self._offscreen_renderer._renderer = _SingleSampleRenderer(1, 1)
        self._mesh: Mesh | None = None

    def __call__(self, mesh: Mesh, projection: Projection) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        if mesh is not self._mesh:
            self._scene = _build_scene(mesh)
            self._mesh = mesh
        camera, size, scale, (x, y), _ = projection
        pose = np.eye(4)
        pose[:3, :3] = camera.T * [1, -1, -1]
        pose[:3, 3] = camera.T @ [(size / 2 - x) / scale, (size / 2 - y) / scale, -_CAMERA_DISTANCE]
        camera_node = self._scene.main_camera_node
        camera_node.camera.xmag = camera_node.camera.ymag = size / 2 / scale
        self._scene.set_pose(camera_node, pose)

        self._offscreen_renderer.viewport_width = self._offscreen_renderer.viewport_height = size
        flags = pyrender.RenderFlags.FLAT | pyrender.RenderFlags.SKIP_CULL_FACES
        colors, perspective_depth = self._offscreen_renderer.render(self._scene, flags)
        face_indices = colors.astype(np.int32) @ np.array([1, 1 << 8, 1 << 16], np.int32) - 1
        # pyrender converts depth with the perspective formula even for an orthographic camera. This inverts it.
        distance = _NEAR_PLANE + _FAR_PLANE - _NEAR_PLANE * _FAR_PLANE / np.maximum(perspective_depth, _NEAR_PLANE)
        depth = np.where(face_indices < 0, np.inf, (distance - _CAMERA_DISTANCE) * scale)
        return depth.astype(np.float32), face_indices


class _SingleSampleRenderer(pyrender.Renderer):  # type: ignore[misc]
    """Disables multisampling, which would blend face indices. pyrender enables it just before it sorts the nodes."""

    def _sorted_mesh_nodes(self, scene: Any) -> Any:
        GL.glDisable(GL.GL_MULTISAMPLE)
        return scene.mesh_nodes


def _build_scene(mesh: Mesh) -> Any:
    if len(mesh.faces) > _MAX_FACES:
        raise InputError(f"the file has {len(mesh.faces):,} faces, and the pyrender renderer's limit is {_MAX_FACES:,}")
    colors = np.arange(1, len(mesh.faces) + 1, dtype="<u4").view(np.uint8).reshape(-1, 4)
    colors[:, 3] = 255
    primitive = pyrender.Primitive(
        mesh.vertices[mesh.faces].reshape(-1, 3),
        color_0=np.repeat(colors, 3, axis=0),
        material=pyrender.MetallicRoughnessMaterial(alphaMode="OPAQUE", baseColorFactor=[1.0] * 4),
    )
    scene = pyrender.Scene(bg_color=[0.0] * 4)
    scene.add(pyrender.Mesh([primitive]))
    scene.add(pyrender.OrthographicCamera(1.0, 1.0, _NEAR_PLANE, _FAR_PLANE))
    return scene

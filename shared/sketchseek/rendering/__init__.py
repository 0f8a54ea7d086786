"""Render meshes to depth and normal buffers, shaded views, line drawings and thumbnails."""

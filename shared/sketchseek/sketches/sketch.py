"""The normalized sketch: centerlines that are independent of the source's scale, position and stroke width."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from sketchseek.core import limits
from sketchseek.core.errors import InputError
from sketchseek.core.hashing import compute_short_hash

SKETCH_SIZE = 512  # The longer side of `Sketch.lines`, in pixels.

# Quick, Draw!'s layout: each stroke is `[xs, ys]` with y pointing down. Further lists, such as timestamps, are ignored.
type Strokes = Iterable[Sequence[Sequence[float]]]


@dataclass(frozen=True, eq=False)
class Sketch:
    lines: NDArray[np.uint8]
    """(height, width) image of the centerlines, one pixel wide, as 255 on 0. The longer side is `SKETCH_SIZE`."""
    strokes: Sequence[NDArray[np.int32]] = ()
    """Each stroke's (x, y) points in `lines`, with the last point repeated. Empty for a sketch from an image."""

    @classmethod
    def from_strokes(cls, strokes: Strokes) -> Self:
        """Rasterize `strokes`, or raise `InputError` if they are malformed, blank or a single dot."""
        points, end_offsets = _concatenate_strokes(strokes)
        if not end_offsets:
            raise InputError("the sketch is blank")
        if not (abs(points) < 1e100).all():
            raise InputError("a stroke has a coordinate that is not a finite number")
        origin = points.min(axis=0)
        extent = np.ptp(points, axis=0)
        if extent.max() < 1e-100:
            raise InputError("the sketch is a single dot")

        scale = (SKETCH_SIZE - 1) / extent.max()
        width, height = np.rint(extent * scale).astype(int) + 1
        lines = np.zeros((height, width), np.uint8)
        pixel_points = np.rint((points - origin) * scale).astype(np.int32)
        polylines = [pixel_points[start:end] for start, end in pairwise([0, *end_offsets])]
        cv2.polylines(lines, polylines, isClosed=False, color=[255])
        return cls(lines, polylines)

    @classmethod
    def from_png(cls, png: bytes) -> Self:
        """Decode the output of `to_png`."""
        return cls(np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE), np.uint8))

    def to_png(self) -> bytes:
        """Encode `lines` as a 1-bit PNG. `strokes` is not stored."""
        return cv2.imencode(".png", self.lines, [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()

    @property
    def id(self) -> str:
        """A 16-digit hash of `lines`. Stored examples are keyed by it."""
        return compute_short_hash(str(self.lines.shape).encode() + np.packbits(self.lines).tobytes(), 16)

    @property
    def pixel_coordinates(self) -> NDArray[np.intp]:
        """(pixel_count, 2) array of the (x, y) of each centerline pixel, in row-major order."""
        return np.argwhere(self.lines)[:, ::-1]

    def render_image(self, size: int, fill_ratio: float, stroke_width: float) -> NDArray[np.uint8]:
        """Render the sketch black on white, centered in a (size, size) image.

        `fill_ratio` is the sketch's longer side and `stroke_width` the width of its strokes, as fractions of `size`.
        """
        canvas_size = round(SKETCH_SIZE / fill_ratio)
        height, width = self.lines.shape
        top = (canvas_size - height) // 2
        left = (canvas_size - width) // 2
        canvas = np.zeros((canvas_size, canvas_size), np.uint8)
        canvas[top : top + height, left : left + width] = self.lines
        kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(stroke_width * canvas_size),) * 2)
        return ~np.asarray(cv2.resize(cv2.dilate(canvas, kernel), (size, size), interpolation=cv2.INTER_AREA), np.uint8)


def _concatenate_strokes(strokes: Strokes) -> tuple[NDArray[np.float64], list[int]]:
    """Return all points as a (point_count, 2) array, and the end offset of each nonempty stroke in it.

    Each stroke's last point is repeated, so that a stroke of one point is drawn as a dot.
    """
    all_xs: list[float] = []
    all_ys: list[float] = []
    end_offsets = []
    point_count = 0
    try:
        for stroke in strokes:
            xs, ys = stroke[0], stroke[1]
            # An empty stroke counts as one point, so that the limit also bounds an endless iterator of them.
            point_count += max(len(xs), 1)
            limits.check_limit(point_count, limits.MAX_STROKE_POINTS, "points or more", "the sketch")
            if len(xs) != len(ys):
                raise ValueError(f"xs has {len(xs)} values and ys has {len(ys)}")
            if len(xs):
                all_xs += [*xs, xs[-1]]
                all_ys += [*ys, ys[-1]]
                end_offsets.append(len(all_xs))
        return np.column_stack([np.fromiter(values, np.float64) for values in (all_xs, all_ys)]), end_offsets
    except (TypeError, ValueError, LookupError, OverflowError) as error:
        raise InputError("each stroke must be [xs, ys], two lists of numbers of the same length") from error

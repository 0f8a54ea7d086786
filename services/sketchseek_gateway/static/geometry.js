// 2D helpers for the drawing canvas and the 3D viewer. A point is [x, y].

export function clamp(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

export function computeDistance(first, second) {
  return Math.hypot(first[0] - second[0], first[1] - second[1]);
}

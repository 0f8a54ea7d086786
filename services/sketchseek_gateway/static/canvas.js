// The drawing canvas. A stroke is an array of [x, y] in canvas units, from 0 to CANVAS_SIZE at any size on screen.

import { clamp, computeDistance } from "./geometry.js";

// Lengths are in canvas units.
const CANVAS_SIZE = 512;
const STROKE_WIDTH = 4;
const ERASER_RADIUS = 16;
const CURSOR_RADIUS = 7;
const CURSOR_STEP = 16; // Distance per press of an arrow key.
const MAX_POINT_SPACING = 4;
const MAX_DOT_RADIUS = 4; // A drawing that stays this close to its first point is a dot, and is not searched for.
const PART_PIXEL_RADIUS = 2.5;

const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const AXES = [0, 1];

export class DrawingCanvas {
  strokes = [];
  isErasing = false;
  /** Array of {color, pixels} that is rendered instead of the strokes, in the coordinates of `POST /parts`. */
  partLayers = null;

  #canvas;
  #onChange;
  #undoStack = [];
  #activePointerId = null;
  /** The last point of the stroke in progress, or null between strokes. */
  #lastPoint = null;
  #keyboardCursor = null;

  /** `onChange` is called after each completed stroke, undo and clear. */
  constructor(canvas, onChange) {
    this.#canvas = canvas;
    this.#onChange = onChange;
    canvas.addEventListener("pointerdown", (event) => this.#handlePointerDown(event));
    canvas.addEventListener("pointermove", (event) => this.#handlePointerMove(event));
    canvas.addEventListener("pointerup", (event) => this.#handlePointerEnd(event));
    canvas.addEventListener("pointercancel", (event) => this.#handlePointerEnd(event));
    canvas.addEventListener("keydown", (event) => this.#handleKeyDown(event));
    canvas.addEventListener("blur", () => this.#handleBlur());
    new ResizeObserver(() => this.render()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.render());
  }

  get canUndo() {
    return this.#undoStack.length > 0;
  }

  /** Return the strokes as a JSON file of [[xs, ys], ...], or null if the drawing is empty or a single dot. */
  toFile() {
    const points = this.strokes.flat();
    if (!points.some((point) => computeDistance(point, points[0]) > MAX_DOT_RADIUS)) return null;
    const getCoordinates = (stroke, axis) => stroke.map((point) => Number(point[axis].toFixed(1)));
    const coordinates = this.strokes.map((stroke) => AXES.map((axis) => getCoordinates(stroke, axis)));
    return new File([JSON.stringify(coordinates)], "drawing.json");
  }

  undo() {
    if (this.canUndo && !this.#lastPoint) this.#commitStrokes(this.#undoStack.pop());
  }

  clear() {
    if (!this.strokes.length || this.#lastPoint) return;
    this.#undoStack.push(this.strokes);
    this.#commitStrokes([]);
  }

  render() {
    const canvas = this.#canvas;
    const pixelSize = Math.round(canvas.clientWidth * devicePixelRatio) || CANVAS_SIZE;
    canvas.width = pixelSize; // Assigning the size also clears the canvas and resets the context.
    canvas.height = pixelSize;
    const context = canvas.getContext("2d");
    context.scale(pixelSize / CANVAS_SIZE, pixelSize / CANVAS_SIZE);
    context.lineWidth = STROKE_WIDTH;
    context.lineCap = "round";
    context.lineJoin = "round";
    context.strokeStyle = getComputedStyle(canvas).color;

    if (!this.partLayers) this.#renderStrokes(context);
    if (this.#keyboardCursor) this.#renderCursor(context);
    if (this.partLayers) this.#renderParts(context);
  }

  #renderStrokes(context) {
    for (const stroke of this.strokes) {
      context.beginPath();
      context.moveTo(...stroke[0]);
      for (const point of stroke) context.lineTo(...point);
      context.stroke();
    }
  }

  #renderCursor(context) {
    context.lineWidth = this.#lastPoint ? STROKE_WIDTH : 1.5;
    context.beginPath();
    context.arc(...this.#keyboardCursor, this.isErasing ? ERASER_RADIUS : CURSOR_RADIUS, 0, 2 * Math.PI);
    context.stroke();
  }

  /** Part pixels are relative to the drawing's bounding box, whose longer side is scaled to CANVAS_SIZE pixels. */
  #renderParts(context) {
    const points = this.strokes.flat();
    const [minX, minY] = AXES.map((axis) => points.reduce((min, point) => Math.min(min, point[axis]), Infinity));
    const [maxX, maxY] = AXES.map((axis) => points.reduce((max, point) => Math.max(max, point[axis]), -Infinity));
    const scale = Math.max(maxX - minX, maxY - minY) / (CANVAS_SIZE - 1);
    const radius = PART_PIXEL_RADIUS;
    for (const { color, pixels } of this.partLayers) {
      context.fillStyle = color;
      context.beginPath();
      for (const [x, y] of pixels) {
        context.roundRect(minX + x * scale - radius, minY + y * scale - radius, 2 * radius, 2 * radius, radius);
      }
      context.fill();
    }
  }

  #handlePointerDown(event) {
    // Ignore a second pointer, such as a palm, and secondary mouse buttons.
    if (this.#activePointerId !== null || event.button > 0) return;
    this.#activePointerId = event.pointerId;
    this.#canvas.setPointerCapture(event.pointerId);
    this.#keyboardCursor = null;
    this.#beginStroke(this.#getCanvasPoint(event));
  }

  #handlePointerMove(event) {
    if (event.pointerId !== this.#activePointerId) return;
    const coalescedEvents = event.getCoalescedEvents?.() ?? [];
    const moveEvents = coalescedEvents.length ? coalescedEvents : [event];
    for (const moveEvent of moveEvents) this.#extendStroke(this.#getCanvasPoint(moveEvent));
    this.render();
  }

  #handlePointerEnd(event) {
    if (event.pointerId === this.#activePointerId) this.#endStroke();
  }

  #handleKeyDown(event) {
    const direction = ARROW_DIRECTIONS[event.key];
    if ((!direction && event.key !== " ") || this.#activePointerId !== null) return;
    event.preventDefault();
    this.#keyboardCursor ??= [CANVAS_SIZE / 2, CANVAS_SIZE / 2];
    if (direction) {
      const cursor = this.#keyboardCursor;
      this.#keyboardCursor = AXES.map((axis) => clamp(cursor[axis] + CURSOR_STEP * direction[axis], 0, CANVAS_SIZE));
      if (this.#lastPoint) this.#extendStroke(this.#keyboardCursor);
      this.render();
    } else if (!event.repeat) {
      if (this.#lastPoint) this.#endStroke();
      else this.#beginStroke(this.#keyboardCursor);
    }
  }

  #handleBlur() {
    if (this.#keyboardCursor && this.#lastPoint) this.#endStroke();
    this.#keyboardCursor = null;
    this.render();
  }

  #getCanvasPoint(event) {
    const bounds = this.#canvas.getBoundingClientRect();
    const offsets = [event.clientX - bounds.left, event.clientY - bounds.top];
    return offsets.map((offset) => clamp((offset / bounds.width) * CANVAS_SIZE, 0, CANVAS_SIZE));
  }

  #beginStroke(point) {
    this.#undoStack.push(this.strokes);
    this.strokes = this.isErasing ? eraseAround(this.strokes, point) : [...this.strokes, [point]];
    this.#lastPoint = point;
    this.partLayers = null;
    this.render();
  }

  /** Interpolate to `target`, so that a fast stroke has points to erase, and a fast eraser leaves no gaps. */
  #extendStroke(target) {
    const start = this.#lastPoint;
    const stepCount = Math.ceil(computeDistance(start, target) / MAX_POINT_SPACING);
    for (let step = 1; step <= stepCount; step++) {
      const point = AXES.map((axis) => start[axis] + ((target[axis] - start[axis]) * step) / stepCount);
      if (this.isErasing) this.strokes = eraseAround(this.strokes, point);
      else this.strokes.at(-1).push(point);
    }
    this.#lastPoint = target;
  }

  #endStroke() {
    this.#activePointerId = null;
    this.#lastPoint = null;
    this.#commitStrokes(this.strokes);
  }

  #commitStrokes(strokes) {
    this.strokes = strokes;
    this.partLayers = null;
    this.render();
    this.#onChange();
  }
}

/** Return `strokes` without the points within ERASER_RADIUS of `center`. A stroke is split where points are removed. */
function eraseAround(strokes, center) {
  return strokes.flatMap((stroke) => {
    const fragments = [[]];
    for (const point of stroke) {
      if (computeDistance(point, center) < ERASER_RADIUS) fragments.push([]);
      else fragments.at(-1).push(point);
    }
    // Keep a dot that the user drew, but not one that erasing leaves behind.
    const minPointCount = fragments.length > 1 ? 2 : 1;
    return fragments.filter((fragment) => fragment.length >= minPointCount);
  });
}

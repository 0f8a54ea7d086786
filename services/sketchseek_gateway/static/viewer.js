// An interactive WebGL 2 mesh viewer. The lighting matches the thumbnails. Normals come from screen-space derivatives,
// so they depend on neither the winding order nor shared vertices.

import { clamp, computeDistance } from "./geometry.js";

const VERTEX_SHADER = `#version 300 es
in vec3 position;
uniform vec2 angles; // Azimuth and elevation, in radians.
uniform vec2 scale;
out vec3 viewPosition;
void main() {
  vec2 c = cos(angles), s = sin(angles);
  vec3 yawed = vec3(c.x * position.x - s.x * position.z, position.y, s.x * position.x + c.x * position.z);
  viewPosition = vec3(yawed.x, c.y * yawed.y - s.y * yawed.z, s.y * yawed.y + c.y * yawed.z);
  gl_Position = vec4(viewPosition.xy * scale, -0.5 * viewPosition.z, 1.0 - 0.15 * viewPosition.z);
}`;

const FRAGMENT_SHADER = `#version 300 es
precision highp float;
in vec3 viewPosition;
out vec4 color;
void main() {
  vec3 normal = normalize(cross(dFdx(viewPosition), dFdy(viewPosition)));
  float ambientLight = 0.2 + 0.1 * normal.y;
  float keyLight = 0.66 * max(dot(normal, vec3(-0.42, 0.58, 0.7)), 0.0);
  float fillLight = 0.16 * max(dot(normal, vec3(0.9, 0.0, 0.4)), 0.0);
  float brightness = ambientLight + keyLight + fillLight + 0.05 * viewPosition.z;
  color = vec4(mix(vec3(0.16, 0.2, 0.35), vec3(0.84, 0.87, 0.94), brightness), 1.0);
}`;

const HEADER_BYTES = 8; // The vertex count and the face count, as uint32.
const TRIPLE_BYTES = 12; // One vertex (three float32) or one face (three uint32).
const PIXELS_PER_RADIAN = 120;
const MIN_ZOOM = 0.3;
const MAX_ZOOM = 20;
const WHEEL_LOG_ZOOM = 0.1;
const KEY_MOVEMENTS = {
  ArrowLeft: { deltaX: -20 },
  ArrowRight: { deltaX: 20 },
  ArrowUp: { deltaY: -20 },
  ArrowDown: { deltaY: 20 },
  "+": { logZoom: 0.15 },
  "=": { logZoom: 0.15 },
  "-": { logZoom: -0.15 },
};

/** Render `geometry`, the body of `GET /models/ID/geometry`, on `canvas`. Returns a function that frees the viewer. */
export function startViewer(canvas, geometry) {
  const gl = canvas.getContext("webgl2");
  if (!gl) throw new Error("this browser does not support WebGL 2");
  const program = createProgram(gl);
  const faceCount = uploadGeometry(gl, geometry);
  gl.enable(gl.DEPTH_TEST);

  const camera = { azimuth: 0.7, elevation: 0.35, zoom: 0.88 };
  let frameRequestId = 0;

  function renderFrame() {
    const width = Math.round(canvas.clientWidth * devicePixelRatio);
    const height = Math.round(canvas.clientHeight * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const diameter = camera.zoom * Math.min(width, height);
    gl.viewport(0, 0, width, height);
    gl.uniform2f(gl.getUniformLocation(program, "angles"), camera.azimuth, camera.elevation);
    gl.uniform2f(gl.getUniformLocation(program, "scale"), diameter / width, diameter / height);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.drawElements(gl.TRIANGLES, 3 * faceCount, gl.UNSIGNED_INT, 0);
  }

  function scheduleFrame() {
    cancelAnimationFrame(frameRequestId);
    frameRequestId = requestAnimationFrame(renderFrame);
  }

  /** Orbit by a drag of (`deltaX`, `deltaY`) CSS pixels, and multiply the zoom by exp(`logZoom`). */
  function moveCamera({ deltaX = 0, deltaY = 0, logZoom = 0 }) {
    camera.azimuth -= deltaX / PIXELS_PER_RADIAN;
    camera.elevation = clamp(camera.elevation + deltaY / PIXELS_PER_RADIAN, -Math.PI / 2, Math.PI / 2);
    camera.zoom = clamp(camera.zoom * Math.exp(logZoom), MIN_ZOOM, MAX_ZOOM);
    scheduleFrame();
  }

  bindCameraControls(canvas, moveCamera);
  const resizeObserver = new ResizeObserver(scheduleFrame);
  resizeObserver.observe(canvas);
  return () => {
    resizeObserver.disconnect();
    gl.getExtension("WEBGL_lose_context")?.loseContext();
  };
}

function createProgram(gl) {
  const program = gl.createProgram();
  const attachShader = (shaderType, source) => {
    const shader = gl.createShader(shaderType);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  };
  attachShader(gl.VERTEX_SHADER, VERTEX_SHADER);
  attachShader(gl.FRAGMENT_SHADER, FRAGMENT_SHADER);
  gl.linkProgram(program);
  gl.useProgram(program);
  return program;
}

/** Copy the vertices and faces into GPU buffers, and return the face count. */
function uploadGeometry(gl, geometry) {
  const [vertexCount, faceCount] = new Uint32Array(geometry, 0, 2);
  const uploadBuffer = (target, byteOffset, tripleCount) => {
    gl.bindBuffer(target, gl.createBuffer());
    gl.bufferData(target, new Uint8Array(geometry, byteOffset, TRIPLE_BYTES * tripleCount), gl.STATIC_DRAW);
  };
  uploadBuffer(gl.ARRAY_BUFFER, HEADER_BYTES, vertexCount);
  uploadBuffer(gl.ELEMENT_ARRAY_BUFFER, HEADER_BYTES + TRIPLE_BYTES * vertexCount, faceCount);
  gl.enableVertexAttribArray(0);
  gl.vertexAttribPointer(0, 3, gl.FLOAT, false, 0, 0);
  return faceCount;
}

/** Dragging and the arrow keys orbit. Pinching, the wheel, and plus and minus zoom. */
function bindCameraControls(canvas, moveCamera) {
  const pointerPositions = new Map();
  const trackPointer = (event) => pointerPositions.set(event.pointerId, [event.clientX, event.clientY]);
  const releasePointer = (event) => pointerPositions.delete(event.pointerId);
  const getPinchDistance = () => {
    const [first, second] = pointerPositions.values();
    return computeDistance(first, second) + 1; // Never zero, because it is a divisor.
  };

  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    trackPointer(event);
  });
  canvas.addEventListener("pointerup", releasePointer);
  canvas.addEventListener("pointercancel", releasePointer);
  canvas.addEventListener("pointermove", (event) => {
    if (!pointerPositions.has(event.pointerId)) return;
    if (pointerPositions.size > 1) {
      const previousDistance = getPinchDistance();
      trackPointer(event);
      moveCamera({ logZoom: Math.log(getPinchDistance() / previousDistance) });
    } else {
      const [previousX, previousY] = pointerPositions.get(event.pointerId);
      trackPointer(event);
      moveCamera({ deltaX: event.clientX - previousX, deltaY: event.clientY - previousY });
    }
  });
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    moveCamera({ logZoom: -WHEEL_LOG_ZOOM * Math.sign(event.deltaY) });
  });
  canvas.addEventListener("keydown", (event) => {
    const movement = KEY_MOVEMENTS[event.key];
    if (!movement) return;
    event.preventDefault();
    moveCamera(movement);
  });
}

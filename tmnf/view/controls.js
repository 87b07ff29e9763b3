// The page's controls. The body's aria-busy is false while the picture is up to date.

const element = (id) => document.getElementById(id);
const canvas = document.querySelector("canvas");
const frames = document.querySelectorAll("script.frame");
const description = JSON.parse(element("description").textContent);
const [slider, errors] = [element("frame"), element("errors")];
const DEGREES_PER_PIXEL = 0.4;
const KEY_PIXELS = 25;
const NEAREST = 1e-3;
const FURTHEST = 8;

let orbit = { ...description.orbit };
let renderer = null;
let loaded = null;
let running = false;
let stale = false;

/** Draw soon. Requests that come while a frame loads are served by one picture. */
async function refresh() {
  stale = true;
  if (running) return;
  document.body.ariaBusy = running = true;
  try {
    renderer ??= new Renderer(canvas, JSON.parse(element("shader").textContent), description);
    while (stale) {
      await new Promise(requestAnimationFrame);
      stale = false;
      const index = Number(slider.value);
      if (index !== loaded) await load(index);
      element("legend").hidden = !errors.checked;
      const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
      if (width !== canvas.width || height !== canvas.height) Object.assign(canvas, { width, height });
      renderer.draw(orbit, errors.checked);
    }
    element("status").textContent = "";
  } catch (error) {
    element("status").textContent = error.message;
  }
  document.body.ariaBusy = running = false;
}

async function load(index) {
  await renderer.load(JSON.parse(frames[index].textContent));
  loaded = index;
  element("caption").textContent = description.captions[index];
  const spans = description.labels[index].map((text) => Object.assign(document.createElement("span"), { textContent: text }));
  element("labels").replaceChildren(...spans);
}

function drag(dx, dy, pans) {
  if (pans) {
    const [right, up] = axesOf(orbit);
    const size = orbit.distance / focalLength(orbit, canvas.clientWidth / description.labels[0].length, canvas.clientHeight);
    orbit.target = add(add(orbit.target, right, -dx * size), up, dy * size);
  } else {
    orbit.azimuth -= dx * DEGREES_PER_PIXEL;
    orbit.elevation = Math.max(-90, Math.min(90, orbit.elevation + dy * DEGREES_PER_PIXEL));
  }
  refresh();
}

function zoom(factor) {
  const start = description.orbit.distance;
  orbit.distance = Math.max(NEAREST * start, Math.min(FURTHEST * start, orbit.distance / factor));
  refresh();
}

const pointers = new Map();
canvas.addEventListener("pointerdown", (event) => {
  canvas.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, event);
});
canvas.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
canvas.addEventListener("pointermove", (event) => {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  pointers.set(event.pointerId, event);
  const other = [...pointers.values()].find((each) => each !== event);
  const gap = (from) => Math.hypot(from.clientX - other.clientX, from.clientY - other.clientY) || 1;
  if (other) zoom(gap(event) / gap(before));
  const pans = other || event.shiftKey || event.buttons !== 1;
  drag((event.clientX - before.clientX) / pointers.size, (event.clientY - before.clientY) / pointers.size, pans);
});
canvas.addEventListener("contextmenu", (event) => event.preventDefault());
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.04 : 0.0015)));
}, { passive: false });
canvas.addEventListener("keydown", (event) => {
  const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
  if (event.ctrlKey || event.metaKey || event.altKey || !(way || factor)) return;
  event.preventDefault();
  if (way) drag(...scaled(way, KEY_PIXELS), event.shiftKey);
  else zoom(factor);
});
canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
canvas.addEventListener("webglcontextrestored", () => {
  renderer = loaded = null;
  refresh();
});
element("reset").addEventListener("click", () => {
  orbit = { ...description.orbit };
  refresh();
});
for (const input of [slider, errors]) input.addEventListener("input", refresh);

slider.max = frames.length - 1;
element("sequence").hidden = frames.length < 2;
errors.checked = description.show_errors;
if (description.largest_error) {
  const stops = Array.from({ length: 255 }, (_, i) => description.table.slice(4 * i + 4, 4 * i + 7).map((v) => 255 * v));
  element("bar").style.background = `linear-gradient(to right, ${stops.map((rgb) => `rgb(${rgb})`)})`;
  element("largest").textContent = `${description.largest_error}+`;
  element("colouring").hidden = false;
}
new ResizeObserver(refresh).observe(canvas);

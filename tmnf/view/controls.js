// The page's controls. The body's aria-busy is false while the picture is up to date.

const element = (id) => document.getElementById(id);
const canvas = document.querySelector("canvas");
const frames = document.querySelectorAll("script.frame");
const description = JSON.parse(element("description").textContent);
const slider = element("frame");
const menu = element("view");
const DEGREES_PER_PIXEL = 0.4;
const KEY_PIXELS = 25;
const NEAREST = 1e-3;
const FURTHEST = 8;

let home = description.orbits[0];
let orbit = { ...home };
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
      showLegend();
      const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
      if (width !== canvas.width || height !== canvas.height) Object.assign(canvas, { width, height });
      renderer.draw(orbit, menu.value);
    }
    element("status").textContent = "";
  } catch (error) {
    element("status").textContent = error.message;
  }
  document.body.ariaBusy = running = false;
}

function showLegend() {
  if (menu.length < 2) return;
  const { text, bar } = description.legends[menu.selectedIndex];
  element("meaning").textContent = text;
  element("scale").hidden = !bar;
  if (!bar) return;
  element("low").textContent = bar.low;
  element("high").textContent = bar.high;
  element("bar").style.background = `linear-gradient(to right, ${bar.colours.map((rgb) => `rgb(${rgb})`)})`;
}

/** Move to a frame's own camera, if it has one, and keep the user's angles and zoom. */
function follow(next) {
  if (JSON.stringify(next) === JSON.stringify(home)) return;
  const distance = (next.distance * orbit.distance) / home.distance;
  orbit = { ...next, distance, azimuth: orbit.azimuth, elevation: orbit.elevation };
  home = next;
}

async function load(index) {
  await renderer.load(JSON.parse(frames[index].textContent));
  loaded = index;
  follow(description.orbits[index]);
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
  const start = home.distance;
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
  orbit = { ...home };
  refresh();
});
for (const input of [slider, menu]) input.addEventListener("input", refresh);

slider.max = frames.length - 1;
element("sequence").hidden = frames.length < 2;
menu.append(...description.legends.map(({ name, view }) => new Option(name, view)));
menu.value = description.view;
element("colouring").hidden = element("legend").hidden = menu.length < 2;
new ResizeObserver(refresh).observe(canvas);

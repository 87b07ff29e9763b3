// The page's state and its controls. The body's aria-busy is false while the picture is up to date.

const element = (id) => document.getElementById(id);
const canvas = document.querySelector("canvas");
const description = JSON.parse(element("description").textContent);
const panes = [...element("panes").children];
const inputs = [...document.getElementsByName("input")];
const legends = description.legends.map((legend, index) => ({ ...legend, box: element("legends").children[index] }));
const DEGREES_PER_PIXEL = 0.4;
// A sparse cloud has gaps, so a click takes a surface this near. A zoom looks further, or it would end in a blank picture.
const CLICK_PIXELS = 12;
const ZOOM_PIXELS = 160;
const NEAREST_GRAINS = 8;
const FURTHEST = 30; // times the distance that takes in the whole frame

let home = description.orbits[0];
let camera = null;
let renderer = null;
let frame = { index: null };
let flicks = [0, Math.min(1, inputs.length - 1)]; // the input that is shown, and the one before it
let anchor = null; // what the last zoom went to; it stays under the pointer, so further zooming need not look again
let marked = null;
let running = false;
let stale = false;

const legend = () => legends[element("view").selectedIndex];
const notes = () => description.notes[frame.index ?? 0][flicks[0]];

/** How the panes are to be coloured, and how large their points are. */
function look() {
  const { view, top, box } = legend() ?? {};
  const topFactor = top ? box.querySelector("select").value / top : 1;
  return { view, topFactor, pointSize: description.point_size * 2 ** (element("size").value / 2), pixelRatio: devicePixelRatio };
}

/** Each pane's box on the canvas, with y up. Panes lie side by side, unless one above the other makes them larger. */
function boxes() {
  const [columns, rows] = canvas.width < canvas.height ? [1, panes.length] : [panes.length, 1];
  const [width, height] = [Math.floor(canvas.width / columns), Math.floor(canvas.height / rows)];
  return panes.map((_, index) => ({ x: (index % columns) * width, y: (rows - 1 - (index % rows)) * height, width, height }));
}

/** Draw soon. Requests that come while a frame loads are served by one picture. */
async function refresh() {
  stale = true;
  if (running) return;
  document.body.setAttribute("aria-busy", (running = true));
  try {
    renderer ??= new Renderer(canvas, description);
    while (stale) {
      await new Promise(requestAnimationFrame);
      stale = false;
      const index = Number(element("frame").value);
      if (index !== frame.index) {
        frame = { index, packed: JSON.parse(document.querySelectorAll("script.frame")[index].textContent) };
        follow(description.orbits[index]);
      }
      await renderer.select(frame.packed, flicks[0]);
      showText();
      const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
      if (width !== canvas.width || height !== canvas.height) Object.assign(canvas, { width, height });
      renderer.draw(boxes(), camera, look());
      showOverlay();
    }
    report("", true);
  } catch (error) {
    report(error.message, false);
  }
  document.body.setAttribute("aria-busy", (running = false));
}

function showText() {
  description.notes[frame.index].forEach(({ caption }, index) => {
    Object.assign(element("captions").children[index], { textContent: caption, className: index === flicks[0] ? "shown" : "" });
  });
  for (const each of legends) {
    each.box.className = each === legend() ? "shown" : "";
    if (each.top) each.box.querySelector("button").disabled = !notes().worst[each.view];
  }
}

function showOverlay() {
  element("panes").className = boxes()[0].y ? "stacked" : "";
  const isMarked = marked && camera.depthOf(marked) > 0;
  panes.forEach(({ children: [label, ring] }, index) => {
    label.textContent = notes().labels[index];
    ring.hidden = !isMarked;
    if (!isMarked) return;
    const [x, y] = scaled(camera.offsetOf(marked, boxes()[index]), 1 / devicePixelRatio);
    Object.assign(ring.style, { left: `calc(50% + ${x}px)`, top: `calc(50% - ${y}px)` });
  });
}

/** Move to a frame's own camera, if it has one, and keep the user's angles and zoom. */
function follow(next) {
  marked = anchor = null;
  if (JSON.stringify(next) === JSON.stringify(home)) return;
  Object.assign(camera, { target: next.target, distance: (next.distance * camera.distance) / home.distance });
  home = next;
}

function reset() {
  const [up, front] = description.legends.length ? UPRIGHTS[element("up").value] : [home.up, home.front];
  camera = new Camera({ ...home, up, front, distance: home.distance / description.zoom });
  marked = null;
}

/** The surface at a point of the window, or else the place there at the target's depth. No point means a pane's middle. */
function placeUnder(point, reaches) {
  const { left, bottom } = canvas.getBoundingClientRect();
  const [x, y] = point ? scaled([point[0] - left, bottom - point[1]], devicePixelRatio) : [];
  const offsets = boxes().map((box) => (point ? [x - box.x - box.width / 2, y - box.y - box.height / 2] : [0, 0]));
  const index = Number(Math.hypot(...offsets.at(-1)) < Math.hypot(...offsets[0]));
  const box = boxes()[index];
  let surface = null;
  for (const reach of reaches) surface ??= renderer.pick(index, box, offsets[index], Math.round(reach * devicePixelRatio), camera, look());
  return { isSurface: Boolean(surface), place: surface ?? camera.placeAt(offsets[index], camera.distance, box) };
}

/** Change the camera or what is shown, other than by zooming. */
function change(action) {
  action?.();
  anchor = null;
  refresh();
}

listenForGestures(canvas, {
  drag: ([x, y], pans) => {
    if (pans) camera.pan(scaled([x, -y], devicePixelRatio), boxes()[0]);
    else camera.turn(x * DEGREES_PER_PIXEL, y * DEGREES_PER_PIXEL);
    // Two fingers pan while they zoom, and what they hold moves with them.
    if (pans && anchor?.isPinched) refresh();
    else change();
  },
  zoom: (factor, point, isPinched) => {
    if (!renderer) return;
    if (!anchor?.isSurface || String(anchor.point) !== String(point)) anchor = { point, isPinched, ...placeUnder(point, [CLICK_PIXELS, ZOOM_PIXELS]) };
    const before = camera.depthOf(anchor.place);
    const nearest = anchor.isSurface ? Math.min(NEAREST_GRAINS * renderer.grain, before) : 0;
    camera.approach(anchor.place, clamp(before / factor, nearest, Math.max(FURTHEST * home.distance, before)));
    // With nothing under the pointer there is nothing to stop at, so the target gives way.
    if (!anchor.isSurface && factor > 1) camera.giveWay(Math.min(before, home.distance / FURTHEST));
    refresh();
  },
  centre: (point) => {
    const { isSurface, place } = placeUnder(point, [CLICK_PIXELS]);
    if (isSurface) change(() => Object.assign(camera, { target: place, distance: camera.depthOf(place) }));
  },
});

function flick(index) {
  if (index === flicks[0]) return;
  flicks = [index, flicks[0]];
  inputs[index].checked = true;
  change();
}

inputs.forEach((input, index) => input.addEventListener("input", () => flick(index)));
addEventListener("keydown", (event) => {
  const index = event.key.toLowerCase() === "f" ? flicks[1] : event.key - 1;
  if (event.ctrlKey || event.metaKey || event.altKey || inputs.length < 2 || !inputs[index]) return;
  event.preventDefault(); // or a menu that has the focus would take the key too
  flick(index);
});
for (const { view, bar, top, box } of legends) {
  if (bar) box.querySelector(".bar").style.background = `linear-gradient(to right, ${bar.colours.map((rgb) => `rgb(${rgb})`)})`;
  if (!top) continue;
  box.querySelector("select").addEventListener("input", refresh);
  box.querySelector("button").addEventListener("click", () => {
    const [, place, eye] = notes().worst[view];
    change(() => camera.lookFrom(eye, (marked = place)));
  });
}
for (const id of ["frame", "view", "size"]) element(id).addEventListener("input", refresh);
element("up").addEventListener("input", () => change(reset));
element("reset").addEventListener("click", () => change(reset));
canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
canvas.addEventListener("webglcontextrestored", () => change(() => (renderer = null)));

element("up").value = Object.keys(UPRIGHTS).find((name) => dot(UPRIGHTS[name][0], home.up) > 0);
reset();
new ResizeObserver(() => change()).observe(canvas);

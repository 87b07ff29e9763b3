// Turning the mouse, fingers and keys into calls of `drag`, `zoom` and `centre`. A point is [x, y] in the window.

const KEY_PIXELS = 25;
const TAP_PIXELS = 10;
const DOUBLE_TAP_PIXELS = 30;
const DOUBLE_TAP_MILLISECONDS = 500;

const pointOf = (event) => [event.clientX, event.clientY];
const gapBetween = (a, b) => Math.hypot(...add(a, b, -1));

function listenForGestures(canvas, { drag, zoom, centre }) {
  const pointers = new Map();
  let pinched = null; // the point between two fingers when the second came down
  let press = null; // where a single pointer came down, as long as it may yet be a tap
  let lastTap = null;

  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, pointOf(event));
    const [first, second] = pointers.values();
    pinched = second && scaled(add(first, second), 0.5);
    press = !second && event.button === 0 && first;
  });
  canvas.addEventListener("pointermove", (event) => {
    const [before, point] = [pointers.get(event.pointerId), pointOf(event)];
    if (!before) return;
    pointers.set(event.pointerId, point);
    if (press && gapBetween(point, press) > TAP_PIXELS) press = lastTap = null;
    const other = [...pointers.values()].find((each) => each !== point);
    if (other) zoom((gapBetween(point, other) || 1) / (gapBetween(before, other) || 1), pinched, true);
    drag(scaled(add(point, before, -1), 1 / pointers.size), other || event.shiftKey || event.buttons !== 1);
  });
  // Phones differ in whether they send `dblclick`, so taps and clicks are counted here.
  canvas.addEventListener("pointerup", ({ timeStamp }) => {
    if (!press) return;
    const isSoon = lastTap && timeStamp - lastTap.timeStamp < DOUBLE_TAP_MILLISECONDS;
    const isSecond = isSoon && gapBetween(press, lastTap.press) < DOUBLE_TAP_PIXELS;
    if (isSecond) centre(press);
    lastTap = isSecond ? null : { timeStamp, press };
  });
  canvas.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.04 : 0.0015)), pointOf(event));
  }, { passive: false });
  canvas.addEventListener("keydown", (event) => {
    const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(way || factor)) return;
    event.preventDefault();
    if (way) drag(scaled(way, KEY_PIXELS), event.shiftKey);
    else zoom(factor, null);
  });
}

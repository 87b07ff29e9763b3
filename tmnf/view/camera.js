// A camera on a sphere around its target, as `Orbit` in render/camera.py. Offsets are pixels from a pane's middle, with y up.

const add = (a, b, factor = 1) => a.map((value, i) => value + factor * b[i]);
const scaled = (a, factor) => a.map((value) => value * factor);
const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
const cross = (a, b) => a.map((_, i) => a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const radians = (angle) => (angle * Math.PI) / 180;
const degrees = (angle) => (angle * 180) / Math.PI;

class Camera {
  constructor(orbit) {
    Object.assign(this, orbit);
  }

  /** The camera's right, up and back. */
  get axes() {
    const { up, front, azimuth, elevation } = this;
    const level = add(scaled(front, Math.cos(radians(azimuth))), cross(up, front), Math.sin(radians(azimuth)));
    const back = add(scaled(level, Math.cos(radians(elevation))), up, Math.sin(radians(elevation)));
    const right = cross(up, level);
    return [right, cross(back, right), back];
  }

  get eye() {
    return add(this.target, this.axes[2], this.distance);
  }

  focalLength({ width, height }) {
    return Math.min(width, height) / 2 / Math.tan(radians(this.field) / 2);
  }

  depthOf(place) {
    return dot(add(this.eye, place, -1), this.axes[2]);
  }

  placeAt([x, y], depth, pane) {
    const [right, up, back] = this.axes;
    const size = depth / this.focalLength(pane);
    return add(add(add(this.eye, back, -depth), right, x * size), up, y * size);
  }

  offsetOf(place, pane) {
    const seen = this.axes.slice(0, 2).map((axis) => dot(add(place, this.eye, -1), axis));
    return scaled(seen, this.focalLength(pane) / this.depthOf(place));
  }

  turn(across, down) {
    this.azimuth -= across;
    this.elevation = clamp(this.elevation + down, -90, 90);
  }

  pan([x, y], pane) {
    this.target = this.placeAt([-x, -y], this.distance, pane);
  }

  /** Move along the ray to a place, until it has this depth. The target takes that depth too, so orbiting stays on the surface. */
  approach(place, depth) {
    const eye = add(place, add(this.eye, place, -1), depth / this.depthOf(place));
    this.target = add(eye, this.axes[2], -depth);
    this.distance = depth;
  }

  /** Push the target away along the camera's axis, to at least this distance. The picture stays as it is. */
  giveWay(distance) {
    if (distance <= this.distance) return;
    this.target = add(this.eye, this.axes[2], -distance);
    this.distance = distance;
  }

  lookFrom(eye, target) {
    const back = add(eye, target, -1);
    this.target = target;
    this.distance = Math.hypot(...back);
    this.elevation = degrees(Math.asin(clamp(dot(back, this.up) / this.distance, -1, 1)));
    this.azimuth = degrees(Math.atan2(dot(back, cross(this.up, this.front)), dot(back, this.front)));
  }
}

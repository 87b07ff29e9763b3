// Undoing view/packing.py.

async function inflated(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** The index of each set bit. */
function slotsOf(bits, count) {
  const slots = new Uint32Array(count);
  for (let slot = 0, next = 0; next < count; slot++) if ((bits[slot >> 3] >> (slot & 7)) & 1) slots[next++] = slot;
  return slots;
}

/** Turn planes of `count` bytes into `size` rows. Row i goes to slots[i] if there are slots. */
function interleaved(planes, count, slots, size = count) {
  const channels = planes.length / count;
  const rows = new Uint8Array(channels * size);
  for (let channel = 0; channel < channels; channel++) {
    for (let i = 0; i < count; i++) rows[channels * (slots ? slots[i] : i) + channel] = planes[channel * count + i];
  }
  return rows;
}

/** Restore the red, green and blue planes that follow the plane of normals, if there are any. */
function withColours(planes, count) {
  if (planes.length === count) return planes;
  const [red, green, blue] = [1, 2, 3].map((plane) => planes.subarray(plane * count, (plane + 1) * count));
  for (const plane of [red, green, blue]) for (let i = 1; i < count; i++) plane[i] += plane[i - 1];
  for (const plane of [red, blue]) for (let i = 0; i < count; i++) plane[i] += green[i];
  return planes;
}

function positionsOf(steps, count) {
  const positions = new Float32Array(new Int32Array(interleaved(steps, count).buffer));
  for (let i = 3; i < positions.length; i++) positions[i] += positions[i - 3];
  return positions;
}

// Drawing block-sparse grids side by side with WebGL2.

const add = (a, b, factor = 1) => a.map((value, i) => value + factor * b[i]);
const scaled = (a, factor) => a.map((value) => value * factor);
const cross = (a, b) => a.map((_, i) => a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]);
const radians = (degrees) => (degrees * Math.PI) / 180;

/** The camera's right, up and back, as in `Orbit.camera`. */
function axesOf({ up, front, azimuth, elevation }) {
  const level = add(scaled(front, Math.cos(radians(azimuth))), cross(up, front), Math.sin(radians(azimuth)));
  const back = add(scaled(level, Math.cos(radians(elevation))), up, Math.sin(radians(elevation)));
  const right = cross(up, level);
  return [right, cross(back, right), back];
}

const focalLength = (orbit, width, height) => Math.min(width, height) / 2 / Math.tan(radians(orbit.field) / 2);

async function inflated(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

/** Undo `_colour_planes`, and put each colour at its voxel. `geometry` is the atlas of codes and normals. */
function colourAtlas(geometry, planes) {
  const atlas = new Uint8Array(2 * geometry.length);
  const count = planes.length / 4;
  const sums = new Uint8Array(3);
  for (let voxel = 0, next = 0; next < count; voxel++) {
    if (!geometry[2 * voxel]) continue;
    for (let plane = 0; plane < 3; plane++) sums[plane] += planes[plane * count + next];
    atlas[4 * voxel] = sums[0] + sums[1];
    atlas[4 * voxel + 1] = sums[1];
    atlas[4 * voxel + 2] = sums[2] + sums[1];
    atlas[4 * voxel + 3] = planes[3 * count + next++];
  }
  return atlas;
}

const WHOLE_PANE = `#version 300 es
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1); }`;

class Renderer {
  #gl;
  #program;
  #grids = [];

  constructor(canvas, shader, { table, background }) {
    const gl = (this.#gl = canvas.getContext("webgl2", { antialias: false, depth: false, preserveDrawingBuffer: true }));
    if (!gl) throw new Error("This page needs a browser with WebGL2.");
    const program = (this.#program = gl.createProgram());
    for (const [kind, source] of [[gl.VERTEX_SHADER, WHOLE_PANE], [gl.FRAGMENT_SHADER, shader]]) {
      const stage = gl.createShader(kind);
      gl.shaderSource(stage, source);
      gl.compileShader(stage);
      if (!gl.getShaderParameter(stage, gl.COMPILE_STATUS)) throw new Error(gl.getShaderInfoLog(stage));
      gl.attachShader(program, stage);
    }
    gl.linkProgram(program);
    if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(gl.getProgramInfoLog(program));
    gl.useProgram(program);
    gl.pixelStorei(gl.UNPACK_ALIGNMENT, 1);
    ["indirection", "atlas", "secondAtlas", "table"].forEach((name, unit) => gl.uniform1i(this.#uniform(name), unit));
    gl.uniform3fv(this.#uniform("background"), background);
    gl.clearColor(...background, 1);
    gl.activeTexture(gl.TEXTURE3);
    this.#newTexture(gl.TEXTURE_2D, gl.NEAREST);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA32F, table.length / 4, 1, 0, gl.RGBA, gl.FLOAT, new Float32Array(table));
  }

  #uniform(name) {
    return this.#gl.getUniformLocation(this.#program, name);
  }

  #newTexture(target, filter) {
    const gl = this.#gl;
    const texture = gl.createTexture();
    gl.bindTexture(target, texture);
    for (const use of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER]) gl.texParameteri(target, use, filter);
    return texture;
  }

  #volume([x, y, z], filter, inner, format, type, values) {
    const gl = this.#gl;
    const limit = gl.getParameter(gl.MAX_3D_TEXTURE_SIZE);
    if (Math.max(x, y, z) > limit) throw new Error(`This graphics card holds volumes of only ${limit} voxels a side.`);
    const texture = this.#newTexture(gl.TEXTURE_3D, filter);
    gl.texImage3D(gl.TEXTURE_3D, 0, inner, z, y, x, 0, format, type, values);
    return texture;
  }

  /** Replace the grids by those of one frame. */
  async load(grids) {
    const gl = this.#gl;
    const packed = grids.map((grid) => [grid.indirection, ...grid.atlases, grid.colours].filter(Boolean));
    const buffers = await Promise.all(packed.map((each) => Promise.all(each.map(inflated))));
    for (const { textures } of this.#grids) textures.forEach((texture) => gl.deleteTexture(texture));
    this.#grids = grids.map(({ origin, cell, across, blocks, atlasShape, colours }, index) => {
      const [indirection, ...rest] = buffers[index];
      const atlases = rest.map((buffer) => new Uint8Array(buffer));
      if (colours) atlases[1] = colourAtlas(...atlases);
      const voxels = atlasShape.reduce((a, b) => a * b);
      const formats = (bytes) => (bytes.length === 4 * voxels ? [gl.RGBA8, gl.RGBA] : [gl.RG8, gl.RG]);
      const textures = [
        this.#volume(blocks, gl.NEAREST, gl.R32I, gl.RED_INTEGER, gl.INT, new Int32Array(indirection)),
        ...atlases.map((bytes) => this.#volume(atlasShape, gl.LINEAR, ...formats(bytes), gl.UNSIGNED_BYTE, bytes)),
      ];
      return { origin, cell, across, textures };
    });
  }

  draw(orbit, view) {
    const gl = this.#gl;
    const [width, height] = [Math.floor(gl.drawingBufferWidth / this.#grids.length), gl.drawingBufferHeight];
    const axes = axesOf(orbit);
    const eye = add(orbit.target, axes[2], orbit.distance);
    gl.clear(gl.COLOR_BUFFER_BIT);
    gl.uniformMatrix3fv(this.#uniform("axes"), false, axes.flat());
    this.#grids.forEach(({ origin, cell, across, textures }, pane) => {
      // A cloud without colours has no second atlas, yet each sampler needs a texture.
      const [indirection, atlas, secondAtlas = atlas] = textures;
      const canShow = secondAtlas !== atlas || view === "geometry-error";
      gl.uniform1i(this.#uniform("view"), VIEWS.indexOf(canShow ? view : "plain"));
      [indirection, atlas, secondAtlas].forEach((texture, unit) => {
        gl.activeTexture(gl.TEXTURE0 + unit);
        gl.bindTexture(gl.TEXTURE_3D, texture);
      });
      gl.uniform1i(this.#uniform("across"), across);
      gl.uniform3fv(this.#uniform("eye"), scaled(add(eye, origin, -1), 1 / cell));
      gl.uniform3f(this.#uniform("lens"), (pane + 0.5) * width, height / 2, focalLength(orbit, width, height));
      gl.viewport(pane * width, 0, width, height);
      gl.drawArrays(gl.TRIANGLES, 0, 3);
    });
  }
}

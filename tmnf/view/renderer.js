// Drawing panes with WebGL2: block-sparse grids by marching rays, and sparse clouds as discs.

const WHOLE_PANE = `#version 300 es
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1); }`;
const SAMPLERS = ["indirection", "atlas", "secondAtlas", "table"];

class Renderer {
  #gl;
  #background;
  #programs = {};
  #frame = null;
  #loaded = new Map(); // what is on the graphics card for each of the frame's clouds and panes, so that a flick is instant
  #deletions = [];
  #panes = [];

  constructor(canvas, { table, background }) {
    const gl = (this.#gl = canvas.getContext("webgl2", { antialias: false, preserveDrawingBuffer: true }));
    if (!gl) throw new Error("The picture needs a browser with WebGL2.");
    this.#background = background;
    gl.pixelStorei(gl.UNPACK_ALIGNMENT, 1);
    gl.enable(gl.SCISSOR_TEST);
    gl.enable(gl.DEPTH_TEST);
    gl.disable(gl.DITHER);
    gl.activeTexture(gl.TEXTURE0 + SAMPLERS.indexOf("table"));
    this.#newTexture(gl.TEXTURE_2D, gl.NEAREST);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA32F, table.length / 4, 1, 0, gl.RGBA, gl.FLOAT, new Float32Array(table));
  }

  #compiled(vertexShader, fragmentShader) {
    const gl = this.#gl;
    const program = gl.createProgram();
    for (const [kind, source] of [[gl.VERTEX_SHADER, vertexShader], [gl.FRAGMENT_SHADER, fragmentShader]]) {
      const stage = gl.createShader(kind);
      gl.shaderSource(stage, source);
      gl.compileShader(stage);
      if (!gl.getShaderParameter(stage, gl.COMPILE_STATUS)) throw new Error(gl.getShaderInfoLog(stage));
      gl.attachShader(program, stage);
    }
    gl.linkProgram(program);
    if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(gl.getProgramInfoLog(program));
    gl.useProgram(program);
    SAMPLERS.forEach((name, unit) => gl.uniform1i(gl.getUniformLocation(program, name), unit));
    gl.uniform3fv(gl.getUniformLocation(program, "background"), this.#background);
    return program;
  }

  #newTexture(target, filter) {
    const gl = this.#gl;
    const texture = gl.createTexture();
    gl.bindTexture(target, texture);
    for (const use of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER]) gl.texParameteri(target, use, filter);
    return texture;
  }

  #volume([x, y, z], values) {
    const gl = this.#gl;
    const limit = gl.getParameter(gl.MAX_3D_TEXTURE_SIZE);
    if (Math.max(x, y, z) > limit) throw new Error(`This graphics card holds volumes of only ${limit} voxels a side.`);
    const isIndices = values instanceof Int32Array;
    const formats = { 1: [gl.R8, gl.RED], 2: [gl.RG8, gl.RG], 4: [gl.RGBA8, gl.RGBA] }[values.length / (x * y * z)];
    const [inner, format, type] = isIndices ? [gl.R32I, gl.RED_INTEGER, gl.INT] : [...formats, gl.UNSIGNED_BYTE];
    const texture = this.#newTexture(gl.TEXTURE_3D, isIndices ? gl.NEAREST : gl.LINEAR);
    gl.texImage3D(gl.TEXTURE_3D, 0, inner, z, y, x, 0, format, type, values);
    this.#deletions.push(() => gl.deleteTexture(texture));
    return texture;
  }

  #attribute(values, count) {
    const gl = this.#gl;
    const buffer = gl.createBuffer();
    gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
    gl.bufferData(gl.ARRAY_BUFFER, values, gl.STATIC_DRAW);
    this.#deletions.push(() => gl.deleteBuffer(buffer));
    return { buffer, size: values.length / count, type: values instanceof Float32Array ? gl.FLOAT : gl.UNSIGNED_BYTE };
  }

  /** Upload planes that have a byte for each of a cloud's cells. */
  #perCell(planes, { count, radius, atlasShape }, slots) {
    if (radius) return this.#attribute(interleaved(planes, count), count);
    return this.#volume(atlasShape, interleaved(planes, count, slots, atlasShape.reduce((a, b) => a * b)));
  }

  async #loadCloud(cloud) {
    const { count, radius, atlases } = cloud;
    const places = radius
      ? this.#attribute(positionsOf(await inflated(cloud.steps), count), count)
      : this.#volume(cloud.blocks, new Int32Array((await inflated(cloud.indirection)).buffer));
    if (atlases) {
      const halves = await Promise.all(atlases.map(inflated));
      return { parts: [places, ...halves.map((bytes) => this.#volume(cloud.atlasShape, bytes))] };
    }
    const slots = radius ? null : slotsOf(await inflated(cloud.occupied), count);
    return { slots, parts: [places, this.#perCell(withColours(await inflated(cloud.surface), count), cloud, slots)] };
  }

  async #loadPane(pane) {
    const cloud = this.#frame.clouds[pane.cloud];
    if (!this.#loaded.has(cloud)) this.#loaded.set(cloud, await this.#loadCloud(cloud));
    const { slots, parts } = this.#loaded.get(cloud);
    const errors = pane.errors ? [this.#perCell(await inflated(pane.errors), cloud, slots)] : [];
    return { ...cloud, views: pane.views ?? [], parts: [...parts, ...errors] };
  }

  /** Make one input of a frame the one that is drawn. */
  async select(frame, input) {
    if (frame !== this.#frame) {
      this.#panes = [];
      this.#deletions.splice(0).forEach((deletion) => deletion());
      this.#loaded.clear();
      this.#frame = frame;
    }
    const panes = frame.comparisons[input];
    for (const pane of panes) if (!this.#loaded.has(pane)) this.#loaded.set(pane, await this.#loadPane(pane));
    this.#panes = panes.map((pane) => this.#loaded.get(pane));
  }

  /** Draw a pane into a box of the target. The box is in the target's pixels, with y up. */
  #drawPane({ origin, cell, across, count, radius, views, parts }, box, camera, look, picking) {
    const gl = this.#gl;
    const program = radius
      ? (this.#programs.points ??= this.#compiled(SHADERS["points.vert"], SHADERS["points.frag"]))
      : (this.#programs.grid ??= this.#compiled(WHOLE_PANE, SHADERS["march.glsl"]));
    const uniform = (name) => gl.getUniformLocation(program, name);
    gl.useProgram(program);
    gl.viewport(box.x, box.y, box.width, box.height);
    gl.uniform1i(uniform("picking"), picking);
    gl.uniform1i(uniform("view"), VIEWS.indexOf(views.includes(look.view) ? look.view : "plain"));
    gl.uniform1f(uniform("topCode"), CODE_OF_TOP + CODES_PER_OCTAVE * Math.log2(look.topFactor));
    gl.uniformMatrix3fv(uniform("axes"), false, camera.axes.flat());
    gl.uniform3fv(uniform("eye"), scaled(add(camera.eye, origin, -1), 1 / cell));
    gl.uniform3f(uniform("lens"), box.x + box.width / 2, box.y + box.height / 2, camera.focalLength(box));
    if (radius) {
      gl.uniform2f(uniform("paneSize"), box.width, box.height);
      gl.uniform3fv(uniform("radii"), scaled([radius / cell, ...scaled(DISC_RADII, look.pixelRatio)], look.pointSize));
      parts.forEach(({ buffer, size, type }, location) => {
        gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
        gl.enableVertexAttribArray(location);
        gl.vertexAttribPointer(location, size, type, true, 0, 0);
      });
      gl.drawArrays(gl.POINTS, 0, count);
      parts.forEach((_, location) => gl.disableVertexAttribArray(location));
    } else {
      gl.uniform1i(uniform("across"), across);
      parts.forEach((texture, unit) => {
        gl.activeTexture(gl.TEXTURE0 + unit);
        gl.bindTexture(gl.TEXTURE_3D, texture);
      });
      gl.drawArrays(gl.TRIANGLES, 0, 3);
    }
  }

  #clear({ x, y, width, height }, colour) {
    const gl = this.#gl;
    gl.scissor(x, y, width, height);
    gl.clearColor(...colour);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
  }

  draw(boxes, camera, look) {
    const { drawingBufferWidth: width, drawingBufferHeight: height } = this.#gl;
    this.#clear({ x: 0, y: 0, width, height }, [...this.#background, 1]);
    this.#panes.forEach((pane, index) => {
      const box = boxes[index];
      this.#gl.scissor(box.x, box.y, box.width, box.height);
      this.#drawPane(pane, box, camera, look, false);
    });
  }

  /** The place of the surface that is nearest to an offset in a pane, within `reach` pixels of it, or null. */
  pick(index, { width, height }, offset, reach, camera, look) {
    const gl = this.#gl;
    const pane = this.#panes[index];
    if (!pane) return null;
    const side = 2 * reach + 1;
    const target = gl.createFramebuffer();
    gl.bindFramebuffer(gl.FRAMEBUFFER, target);
    const buffers = [[gl.RGBA8, gl.COLOR_ATTACHMENT0], [gl.DEPTH_COMPONENT24, gl.DEPTH_ATTACHMENT]].map(([format, use]) => {
      const buffer = gl.createRenderbuffer();
      gl.bindRenderbuffer(gl.RENDERBUFFER, buffer);
      gl.renderbufferStorage(gl.RENDERBUFFER, format, side, side);
      gl.framebufferRenderbuffer(gl.FRAMEBUFFER, use, gl.RENDERBUFFER, buffer);
      return buffer;
    });
    // The pane lies so that the pixel in question is in the middle of this small target.
    const [x, y] = [reach - Math.floor(offset[0] + width / 2), reach - Math.floor(offset[1] + height / 2)];
    this.#clear({ x: 0, y: 0, width: side, height: side }, [0, 0, 0, 0]);
    this.#drawPane(pane, { x, y, width, height }, camera, look, true);
    const depths = new Float32Array(side * side);
    gl.readPixels(0, 0, side, side, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(depths.buffer));
    gl.deleteFramebuffer(target);
    buffers.forEach((buffer) => gl.deleteRenderbuffer(buffer));

    let hit = { gap: Infinity };
    depths.forEach((depth, i) => {
      const [column, row] = [i % side, Math.floor(i / side)];
      const gap = (column - reach) ** 2 + (row - reach) ** 2;
      if (depth > 0 && gap < hit.gap) hit = { gap, depth, column, row };
    });
    if (!hit.depth) return null;
    const found = [hit.column + 0.5 - x - width / 2, hit.row + 0.5 - y - height / 2];
    return camera.placeAt(hit.gap ? found : offset, hit.depth * pane.cell, { width, height });
  }

  /** The size of the smallest thing that is drawn. A disc counts as larger, since from very near its neighbours leave gaps. */
  get grain() {
    return Math.max(0, ...this.#panes.map(({ cell, radius }) => (radius ? 4 * radius : cell)));
  }
}

{% include "common.glsl" %}
// This shader and points.frag do the work of render/discs.py.
layout(location = 0) in vec3 position;
layout(location = 1) in vec4 surface;
layout(location = 2) in vec2 errors;
uniform vec2 paneSize;
uniform vec3 radii;       // a disc's radius in the grid's units, and its least and its greatest in pixels
flat out vec4 colour;
flat out vec3 disc;       // its centre and its radius, in pixels

{% include "shading.glsl" %}

void main() {
    vec3 seen = (position + 0.5 - eye) * axes;
    float depth = -seen.z;
    vec2 offset = lens.z * seen.xy / depth;
    disc = vec3(lens.xy + offset, clamp(radii.x * lens.z / depth, radii.y, radii.z));
    colour = picking ? depthBytes(depth) : vec4(shaded(surface, errors, {{ shading.POINT_BRIGHTNESS }}), 1);
    gl_PointSize = 2.0 * disc.z + 1.0;
    // A logarithm keeps near and far points apart, whatever the size of the cloud.
    gl_Position = depth > 0.0 ? vec4(2.0 * offset / paneSize, log2(1.0 + depth) / 16.0 - 1.0, 1) : vec4(0, 0, 2, 1);
}

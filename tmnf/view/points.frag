#version 300 es
precision highp float;
flat in vec4 colour;
flat in vec3 disc;
out vec4 pixel;

void main() {
    if (distance(gl_FragCoord.xy, disc.xy) > disc.z) discard;
    pixel = colour;
}

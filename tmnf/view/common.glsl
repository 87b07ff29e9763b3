#version 300 es
// Every shader that draws a pane starts with this.
precision highp float;
precision highp int;
precision highp sampler2D;
precision highp sampler3D;
precision highp isampler3D;

uniform sampler2D table;
uniform vec3 eye;         // in the grid's coordinates
uniform mat3 axes;        // the camera's right, up and back
uniform vec3 lens;        // the pane's middle and the focal length, in pixels
uniform bool picking;     // a pixel then holds a depth, and no colour

vec4 texel(int index) { return texelFetch(table, ivec2(index, 0), 0); }

// Give the four bytes of a depth along the camera's axis, lowest first. 0 stands for the background.
vec4 depthBytes(float depth) { return vec4(uvec4(floatBitsToUint(depth)) >> uvec4(0, 8, 16, 24) & 255u) / 255.0; }

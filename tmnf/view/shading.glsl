// This part of a cloud's shaders does the work of view/shading.py.
uniform int view;         // its index in shading.VIEWS
uniform float topCode;    // the code of an error at the top of the legend

// `surface` has a normal's index and a colour, and `errors` the codes of geometry and colour, all divided by 255.
vec3 shaded(vec4 surface, vec2 errors, float brightness) {
    if (view == {{ shading.VIEWS.index("colour") }}) return surface.gba;
    float code = round(255.0 * (view == {{ shading.VIEWS.index("colour-error") }} ? errors.y : errors.x));
    float fraction = min(exp2((code - topCode) / {{ shading.CODES_PER_OCTAVE }}.0), 1.0);
    if (view == {{ shading.VIEWS.index("plain") }} || code == 1.0) fraction = 0.0;
    float facing = abs(dot(texel(256 + int(255.0 * surface.r + 0.5)).xyz, axes * vec3{{ shading.LIGHT }}));
    float lit = brightness * mix({{ shading.AMBIENT }}, 1.0, facing);
    return texel(int(255.0 * fraction + 0.5)).rgb * mix(1.0, lit, (1.0 - fraction) * (1.0 - fraction));
}

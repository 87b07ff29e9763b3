{% include "common.glsl" %}
// This shader does the work of render/march.py for one pixel, and for a scene that of render/shading.py too.
// Textures have z as their first coordinate.
uniform isampler3D indirection;
uniform sampler3D atlas, secondAtlas;
uniform int across;       // blocks along a side of the atlas
uniform vec3 background;
out vec4 pixel;

const int BLOCK = {{ BLOCK }};
const float EPSILON = {{ march.EPSILON }};

ivec3 slot(int block) { return ivec3(block / (across * across), block / across % across, block % across); }

float exitDistance(vec3 origin, vec3 inverseDirection, ivec3 cell, int size, int reach) {
    vec3 face = vec3((cell / size + ivec3(greaterThan(inverseDirection, vec3(0))) * (2 * reach + 1) - reach) * size);
    vec3 distances = (face - origin) * inverseDirection;
    return min(min(distances.x, distances.y), distances.z);
}

{% if is_scene %}
{% set inputs, hidden = network.WIDTHS[:2] %}
vec3 specular(vec4 first, vec4 second, vec3 direction) {
    float x[{{ [inputs, hidden] | max }}];
    for (int i = 0; i < 3; i++) {
        x[i] = first[i + 1];
        x[7 + i] = direction[i];
        for (int k = 0; k < {{ network.DIRECTION_FREQUENCIES }}; k++) {
            float angle = 3.14159265 * float(1 << k) * direction[i];
            x[10 + 6 * k + i] = sin(angle);
            x[13 + 6 * k + i] = cos(angle);
        }
    }
    for (int i = 0; i < 4; i++) x[3 + i] = second[i];
    const int GROUPS = {{ hidden // 4 }};
    int at = 0;
    for (int layer = 0; layer < 2; layer++) {
        int count = layer == 0 ? {{ inputs }} : {{ hidden }};
        vec4 sums[GROUPS];
        for (int j = 0; j < GROUPS; j++) sums[j] = texel(at + count * GROUPS + j);
        for (int i = 0; i < count; i++) {
            for (int j = 0; j < GROUPS; j++) sums[j] += x[i] * texel(at + i * GROUPS + j);
        }
        for (int i = 0; i < {{ hidden }}; i++) x[i] = max(sums[i / 4][i % 4], 0.0);
        at += (count + 1) * GROUPS;
    }
    vec4 colour = texel(at + {{ hidden }});
    for (int i = 0; i < {{ hidden }}; i++) colour += x[i] * texel(at + i);
    return colour.rgb;
}

// Give a ray's colour, and the distance at which it becomes half opaque, or 0.
vec4 march(vec3 direction, vec3 inverseDirection, float near, float far, vec3 high) {
    const float STEP = {{ march.STEP }};
    vec4 first = vec4(0), second = vec4(0);
    vec3 atlasSize = vec3(textureSize(atlas, 0));
    float transmittance = 1.0, hit = 0.0;
    int last = int(far / STEP);
    for (int count = int(near / STEP) + 1; count <= last && transmittance > {{ march.MIN_TRANSMITTANCE }}; count++) {
        vec3 place = clamp(eye + float(count) * STEP * direction, vec3(EPSILON), high);
        ivec3 cell = ivec3(place), corner = cell / BLOCK;
        int block = texelFetch(indirection, corner.zyx, 0).r;
        if (block < 0) {
            count = max(count, int(exitDistance(eye, inverseDirection, cell, BLOCK, -block - 1) / STEP));
            continue;
        }
        vec3 where = (place + vec3(slot(block) * (BLOCK + 1) - corner * BLOCK) + 0.5).zyx / atlasSize;
        vec4 voxel = textureLod(atlas, where, 0.0);
        float code = 255.0 * voxel.r;
        if (code < {{ march.MIN_DENSITY_CODE }}) continue;
        float weight = transmittance * (1.0 - exp(-exp({{ march.LOWEST_LOG_DEPTH }} + code * {{ march.LOG_DEPTH_STEP }})));
        first += weight * voxel;
        second += weight * textureLod(secondAtlas, where, 0.0);
        transmittance -= weight;
        if (hit == 0.0 && transmittance < 0.5) hit = float(count) * STEP;
    }
    if (transmittance == 1.0) return vec4(background, 0);
    return vec4(first.gba + (1.0 - transmittance) * specular(first, second, direction) + transmittance * background, hit);
}
{% else %}
{% include "shading.glsl" %}

// Give the colour of the first voxel on a ray, and its distance, or 0.
vec4 march(vec3 direction, vec3 inverseDirection, float near, float far, vec3 high) {
    vec3 origin = clamp(eye + near * direction, vec3(EPSILON), high);
    for (float along = 0.0; along < far - near; along += EPSILON) {
        ivec3 cell = ivec3(clamp(origin + along * direction, vec3(EPSILON), high));
        int block = texelFetch(indirection, (cell / BLOCK).zyx, 0).r;
        if (block < 0) {
            along = max(along, exitDistance(origin, inverseDirection, cell, BLOCK, -block - 1));
            continue;
        }
        ivec3 voxel = (slot(block) * BLOCK + cell % BLOCK).zyx;
        vec2 errors = texelFetch(secondAtlas, voxel, 0).rg;
        if (errors.x > 0.0) return vec4(shaded(texelFetch(atlas, voxel, 0), errors, 1.0), near + along);
        along = max(along, exitDistance(origin, inverseDirection, cell, 1, 0));
    }
    return vec4(background, 0);
}
{% endif %}

void main() {
    vec3 direction = normalize(axes * vec3(gl_FragCoord.xy - lens.xy, -lens.z));
    vec3 inverseDirection = 1.0 / mix(direction, vec3(1e-12), equal(direction, vec3(0)));
    vec3 high = vec3(textureSize(indirection, 0).zyx * BLOCK) - EPSILON;
    vec3 a = (EPSILON - eye) * inverseDirection, b = (high - eye) * inverseDirection;
    vec3 enters = min(a, b), leaves = max(a, b);
    float near = max(max(enters.x, enters.y), max(enters.z, 0.0)), far = min(min(leaves.x, leaves.y), leaves.z);
    vec4 found = near < far ? march(direction, inverseDirection, near, far, high) : vec4(background, 0);
    pixel = picking ? depthBytes(found.a * abs(dot(direction, axes[2]))) : vec4(found.rgb, 1);
}

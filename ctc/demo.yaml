# Needs no download and no tmc3.
title: Demo on generated content
sequences:
  sample_vox8: {sample_seed: 0, bit_depth: 8}
run:
  tmnf-fast: [r01, r02, r03, r04, lossless]
  gpcc-trisoup: all
  gpcc-octree: all
anchors: [gpcc-trisoup, gpcc-octree]

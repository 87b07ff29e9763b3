# The first 16 frames of each sequence. A codec that takes a frame pattern puts them into one stream.
title: Lossy geometry, 16 frames
clips: [longdress_vox10_1051-1066, loot_vox10_1000-1015, redandblack_vox10_1450-1465, soldier_vox10_0536-0551]
run:
  tmnf-group: [r01, r02, r03, r04, r05, r06]
  tmnf: [r01, r02, r03, r04, r05, r06]
  gpcc-trisoup: [r01, r02, r03, r04]
  gpcc-octree: [r01, r02, r03, r04, r05, r06]
anchors: [tmnf, gpcc-trisoup, gpcc-octree]

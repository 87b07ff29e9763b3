# 4 x 300 frames, each in a stream of its own: work for a cluster (--scheduler).
title: Lossy geometry, all frames, intra
clips: [longdress_vox10, loot_vox10, redandblack_vox10, soldier_vox10]
group: 1
run:
  tmnf: [r01, r02, r03, r04, r05, r06]
  gpcc-trisoup: [r01, r02, r03, r04]
  gpcc-octree: [r01, r02, r03, r04, r05, r06]
anchors: [gpcc-trisoup, gpcc-octree]
